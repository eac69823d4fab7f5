"""How this package compiles with numba."""

import hashlib
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, config

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which loops need to vectorise. Infinity and NaN keep their meaning.
# Kernels allocate nothing, so they can do without reference counts, which threads would contend for.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy", "_nrt": False}

_HERE = Path(__file__).parent
_SWITCHING = threading.RLock()


class _OptionalFiles:
    """numba's cache files, except that a full disk or a damaged or misfiled entry only costs a compilation.

    Two first runs can give one file number to code for different types or CPUs. A label tells which won.
    numba's stamp covers the kernel's own file alone, so it is widened to all that the kernel may inline.
    """

    def __init__(self, files: Any) -> None:
        self._files = files
        self._stamp = files._source_stamp = files._source_stamp, _compiled_sources()

    def save(self, key: object, code: object) -> None:
        with suppress(Exception):
            self._files.save(key, ((key, self._stamp), code))

    def load(self, key: object) -> object:
        with suppress(Exception):
            label, code = self._files.load(key)
            if label == (key, self._stamp):
                return code
        _announce()
        return None


@cache
def _announce() -> None:
    logging.getLogger(__name__).info(
        "Compiling the numerical code, which is needed only once after an install."
    )


@cache
def _compiled_sources() -> str:
    """A hash of this folder and of each file that imports from it, as all that hold compiled code must."""
    digest = hashlib.sha256()
    for path in sorted(_HERE.parent.rglob("[!.]*.py")):
        source = path.read_bytes()
        if path.parent == _HERE or _HERE.name.encode() in source:
            digest.update(source)
    return digest.hexdigest()


class _TrueInThisThread:
    """A value for a switch that all threads share. For the others it stays as it was `before`."""

    def __init__(self, before: object) -> None:
        self._thread, self._before = threading.get_ident(), before

    def __bool__(self) -> bool:
        return threading.get_ident() == self._thread or bool(self._before)


@contextmanager
def without_compiling() -> Iterator[None]:
    """Functions that this thread decorates meanwhile stay plain Python. Other threads compile as ever."""
    settings = vars(config)
    with _SWITCHING:
        before = settings["DISABLE_JIT"]
        settings["DISABLE_JIT"] = _TrueInThisThread(before)
        try:
            yield
        finally:
            settings["DISABLE_JIT"] = before


def has_wide_vectors() -> bool:
    """Whether kernels are compiled for AVX-512. The cache keeps the code for each set of features apart."""
    chosen = vars(config)["CPU_FEATURES"]
    return "+avx512f" in (cast(Any, codegen).get_host_cpu_features() if chosen is None else chosen)


def kernel(function: Function) -> Function:
    """Compile on the first call, release the GIL, and keep the code on disk where that is possible."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError, AttributeError):  # no folder is writable, or numba's insides have changed
        dispatcher.enable_caching()
        cache = dispatcher._cache
        cache._cache_file = _OptionalFiles(cache._cache_file)
        cache.load_overload = cache._load_overload  # without importing the compiler and its allocator first
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a small function into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))
