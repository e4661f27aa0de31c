"""What the cluster's tests run on workers. It imports nothing heavy, so they restart quickly."""

import os
import signal
import time
import uuid
from pathlib import Path

from fastmargin.errors import InputError, ModelError


class Warm:
    """Leaves a file in the folder for as long as it is open."""

    def __init__(self, folder, threads):
        self.threads, self.mark = threads, Path(folder) / f"{os.getpid()}-{uuid.uuid4()}.warm"
        self.mark.touch()

    def close(self):
        self.mark.unlink(missing_ok=True)


def unbuildable(threads):
    raise ModelError("the trees are damaged")


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def square(warm, item):
    once = warm.mark.with_name("died")
    if item == "always deadly" or (item == "deadly once" and not once.exists()):
        once.touch()
        die()
    while item == "stuck" and warm.mark.exists():
        time.sleep(0.05)
    if item == "bad":
        raise InputError("a bad item")
    return (item**2 if isinstance(item, int) else item), warm.mark.name, warm.threads
