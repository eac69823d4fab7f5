"""How this package compiles with numba."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, config

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which loops need to vectorise. Infinity and NaN keep their meaning.
# Kernels allocate nothing, so they can do without reference counts, which threads would contend for.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy", "_nrt": False}


class _OptionalFiles:
    """numba's cache files, except that a full disk or a damaged or misfiled entry only costs a compilation.

    Two first runs can give one file number to code for different types or CPUs. A label tells which won.
    """

    def __init__(self, files: Any) -> None:
        self._files, self._stamp = files, files._source_stamp

    def save(self, key: object, code: object) -> None:
        with suppress(Exception):
            self._files.save(key, ((key, self._stamp), code))

    def load(self, key: object) -> object:
        with suppress(Exception):
            label, code = self._files.load(key)
            return code if label == (key, self._stamp) else None
        return None


def without_compiling() -> AbstractContextManager[object]:
    """Functions that other packages decorate meanwhile stay plain Python."""
    from unittest.mock import patch

    return patch("numba.config.DISABLE_JIT", True)


def has_wide_vectors() -> bool:
    """Whether kernels are compiled for AVX-512. The cache keeps the code for each set of features apart."""
    chosen = vars(config)["CPU_FEATURES"]
    return "+avx512f" in (cast(Any, codegen).get_host_cpu_features() if chosen is None else chosen)


def kernel(function: Function) -> Function:
    """Compile on the first call, release the GIL, and keep the code on disk where that is possible.

    numba notices a change to the kernel's own file only. After editing a function that another file
    inlines, delete the `__pycache__` folders.
    """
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
