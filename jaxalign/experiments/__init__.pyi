from .config_files import load_experiment as load_experiment
from .dry_run import describe_steps as describe_steps
from .run import run_experiment as run_experiment
