"""The C entry points of the libraries in bench/native, and kbest's Python package."""

import ctypes
import importlib
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

_UNSUPPORTED = 1


class UnsupportedError(Exception):
    """The contender does not take this case."""


class NotBuiltError(Exception):
    """The contender's library is absent."""


class NativeError(Exception):
    """An entry point reported a failure."""


class Filters(ctypes.Structure):
    """Mirrors bench/native/filters.h."""

    _fields_ = (("top_k", ctypes.c_int64), ("top_p", ctypes.c_float), ("min_p", ctypes.c_float))


class Call(ctypes.Structure):
    """Mirrors bench/native/contender.h."""

    _fields_ = (
        ("outer", ctypes.c_int64),
        ("n", ctypes.c_int64),
        ("inner", ctypes.c_int64),
        ("k", ctypes.c_int64),
        ("data_type", ctypes.c_int),
        ("algorithm", ctypes.c_int),
        ("sorted", ctypes.c_bool),
        ("input", ctypes.c_void_p),
        ("values", ctypes.c_void_p),
        ("index", ctypes.c_void_p),
        ("scratch", ctypes.c_void_p),
        ("scratch_bytes", ctypes.c_size_t),
        ("stream", ctypes.c_void_p),
        ("filters", Filters),
    )


class OperatorCall(ctypes.Structure):
    """Mirrors bench/native/operators.cpp."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in ("outer", "n", "inner", "k")),
        *((name, ctypes.c_int) for name in ("data_type", "device", "threads")),
        *((name, ctypes.c_void_p) for name in ("input", "values", "index", "parents", "stream")),
        ("repeats", ctypes.c_int),
        ("sorted", ctypes.c_bool),
        ("filters", Filters),
        ("beams", ctypes.c_int64),
        *((name, ctypes.c_void_p) for name in ("beam_scores", "bias", "allowed", "repeated")),
        ("repeated_count", ctypes.c_int64),
        ("repetition_penalty", ctypes.c_float),
    )


class HostCost(ctypes.Structure):
    """Mirrors bench/native/host_cost.cpp."""

    _fields_ = (
        ("launches", ctypes.c_int),
        ("call_us", ctypes.c_double),
        ("launches_us", ctypes.c_double),
        ("end_to_end_us", ctypes.c_double),
    )


def load_package() -> ModuleType:
    """kbest's Python package."""
    try:
        return importlib.import_module("kbest")
    except ImportError as error:
        raise NotBuiltError(f"kbest's Python package: {error}") from None


class Library:
    def __init__(self, name: str, folders: Sequence[Path]) -> None:
        file = f"libbench_{name}.so"
        path = next((folder / file for folder in folders if (folder / file).exists()), None)
        if path is None:
            raise NotBuiltError(f"no {file}")
        try:
            self._library = ctypes.CDLL(str(path.resolve()))
        except OSError as error:
            raise NativeError(error) from None
        self._library.BenchMessage.restype = ctypes.c_char_p

    def prepare(self, call: Call) -> str:
        """Sets the call's scratch_bytes, and returns the plan's text."""
        self._check(self._library.BenchPrepare(ctypes.byref(call)))
        return self._message()

    def run(self, call: ctypes.Structure) -> None:
        self._check(self._library.BenchRun(ctypes.byref(call)))

    def host_cost(self, call: Call) -> HostCost:
        cost = HostCost()
        self._check(self._library.BenchHostCost(ctypes.byref(call), ctypes.byref(cost)))
        return cost

    def use_vectors(self, name: str) -> None:
        self._check(self._library.BenchUseVectors({"avx512": "avx3"}.get(name, name).upper().encode()))

    def _message(self) -> str:
        return str(self._library.BenchMessage(), "utf-8", "replace")

    def _check(self, status: int) -> None:
        if status != 0:
            raise (UnsupportedError if status == _UNSUPPORTED else NativeError)(self._message())
