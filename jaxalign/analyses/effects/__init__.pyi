from .design import EffectsDesign as EffectsDesign
from .design import prepare_effects as prepare_effects
from .estimate import effects as effects
from .estimate import estimate_effects as estimate_effects
from .result import Effects as Effects
from .result import differences_frame as differences_frame
from .result import effects_frame as effects_frame
