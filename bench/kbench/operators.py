"""The operators, their shapes, and what each is set beside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .cases import Case
from .results import ALIGNED, COPY, FLOOR, TOPK, WITHOUT

BEAM_STEP = "beam_step"
SAMPLE = "sample"
SORT = "sort"
PROJECT = "project"
SHORTLIST = "project_shortlist"
REORDER = "reorder_caches"
REORDER_ALL = "reorder_all"
STEP_TERMS = "step_with_terms"
STEP_BANS = "step_with_bans"
ADMIT = "admit"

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


def _beam_shape(case: Case) -> str:
    return f"{case.outer}x{beams_of(case)}x{case.n // beams_of(case)} {case.dtype}"


def _products(*shapes: tuple[int, int, int, str], listed: int = 0) -> list[Case]:
    """`inner` is the width, and k the number of logits in a row."""
    return [
        Case(outer=rows, n=words, inner=width, k=listed or words, dtype=t) for rows, width, words, t in shapes
    ]


def _product_shape(case: Case) -> str:
    return f"{case.outer}x{case.inner}x{f'{case.k} of ' * (case.k < case.n)}{case.n} {case.dtype}"


def _caches(baseline: str | None) -> Operator:
    """Keys and values of k layers, each with n positions of `inner` numbers."""

    def cases(*shapes: tuple[int, int, int, int]) -> list[Case]:
        return [
            Case(outer=rows, n=n, inner=width, k=layers, dtype="f16") for rows, layers, width, n in shapes
        ]

    return Operator(
        baseline,
        cases((64, 6, 512, 32), (256, 6, 512, 32), (160, 12, 1_024, 64), (32, 28, 1_024, 256)),
        cases((4, 6, 512, 32), (35, 4, 768, 101), (1_024, 6, 512, 20)),
        lambda case: f"{case.outer} rows, {case.k} layers of {case.n}x{case.inner} {case.dtype}",
    )


def _steps(baseline: str | None) -> Operator:
    return Operator(
        baseline,
        _beams(
            (1, 4, 58_101, "f16"), (16, 4, 32_128, "f32"), (64, 4, 58_101, "f16"), (32, 5, 256_206, "f16")
        ),
        _beams((3, 7, 30_001, "f16"), (8, 12, 128_256, "bf16"), (256, 4, 32_128, "f32")),
        _beam_shape,
    )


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
        _beam_shape,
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
    PROJECT: Operator(
        ALIGNED,
        _products(
            *((rows, 512, 58_101, "f16") for rows in (4, 64, 256)),
            (1_024, 512, 32_128, "f16"),
            (128, 1_024, 58_101, "f16"),
            (80, 1_024, 250_054, "f16"),
            (160, 1_024, 256_206, "f16"),
        ),
        _products(
            (1, 512, 65_001, "f16"),
            (12, 768, 50_257, "bf16"),
            (35, 384, 51_865, "f16"),
            (96, 512, 32_100, "f32"),
            (500, 1_024, 128_113, "bf16"),
            (2_048, 512, 59_514, "f16"),
        ),
        _product_shape,
    ),
    SHORTLIST: Operator(
        WITHOUT,
        _products(*((rows, 512, 32_128, "f32") for rows in (4, 16, 64, 256)), listed=2_000),
        _products((5, 768, 50_257, "bf16"), (40, 1_024, 256_206, "f16"), listed=10_001),
        _product_shape,
    ),
    REORDER: _caches(None),
    REORDER_ALL: _caches(COPY),
    STEP_TERMS: _steps(WITHOUT),
    STEP_BANS: _steps(WITHOUT),
    ADMIT: Operator(None, _beams((64, 4, 58_101, "f16")), _beams((8, 12, 256_206, "f16")), _beam_shape),
    "cumsum": _along_rows(COPY),
    "log_softmax": _along_rows(COPY),
    **{name: _along_rows(None) for name in (SORT, "sum", "max", "mean", "argmax")},
}
