"""Running work on a Dask cluster. Rows go out with each piece and results come back, so no disk is shared."""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any
from warnings import catch_warnings

from threadpoolctl import threadpool_limits

from fmog_cli.errors import InputError
from fmog_cli.experiment.tasks import build
from fmog_cli.experiment.workers import Key, Result, Workers, attempt

_CONNECT_SECONDS = 15


class Cluster(Workers):
    """Dask runs again, on another worker, whatever a lost worker held."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client

    def run(self, work: Mapping[Key, Callable[[], Result]]) -> Iterator[tuple[Key, Result | Exception]]:
        from distributed import as_completed

        waiting = iter(work.items())
        running: dict[Any, Key] = {}
        ended: Any = as_completed(loop=self._client.loop)  # type: ignore[no-untyped-call]
        while True:
            # Each piece carries its rows, so the scheduler is handed only enough to keep the workers busy.
            room = 2 * sum(self._client.nthreads().values()) + 2 - len(running)
            for key, piece in islice(waiting, max(room, 0)):
                with catch_warnings(action="ignore", category=UserWarning):  # that the rows are large
                    future = self._client.submit(_on_worker, build(), piece, pure=False)
                running[future] = key
                ended.add(future)
            if not running:
                return
            future = next(ended)
            result = attempt(future.result)
            if isinstance(result, CancelledError):
                raise ConnectionError
            yield running.pop(future), result


@contextmanager
def cluster_workers(address: str, note: Callable[[str], None]) -> Iterator[Workers]:
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'fmog-cli[dask]'") from None

    for name in ("distributed", "distributed.client"):  # whose tracebacks only repeat our messages
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        get_address_host_port(address)  # a client with a malformed address hangs as it is discarded
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that "
            "`dask scheduler` printed, such as tcp://host:8786."
        ) from error
    try:
        n_workers = len(client.nthreads())
        note(f"The cluster has {n_workers} worker(s)." + ("" if n_workers else " Waiting for one."))
        yield Cluster(client)
    except (OSError, CancelledError) as error:
        raise InputError(
            f"Lost the Dask scheduler at {address}. Finished tasks are saved: start it, and run this again."
        ) from error
    finally:
        attempt(lambda: client.close(timeout=2))


def _on_worker(wanted: str, piece: Callable[[], Result]) -> Result:
    if build() != wanted:
        raise RuntimeError(f"A worker has fmog {build()}, and this is {wanted}. Install the same everywhere.")
    threadpool_limits(1)  # for good, or a piece that ends would lift the limit for those in other threads
    return piece()
