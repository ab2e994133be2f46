"""What trainfit raises. Each message names the cause and the remedy."""


class TrainfitError(Exception):
    """The base of the others."""


class InputError(TrainfitError, ValueError):
    """Bad input, a model that cannot be found included."""


class FaultError(TrainfitError, OSError):
    """A fault of the disk, the network or a driver."""


class DataDependentError(InputError):
    """The step needs a tensor's values, which a trace does not have."""

    operator: str
    module: str


class FitWarning(UserWarning):
    """A run is not expected to fit, or only just."""


# So that a traceback shows the name to catch.
for _each in (TrainfitError, InputError, FaultError, DataDependentError, FitWarning):
    _each.__module__ = "trainfit"
