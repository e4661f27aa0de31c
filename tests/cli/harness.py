"""Runs a command here, or in a process that meets with a mishap, and judges how it ended."""

import ctypes
import multiprocessing
import os
import re
import resource
import sys
from dataclasses import dataclass

from fastmargin.cli import program

# Children fork from a server that has imported these, and has started none of their threads.
_PRELOADED = ["torch", "torch._dynamo", "timm", "xgboost", "matplotlib.figure"]
_PRELOADED += ["fastmargin.cli", "fastmargin.service.cohort", "pytest"]


@dataclass(frozen=True)
class Ended:
    status: int
    out: str
    err: str

    def require_one_error(self, cause, status=1):
        errors = [line for line in self.err.splitlines() if "fastmargin: error: " in line]
        assert (self.status, len(errors)) == (status, 1), self.err + self.out
        assert cause in self.err[self.err.index("fastmargin: error: ") :], self.err
        for sign in ("Traceback", "unexpected", "Exception ignored", "Warning"):
            assert sign not in self.err, self.err


def files_under(folder):
    """With what shows that one has been touched."""
    found = {path: path.stat() for path in folder.rglob("*") if path.is_file()}
    return {str(p.relative_to(folder)): (s.st_ino, s.st_mtime_ns) for p, s in found.items()}


def results_under(folder):
    """Without the hidden records of a run, and its checkpoints."""
    return [name for name in files_under(folder) if not re.search(r"(^|/)\.|checkpoint", name)]


def in_child(words, *mishap, light=False):
    """`mishap` is a function and its arguments. A `light` child cannot import torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    readers, writers = zip(context.Pipe(False), context.Pipe(False), strict=True)
    child = context.Process(target=_child, args=(words, writers, light, *mishap))
    child.start()
    for writer in writers:
        writer.close()
    with os.fdopen(readers[1].fileno(), closefd=False) as errors:
        err = errors.read()
    with os.fdopen(readers[0].fileno(), closefd=False) as output:
        out = output.read()
    child.join()
    return Ended(child.exitcode, out, err)


def _child(words, writers, light, mishap=lambda: None, *details):
    for number, writer in enumerate(writers, 1):
        os.dup2(writer.fileno(), number)
    if light:
        sys.modules.update(dict.fromkeys(["torch", "xgboost"]))
    mishap(*details)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", 1, errors="replace") for number in (1, 2))
    sys.argv[1:] = words
    program()


def full_disk(room_bytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))


def full_standard_output():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)


def no_privileges():
    """So that a folder's mode binds root too."""
    header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, nothing) == 0


def signalled(number, folder):
    """Just as the first file of the results is about to be put in its place."""
    pending, visible = [number], re.compile(re.escape(str(folder)) + r"(/[^./][^/]*)+")

    def hook(event, details):
        if event == "os.rename" and pending and visible.fullmatch(os.fspath(details[1])):
            os.kill(os.getpid(), pending.pop())

    sys.addaudithook(hook)
