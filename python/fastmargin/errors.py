"""Every error that fastmargin raises."""


class FastMarginError(Exception):
    """The base of all our errors. The message names the cause."""


class InputError(FastMarginError, ValueError):
    """An image, a table or an argument cannot be used."""


class ModelError(FastMarginError):
    """A model is missing, damaged, too new, or does not match its networks."""


class WeightsError(FastMarginError):
    """A network is unknown, or its weights cannot be fetched or read."""


class MissingExtraError(FastMarginError, ImportError):
    """An optional library is not installed. The message says how to get it."""


class DeviceError(FastMarginError, RuntimeError):
    """The device, engine, precision or instruction set asked for cannot be had, or has failed."""


class ComputeError(FastMarginError, RuntimeError):
    """A self-check failed, or a value was not finite. There is no verdict."""


class CancelledError(FastMarginError):
    """The scan was cancelled, or its Classifier closed. There is no verdict."""


class ScanTimeoutError(FastMarginError, TimeoutError):
    """A live scan's call ran out of time. The scan goes on, and the call may be made again."""


class OutputError(FastMarginError, OSError):
    """A file could not be written. What was there before is unchanged."""
