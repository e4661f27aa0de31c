"""Many inputs through one network, on every core or through CUDA graphs."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastmargin.engines.calibration import Calibration
from fastmargin.engines.engine import Engine
from fastmargin.engines.graphs import Replay, building, own_stream
from fastmargin.engines.kept import KeptNetwork
from fastmargin.engines.plan import Plan
from fastmargin.engines.reference import Reference
from fastmargin.engines.torch_state import default_modes, single_threaded_workers, thread_count
from fastmargin.errors import ComputeError, DeviceError, InputError

# Pixels in a batch. Larger ones fall out of a core's cache, and fill a GPU no better.
_CPU_PIXELS, _GPU_PIXELS = 4 * 224**2, 128 * 224**2

T = TypeVar("T")


class Runner:
    """Warm and checked when made. `plan` says how it runs. Safe from several threads.

    With `or_fp32`, a network that fails its check in less runs in fp32: fine-tuning can leave one
    too sensitive for 16 bits. With `any_size` it is for `submit`, and captures no CUDA graph.
    """

    def __init__(
        self,
        network: Reference | KeptNetwork,
        plan: Plan,
        threads: int | None = None,
        *,
        calibration: Calibration | None = None,
        or_fp32: bool = False,
        any_size: bool = False,
    ) -> None:
        self.threads = thread_count(threads)
        on_cpu = plan.device.type == "cpu"
        self._replays = not (on_cpu or any_size)
        self._replay: Replay | None = None
        self._turn = threading.Lock()
        self._process: int | None = os.getpid()  # None once closed
        with contextlib.ExitStack() as self._held:
            workers = single_threaded_workers(self.threads if on_cpu else 1)
            self._workers = self._held.enter_context(workers)
            try:
                self._start(network, plan, calibration)
            except ComputeError:
                if not or_fp32 or plan.precision == "fp32":
                    raise
                self._start(network, plan.in_fp32(), None)
            self._held = self._held.pop_all()

    def __call__(
        self, images: NDArray[Any], prepare: Callable[[Tensor], Tensor] = Tensor.float
    ) -> NDArray[np.float32]:
        """The outputs for N images, in their order.

        `prepare` runs on the device. It makes each batch into the network's input, which is
        normalised and n × side × side × channels; by default the images are that already.
        """
        self._require_open()
        out = np.empty((len(images), *self.engine.output_shape), np.float32)

        def fill(rows: slice) -> None:
            # Copied only where torch cannot take it as it is.
            batch = torch.from_numpy(np.require(images[rows], requirements=("C", "W")))
            out[rows] = self._run(batch, prepare).numpy()

        if self._replay is None:
            list(self._workers.map(fill, batches(len(images), self._batch, self.threads)))
        else:
            for start in range(0, len(images), self._batch):  # a part batch costs a whole one
                fill(slice(start, start + self._batch))
        return out

    def submit(
        self,
        image: NDArray[Any],
        prepare: Callable[[Tensor], Tensor],
        finish: Callable[[Tensor], T],
        *arguments: object,
    ) -> Future[T]:
        """One image of any height and width, for a fully convolutional network.

        `prepare` makes it into the input, and `finish` takes what it needs of the output. Both run
        on the device, in a worker, and see no batch axis. The network gets any `arguments` too.
        """
        self._require_open()
        if self.plan.engine == "tensorrt":
            raise DeviceError("TensorRT is compiled for one size of image; use engine auto")

        def work() -> T:
            pixels = torch.from_numpy(np.require(image, requirements=("C", "W"))).to(
                self.plan.device
            )
            images = self.engine.input_of(prepare(pixels)[None])
            return finish(self.engine(images, *arguments)[0])

        return self._workers.submit(work)

    def on_a_worker(self, work: Callable[[], T]) -> T:
        """There torch has one thread and its default modes, whatever the caller's are."""
        return self._workers.submit(work).result()

    def close(self) -> None:
        self._process = None
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._process is None:
            raise DeviceError("this predictor is closed")
        if self._process != os.getpid():
            raise DeviceError("a predictor's threads do not survive a fork; make one in the child")

    def _start(
        self, network: Reference | KeptNetwork, plan: Plan, calibration: Calibration | None
    ) -> None:
        if not self._replays:
            self.engine = Engine(network, plan, calibration)
            self._batch = max(1, _CPU_PIXELS // self.engine.side**2)
            self.on_a_worker(lambda: self.engine.check(self._batch))
        else:  # TensorRT is compiled for its batch
            with default_modes():
                reference = network.reference() if isinstance(network, KeptNetwork) else network
            self._batch = max(1, _GPU_PIXELS // reference.side**2)
            self.engine = Engine(reference, plan, calibration, self._batch)
            with building(plan.device):
                sizes = sorted({max(1, self._batch // 8), self._batch})
                self._replay = Replay(self.engine, sizes, own_stream(self), search=True)
        self.plan = self.engine.plan
        self._shape = (self.engine.side, self.engine.side, len(self.engine.mean))

    def _run(self, batch: Tensor, prepare: Callable[[Tensor], Tensor]) -> Tensor:
        def prepared() -> Tensor:
            images = prepare(batch.to(self.plan.device))
            if (shape := tuple(images.shape[1:])) != self._shape:
                raise InputError(f"each input must have shape {self._shape}, not {shape}")
            return images

        if self._replay is None:
            return self.engine(self.engine.input_of(prepared())).cpu()
        with self._turn, torch.cuda.stream(self._replay.stream):
            self._replay.input[: len(batch), ..., : self._shape[2]] = prepared()
            return self._replay(len(batch)).cpu()


def batches(count: int, largest: int, workers: int) -> Iterator[slice]:
    """`largest`, halved as needed towards the end so that the workers finish together."""
    start, size = 0, largest
    while start < count:
        while size > max(1, (count - start) // workers):
            size //= 2
        yield slice(start, start + size)
        start += size
