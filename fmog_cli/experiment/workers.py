"""Where work runs: in this process, or in processes of its own on this machine."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

Key = TypeVar("Key")
Result = TypeVar("Result")

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_DIED = "Its process died, perhaps for lack of memory. Try fewer --jobs."


class Workers:
    """Work runs in this process, unless a subclass sends it elsewhere."""

    def __init__(self, cores: int = 1) -> None:
        self._cores = cores

    def threads(self, n_pieces: int) -> int:
        """How many threads each of that many pieces of work may use."""
        return self._cores

    def run(self, work: Mapping[Key, Callable[[], Result]]) -> Iterator[tuple[Key, Result | Exception]]:
        """Each piece's result as it ends, or else what it raised."""
        for key, piece in work.items():
            yield key, attempt(piece)


class Processes(Workers):
    """Each process is a pool of its own, so that one that dies takes only its own piece of work with it."""

    def __init__(self, n_processes: int, cores: int) -> None:
        super().__init__(cores)
        self._pools = [_new_pool() for _ in range(n_processes)]

    def threads(self, n_pieces: int) -> int:
        return self._cores // min(len(self._pools), max(n_pieces, 1))

    def run(self, work: Mapping[Key, Callable[[], Result]]) -> Iterator[tuple[Key, Result | Exception]]:
        waiting = iter(work.items())
        running: dict[Future[Any], tuple[Key, int]] = {}

        def start(slot: int) -> None:
            for key, piece in islice(waiting, 1):
                running[self._submit(slot, piece)] = key, slot

        for slot in range(len(self._pools)):
            start(slot)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, slot = running.pop(future)
                died = isinstance(future.exception(), BrokenProcessPool)
                yield key, RuntimeError(_DIED) if died else attempt(future.result)
                start(slot)

    def _submit(self, slot: int, piece: Callable[[], Result]) -> Any:
        try:
            return self._pools[slot].submit(piece)
        except BrokenProcessPool:
            self._pools[slot] = _new_pool()
            return self._pools[slot].submit(piece)

    def kill(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)


@contextmanager
def local_workers(cores: int, n_tasks: int) -> Iterator[Workers]:
    if min(cores, n_tasks) <= 1:
        yield Workers(cores)
        return
    processes = Processes(min(cores, n_tasks), cores)
    try:
        yield processes
    finally:
        processes.kill()


def attempt(piece: Callable[[], Result]) -> Result | Exception:
    try:
        return piece()
    except Exception as error:
        return error


def _new_pool() -> Any:
    return ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=_ONE_THREAD)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere the parent may be a launcher, and is never replaced
        threading.Thread(target=watch, daemon=True).start()
