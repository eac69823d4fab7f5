"""Where work runs: in this process, or in processes of its own on this machine."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from joblib.externals.loky.backend.process import LokyProcess
from joblib.externals.loky.backend.utils import kill_process_tree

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
    """Each has a pipe of its own and one piece of work at a time, which is all that is lost if it dies.

    A pool would not do: its queues have named semaphores, which a daemon thread may be removing at exit.
    """

    def __init__(self, n_processes: int, cores: int) -> None:
        super().__init__(cores)
        self._size = n_processes
        self._processes: dict[Any, LokyProcess] = {}  # by their pipes

    def threads(self, n_pieces: int) -> int:
        return self._cores // min(self._size, max(n_pieces, 1))

    def run(self, work: Mapping[Key, Callable[[], Result]]) -> Iterator[tuple[Key, Result | Exception]]:
        waiting = iter(work.items())
        running: dict[Any, Key] = {}
        while True:
            pieces = list(islice(waiting, self._size - len(running)))
            idle = [pipe for pipe, one in self._processes.items() if pipe not in running and one.is_alive()]
            idle += [self._start() for _ in pieces[len(idle) :]]
            for pipe, (key, piece) in zip(idle, pieces, strict=False):
                running[pipe] = key
                with suppress(OSError):  # its death shows when the pipe is read
                    pipe.send(piece)
            if not running:
                return
            for pipe in wait(running):
                yield running.pop(pipe), self._result(pipe)

    def kill(self) -> None:
        for pipe in list(self._processes):
            self._end(pipe)

    def _start(self) -> Any:
        pipe, far_end = Pipe()
        process = LokyProcess(target=_serve, args=(far_end, os.getpid()), env=_ONE_THREAD)
        with far_end, _holding_ctrl_c():
            process.start()
            self._processes[pipe] = process
        return pipe

    def _result(self, pipe: Any) -> Any:
        try:
            return pipe.recv()
        except (EOFError, OSError):
            self._end(pipe)
            return RuntimeError(_DIED)

    def _end(self, pipe: Any) -> None:
        if self._processes[pipe].is_alive():
            kill_process_tree(self._processes[pipe])
        del self._processes[pipe]
        pipe.close()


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


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """A process that is started inside never gets the signal, even while it is still importing."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # whose own start would lift the block
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _serve(pipe: Connection, parent: int) -> None:
    """Answer each piece of work. Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere the parent may be a launcher, and is never replaced
        threading.Thread(target=watch, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(attempt(pipe.recv()))
