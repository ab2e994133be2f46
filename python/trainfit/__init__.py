"""Whether a training run fits on a GPU, how long it takes, and what it costs.

Importing this does not import PyTorch: the functions that need it do so when first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._library import version as _version
from .checkpoint import checkpoint_size
from .errors import DataDependentError, FaultError, FitWarning, InputError, TrainfitError
from .machine import Monitor, budget, devices, doctor, gpu_memory, report
from .planning import Trace, fit, gpus, models, plan
from .results import (
    Budget,
    Calibration,
    Candidates,
    Checks,
    Devices,
    GpuMemory,
    Gpus,
    Models,
    ModelTiming,
    Plan,
    Result,
    Timing,
    Usage,
)
from .timing import measure

if TYPE_CHECKING:
    from .pytorch.calibration import calibrate as calibrate
    from .pytorch.callback import TrainfitCallback as TrainfitCallback
    from .pytorch.planning import plan_model as plan_model
    from .pytorch.timing import measure_model as measure_model

__version__ = _version()

# Not in __all__, so that `from trainfit import *` works without PyTorch.
_NEED_TORCH = {
    "TrainfitCallback": "callback",
    "calibrate": "calibration",
    "measure_model": "timing",
    "plan_model": "planning",
}

__all__ = [
    "Budget",
    "Calibration",
    "Candidates",
    "Checks",
    "DataDependentError",
    "Devices",
    "FaultError",
    "FitWarning",
    "GpuMemory",
    "Gpus",
    "InputError",
    "ModelTiming",
    "Models",
    "Monitor",
    "Plan",
    "Result",
    "Timing",
    "Trace",
    "TrainfitError",
    "Usage",
    "budget",
    "checkpoint_size",
    "devices",
    "doctor",
    "fit",
    "gpu_memory",
    "gpus",
    "measure",
    "models",
    "plan",
    "report",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _NEED_TORCH:
            raise AttributeError(f"module 'trainfit' has no attribute {name!r}")
        try:
            module = importlib.import_module(f".pytorch.{_NEED_TORCH[name]}", __name__)
        except ModuleNotFoundError as missing:
            message = f"trainfit.{name} needs {missing.name}; install it with pip"
            raise ModuleNotFoundError(message, name=missing.name) from missing
        return getattr(module, name)
