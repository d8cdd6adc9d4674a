"""The operators, their shapes, and what each is set beside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from .cases import LOGITS, Case, Recorded
from .results import ALIGNED, COPY, FLASHINFER_SAMPLE, FLOOR, TOPK, TORCH, WITHOUT

TOPK_FEW = "topk_few_rows"
BEAM_STEP, BEAM_BIAS, BEAM_MASK, BEAM_REPEATED, BEAM_EQUAL = BEAM_STEPS = (
    "beam_step",
    "beam_step_bias",
    "beam_step_mask",
    "beam_step_repeated",
    "beam_step_equal",
)
SAMPLE = "sample"
SAMPLE_ALL = "sample_no_filter"
SAMPLE_TOP_P = "sample_top_p"
SAMPLE_MIN_P = "sample_min_p"
SORT = "sort"
PROJECT = "project"
SHORTLIST = "project_shortlist"
REORDER = "reorder_caches"
REORDER_ALL = "reorder_all"
STEP_TERMS = "step_with_terms"
STEP_BANS = "step_with_bans"
STEP_HISTORY = "step_with_history"
ADMIT = "admit"

REPETITION_PENALTY = 1.2


class Sampler(NamedTuple):
    top_k: int = 0
    top_p: float = 1
    min_p: float = 0


SAMPLERS = {
    SAMPLE: Sampler(top_k=50, top_p=0.9),
    SAMPLE_ALL: Sampler(),
    SAMPLE_TOP_P: Sampler(top_p=0.9),
    SAMPLE_MIN_P: Sampler(min_p=0.05),
}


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
    peers: Sequence[str] = (TORCH,)


def _beams(*shapes: tuple[int, int, int, str]) -> list[Case]:
    return [
        Case(outer=sentences, n=beams * words, k=2 * beams, dtype=t, data=LOGITS)
        for sentences, beams, words, t in shapes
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


# Each shape's recorded floor, and the recorded time of FasterTransformer's fused step, if there is one.
_RECORDED_STEPS = {
    (1, 4, 58_101, "f16"): (1.6, 68),
    (64, 4, 58_101, "f16"): (11, 235),
    (32, 5, 256_206, "f16"): (29, 1_327),
    (4, 50, 32_000, "f32"): (9.7, None),
    (2, 200, 32_000, "f32"): (18, None),
}


def _plain_step() -> Operator:
    recorded = [
        replace(*_beams(shape), recorded=Recorded(floor, None, peer, "fastertransformer" if peer else ""))
        for shape, (floor, peer) in _RECORDED_STEPS.items()
    ]
    return Operator(
        FLOOR,
        recorded + _beams((1, 4, 32_128, "f32"), (16, 4, 58_101, "f32"), (256, 4, 32_128, "f32")),
        _beams(
            (1, 1, 50_257, "f32"),
            (3, 7, 30_001, "f16"),
            (19, 5, 65_001, "bf16"),
            (8, 12, 128_256, "bf16"),
            (128, 2, 151_937, "bf16"),
            (3, 77, 50_257, "f16"),
            (512, 8, 1_001, "f32"),
        ),
        _beam_shape,
    )


def _step_with_option(data: str = LOGITS) -> Operator:
    odd = ((3, 7, 30_001, "f16"), (19, 5, 65_001, "bf16"), (100, 4, 32_003, "f32"), (3, 77, 50_257, "f16"))
    cases, sweep = ([replace(case, data=data) for case in _beams(*some)] for some in (_RECORDED_STEPS, odd))
    return Operator(WITHOUT, cases, sweep, _beam_shape)


# For rows x words in f32: the recorded floor, and the best peer's recorded time with each sampler.
_RECORDED_DRAWS: dict[tuple[int, int], tuple[float, dict[str, float]]] = {
    (1, 128_256): (1.6, {SAMPLE_ALL: 4.8, SAMPLE_TOP_P: 26, SAMPLE_MIN_P: 29, SAMPLE: 26}),
    (8, 151_936): (3.2, {SAMPLE_ALL: 14, SAMPLE_TOP_P: 34, SAMPLE_MIN_P: 37, SAMPLE: 32}),
    (32, 151_936): (7.7, {SAMPLE_ALL: 24, SAMPLE_TOP_P: 59, SAMPLE_MIN_P: 53, SAMPLE: 62}),
    (256, 128_256): (43, {SAMPLE_ALL: 52, SAMPLE_TOP_P: 234, SAMPLE_MIN_P: 241, SAMPLE: 141}),
    (1_024, 50_257): (67, {SAMPLE_ALL: 208, SAMPLE_TOP_P: 561, SAMPLE_MIN_P: 517, SAMPLE: 361}),
}


def _draws(op: str) -> Operator:
    """With a top-k, a draw is set beside that TopK. With none, k is 1: the floor writes one word a row."""
    top_k = SAMPLERS[op].top_k

    def case(rows: int, words: int, dtype: str = "f32") -> Case:
        return Case(outer=rows, n=words, k=top_k or 1, dtype=dtype, data=LOGITS)

    def recorded(rows: int, floor: float, peer: float) -> Recorded:
        # hpc-ops was timed too on these, and the record has only the better time.
        by = "flashinfer_or_hpc_ops" if op == SAMPLE_ALL and rows <= 32 else FLASHINFER_SAMPLE
        return Recorded(None if top_k else floor, None, peer, by)

    odd = (
        (1, 32_001, "f16"),
        (3, 100_277, "f32"),
        (7, 200_019, "bf16"),
        (64, 128_256, "bf16"),
        (128, 50_257, "f32"),
        (256, 262_144, "f32"),
        (1_024, 50_257, "bf16"),
        (4_096, 1_001, "f32"),
    )
    return Operator(
        TOPK if top_k else FLOOR,
        [
            replace(case(rows, words), recorded=recorded(rows, floor, peers[op]))
            for (rows, words), (floor, peers) in _RECORDED_DRAWS.items()
        ],
        [case(*shape) for shape in odd],
        peers=(TORCH, FLASHINFER_SAMPLE),
    )


def _few_rows() -> Operator:
    """TopK where its fixed cost is most of its time."""
    main = product((1, 4, 16), (32_000, 128_256, 262_144), (8, 64))
    odd = (
        (1, 4_099, 5, "f32"),
        (1, 250_054, 1, "f16"),
        (2, 50_257, 40, "bf16"),
        (3, 200_019, 20, "f32"),
        (5, 65_001, 10, "f16"),
        (7, 151_937, 50, "f32"),
        (11, 30_001, 33, "f32"),
        (13, 256_206, 63, "bf16"),
    )
    return Operator(
        FLOOR,
        [Case(outer=rows, n=n, k=k) for rows, n, k in main],
        [
            Case(outer=rows, n=n, k=k, dtype=t, data=data)
            for rows, n, k, t in odd
            for data in ("normal", LOGITS)
        ],
        str,
    )


def _along_rows(baseline: str | None) -> Operator:
    main = ((1, 2**24), (256, 32_128), (65_536, 1_024), (64, 131_072))
    halves = ("bf16", "f16", "bf16", "f16")
    odd = (
        (5, 50_257, 1, "f32"),
        (333, 50_257, 1, "bf16"),
        (3_001, 4_099, 1, "f16"),
        (500_000, 33, 1, "f32"),
        (1_000_000, 16, 1, "f32"),
        (1_000, 8, 1_000, "f32"),
        (1_000, 40, 100, "f32"),
        (32, 1_000, 257, "f32"),
        (64, 32_000, 4, "bf16"),
        (256, 32_128, 1, "f64"),
    )
    return Operator(
        baseline,
        [Case(outer=rows, n=n, k=1) for rows, n in main]
        + [Case(outer=rows, n=n, k=1, dtype=dtype) for (rows, n), dtype in zip(main, halves, strict=True)],
        [Case(outer=outer, n=n, inner=inner, k=1, dtype=dtype) for outer, n, inner, dtype in odd],
    )


OPERATORS = {
    TOPK: Operator(FLOOR, label=str),  # its shapes come from case files and from suites.py
    TOPK_FEW: _few_rows(),
    BEAM_STEP: _plain_step(),
    **dict.fromkeys((BEAM_BIAS, BEAM_MASK, BEAM_REPEATED), _step_with_option()),
    BEAM_EQUAL: _step_with_option("equal"),
    **{op: _draws(op) for op in SAMPLERS},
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
    STEP_HISTORY: _step_with_option(),
    ADMIT: Operator(None, _beams((64, 4, 58_101, "f16")), _beams((8, 12, 256_206, "f16")), _beam_shape, ()),
    "cumsum": _along_rows(COPY),
    "log_softmax": _along_rows(COPY),
    **{name: _along_rows(None) for name in (SORT, "sum", "max", "mean", "argmax")},
}
