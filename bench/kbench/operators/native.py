"""kbest's operators, through bench/native/operators.cpp."""

import ctypes
from collections.abc import Sequence

import torch

from ..cases import DTYPES, Case
from ..native import Library
from .suites import TOP_P, beams_of
from .work import Answer


class _Call(ctypes.Structure):
    """Mirrors OperatorCall."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in ("outer", "n", "inner", "k", "beams")),
        ("top_p", ctypes.c_float),
        *((name, ctypes.c_int) for name in ("data_type", "device", "threads")),
        *(
            (name, ctypes.c_void_p)
            for name in ("input", "beam_scores", "values", "index", "parents", "stream")
        ),
    )


class NativeOperator:
    def __init__(
        self,
        library: Library,
        name: str,
        case: Case,
        inputs: Sequence[torch.Tensor],
        beam_scores: torch.Tensor,
        answer: Answer,
        stream: int,
    ) -> None:
        self._library = library
        self._inputs = inputs
        self._answer = answer
        self._call = _Call(
            name=name.encode(),
            outer=case.outer,
            n=case.n,
            inner=case.inner,
            k=case.k,
            beams=beams_of(case),
            top_p=TOP_P,
            data_type=DTYPES[case.dtype].code,
            device=0 if inputs[0].is_cuda else -1,
            threads=torch.get_num_threads(),
            beam_scores=beam_scores.data_ptr(),
            stream=stream,
            **{part: tensor.data_ptr() for part, tensor in answer.items()},
        )

    def run(self, which: int) -> None:
        self._call.input = self._inputs[which].data_ptr()
        self._library.run(self._call)

    def poison(self) -> None:
        for tensor in self._answer.values():
            tensor.fill_(torch.nan if tensor.is_floating_point() else -1)
