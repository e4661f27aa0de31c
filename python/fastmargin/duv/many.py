"""Several slides at once on one classifier, so that one is read while another is in the network."""

import contextlib
import os
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from fastmargin.duv.result import Result
from fastmargin.errors import InputError
from fastmargin.io.slides import Slide
from fastmargin.ops.arrays import gpu_index, to_numpy, whole_number

MAX_IN_FLIGHT = 64

Item = TypeVar("Item")
Output = TypeVar("Output")


def default_in_flight(threads: int) -> int:
    """A JPEG or PNG decodes on one thread, and a small slide fills only a few."""
    return min(8, 2 + threads // 4)


def classify_many(
    classify: Callable[[Any], Result],
    images: Iterable[Any],
    in_flight: int,
    return_exceptions: bool,
) -> Generator[Result | Exception, None, None]:
    """See `Classifier.classify_many`. The arguments are checked now, not at the first result."""
    is_one = isinstance(images, str | bytes | os.PathLike) or getattr(images, "ndim", 4) in (2, 3)
    if is_one or not isinstance(images, Iterable):
        raise InputError("classify_many takes an iterable of images; for one image, use classify")
    if whole_number("in_flight", in_flight, least=1) > MAX_IN_FLIGHT:
        raise InputError(f"in_flight must be at most {MAX_IN_FLIGHT}, not {in_flight}")
    if not isinstance(images, Sequence):
        images = map(_detached, images)
    return _results(in_order(classify, images, in_flight, _is_the_callers), return_exceptions)


def in_order(
    function: Callable[[Item], Output],
    items: Iterable[Item],
    threads: int,
    on_this_thread: Callable[[Item], bool] = lambda item: False,
) -> Generator[Output | Exception, None, None]:
    """Each item's output or exception. At most `threads + 1` are taken and not yet given back.

    If `items` itself raises, the earlier outputs come first. Closing waits for nothing.
    """
    pool = ThreadPoolExecutor(threads, thread_name_prefix="fastmargin-slide")
    pending: deque[Future[Output | Exception]] = deque()
    source = iter(items)
    try:
        while True:
            try:
                item = next(source)
            except Exception as error:
                yield from _drained(pending)
                if isinstance(error, StopIteration):
                    return
                raise
            if on_this_thread(item):
                pending.append(Future())
                pending[-1].set_result(_outcome(function, item))
            else:
                pending.append(pool.submit(_outcome, function, item))
            del item  # or its pixels would outlive its result
            while pending and (len(pending) > threads or pending[0].done()):
                yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _drained(pending: deque[Future[Output]]) -> Iterator[Output]:
    while pending:
        yield pending.popleft().result()


def _outcome(function: Callable[[Item], Output], item: Item) -> Output | Exception:
    try:
        return function(item)
    except Exception as error:
        del item  # a caller may keep thousands of errors, whose frames must not keep pixels
        cause: BaseException | None = error
        while cause is not None:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__cause__
        return error


def _results(
    outcomes: Generator[Result | Exception, None, None], return_exceptions: bool
) -> Generator[Result | Exception, None, None]:
    with contextlib.closing(outcomes):
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Exception):
                outcome.add_note(f"This is images[{index}] of classify_many.")
                if not return_exceptions:
                    raise outcome
            yield outcome


def _is_the_callers(image: object) -> bool:
    """A GPU array follows its thread's stream, and an iterator may close a slide as it advances."""
    with contextlib.suppress(InputError):
        return isinstance(image, Slide) or gpu_index(image) is not None
    return False


def _detached(image: object) -> object:
    """An iterator may fill one buffer again and again, so a host array is copied."""
    with contextlib.suppress(InputError, TypeError):  # classify says what is wrong with it
        if gpu_index(image) is None:
            return to_numpy(image).copy(order="K")
    return image
