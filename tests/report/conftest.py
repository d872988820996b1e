from tests.experiments.conftest import config as config
from tests.experiments.conftest import finished as finished
