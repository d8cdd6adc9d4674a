"""The module that CMakeLists.txt builds."""

import ctypes
from ctypes import c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path

import torch
from kbench.cases import DTYPES, Case

_USUAL_NAMES = {"avx3": "avx512"}


class Native:
    def __init__(self, path: Path) -> None:
        self._library = library = ctypes.CDLL(str(path.resolve()))
        library.KbestUseTarget.restype = library.KbestTopK.restype = c_char_p
        library.KbestTopK.argtypes = [*[c_void_p] * 3, c_int, *[c_int64] * 4, c_int, c_int]
        library.KbestMaximum.restype = c_double
        library.KbestMaximum.argtypes = [c_void_p, c_int64, c_int, c_int, c_int]
        self.vector_targets: list[str] = []  # those that this machine runs, best first
        while found := library.KbestUseTarget(len(self.vector_targets)):
            name = found.decode().lower()
            self.vector_targets.append(_USUAL_NAMES.get(name, name))

    def use(self, vector_target: str) -> None:
        self._library.KbestUseTarget(self.vector_targets.index(vector_target))

    def topk(
        self,
        case: Case,
        x: torch.Tensor,
        values: torch.Tensor,
        index: torch.Tensor,
        threads: int,
        repeats: int,
    ) -> str:
        pointers = (x.data_ptr(), values.data_ptr(), index.data_ptr())
        shape = (case.outer, case.n, case.inner, case.k)
        return str(
            self._library.KbestTopK(*pointers, DTYPES[case.dtype].code, *shape, threads, repeats).decode()
        )

    def maximum(self, x: torch.Tensor, threads: int, repeats: int) -> float:
        return float(self._library.KbestMaximum(x.data_ptr(), x.numel(), x.element_size(), threads, repeats))
