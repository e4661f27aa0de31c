"""An exception as a stable code and a message."""

from dataclasses import dataclass

from fastmargin import errors

_CODES = {
    errors.CancelledError: "cancelled",
    errors.ScanTimeoutError: "timeout",
    errors.InputError: "input",
    errors.ModelError: "model",
    errors.WeightsError: "weights",
    errors.DeviceError: "device",
    errors.ComputeError: "compute",
    errors.OutputError: "output",
    errors.FastMarginError: "internal",  # no code of its own, but its message names the cause
}


class RefusedError(errors.FastMarginError):
    """The worker did not take a request, which therefore had no effect."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Failure:
    code: str
    message: str


def describe(error: Exception) -> Failure:
    if isinstance(error, RefusedError):
        return Failure(error.code, str(error))
    if isinstance(error, MemoryError):
        return Failure("out_of_memory", "out of memory")
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return Failure(code, str(error))
    return Failure("internal", f"{type(error).__name__}: {error}")
