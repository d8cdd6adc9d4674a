"""The operators, their shapes, and what each is set beside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .cases import Case
from .results import COPY, FLOOR, TOPK

BEAM_STEP = "beam_step"
SAMPLE = "sample"
SORT = "sort"

TOP_K = 50
TOP_P = 0.9


def beams_of(case: Case) -> int:
    """A beam step's case has a sentence's beams in one row, and takes two continuations for each."""
    return case.k // 2


def _shape(case: Case) -> str:
    return f"{case.outer}x{case.n}{f'x{case.inner}' if case.inner > 1 else ''} {case.dtype}"


@dataclass(frozen=True)
class Operator:
    baseline: str | None
    cases: Sequence[Case] = ()
    sweep: Sequence[Case] = ()  # odd sizes, 16-bit types, short rows and strided axes
    label: Callable[[Case], str] = _shape


def _beams(*shapes: tuple[int, int, int, str]) -> list[Case]:
    return [
        Case(outer=sentences, n=beams * words, k=2 * beams, dtype=t) for sentences, beams, words, t in shapes
    ]


def _logits(*shapes: tuple[int, int, str]) -> list[Case]:
    return [Case(outer=rows, n=words, k=TOP_K, dtype=dtype) for rows, words, dtype in shapes]


def _along_rows(baseline: str | None) -> Operator:
    main = ((1, 2**24), (256, 32_128), (65_536, 1_024), (64, 131_072))
    odd = (
        (5, 50_257, 1, "f32"),
        (333, 50_257, 1, "bf16"),
        (3_001, 4_099, 1, "f16"),
        (500_000, 33, 1, "f32"),
        (32, 1_000, 257, "f32"),
        (64, 32_000, 4, "bf16"),
        (256, 32_128, 1, "f64"),
    )
    return Operator(
        baseline,
        [Case(outer=rows, n=n, k=1) for rows, n in main],
        [Case(outer=outer, n=n, inner=inner, k=1, dtype=dtype) for outer, n, inner, dtype in odd],
    )


OPERATORS = {
    TOPK: Operator(FLOOR, label=str),  # its shapes come from case files and from suites.py
    BEAM_STEP: Operator(
        FLOOR,
        _beams(
            (1, 4, 32_128, "f32"),
            (16, 4, 58_101, "f32"),
            (64, 4, 58_101, "f16"),
            (32, 5, 256_206, "f16"),
            (256, 4, 32_128, "f32"),
        ),
        _beams(
            (1, 1, 50_257, "f32"),
            (3, 7, 30_001, "f16"),
            (8, 12, 128_256, "bf16"),
            (128, 2, 151_937, "bf16"),
            (4, 50, 32_000, "f32"),
            (512, 8, 1_001, "f32"),
        ),
        lambda case: f"{case.outer}x{beams_of(case)}x{case.n // beams_of(case)} {case.dtype}",
    ),
    SAMPLE: Operator(
        TOPK,
        _logits(
            (1, 128_256, "f32"),
            (32, 151_936, "f32"),
            (256, 262_144, "f32"),
            (64, 128_256, "bf16"),
            (1_024, 50_257, "bf16"),
        ),
        _logits((1, 32_001, "f16"), (7, 200_019, "bf16"), (128, 50_257, "f32"), (4_096, 1_001, "f32")),
    ),
    "cumsum": _along_rows(COPY),
    "log_softmax": _along_rows(COPY),
    **{name: _along_rows(None) for name in (SORT, "sum", "max", "mean", "argmax")},
}
