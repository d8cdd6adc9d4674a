"""The operators, their shapes, and what each is compared with."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from ..case_file import BUNDLED_CASES, read_cases
from ..cases import Case
from ..results import FLOOR, KBEST, TORCH, Job

LISTED = "listed"  # the shapes that the targets were set on
UNLISTED = "unlisted"
SETS = (LISTED, UNLISTED)

BEAM_STEP = "beam_step"
SAMPLE = "sample"
SORT = "sort"
TOPK = "topk"
COPY = "copy"

# Each operator's baseline beside torch.
BASELINES = {
    BEAM_STEP: FLOOR,
    SAMPLE: TOPK,
    "cumsum": COPY,
    "log_softmax": COPY,
    SORT: None,
    "sum": None,
    "max": None,
    "mean": None,
    "argmax": None,
}

TOP_K = 50
TOP_P = 0.9

# Sentences, beams, words and dtype.
_BEAMS = {
    LISTED: (
        (1, 4, 32_128, "f32"),
        (16, 4, 58_101, "f32"),
        (64, 4, 58_101, "f16"),
        (32, 5, 256_206, "f16"),
        (256, 4, 32_128, "f32"),
    ),
    UNLISTED: (
        (1, 1, 50_257, "f32"),
        (3, 7, 30_001, "f16"),
        (8, 12, 128_256, "bf16"),
        (128, 2, 151_937, "bf16"),
        (4, 50, 32_000, "f32"),
        (512, 8, 1_001, "f32"),
    ),
}
_UNLISTED_SAMPLES = ((1, 32_001, "f16"), (7, 200_019, "bf16"), (128, 50_257, "f32"), (4_096, 1_001, "f32"))
# Outer, n, inner and dtype.
_ROWS = {
    LISTED: (
        (1, 2**24, 1, "f32"),
        (256, 32_128, 1, "f32"),
        (65_536, 1_024, 1, "f32"),
        (64, 131_072, 1, "f32"),
    ),
    UNLISTED: (
        (5, 50_257, 1, "f32"),
        (333, 50_257, 1, "bf16"),
        (3_001, 4_099, 1, "f16"),
        (500_000, 33, 1, "f32"),
        (32, 1_000, 257, "f32"),
        (64, 32_000, 4, "bf16"),
    ),
}


def beams_of(case: Case) -> int:
    """A beam step's case has a sentence's beams in one row, and takes two continuations for each."""
    return case.k // 2


def shape_name(case: Case) -> str:
    if case.family == BEAM_STEP:
        sizes = [case.outer, beams_of(case), case.n // beams_of(case)]
    else:
        sizes = [case.outer, case.n] + ([case.inner] if case.inner > 1 else [])
    return f"{'x'.join(map(str, sizes))} {case.dtype}"


def plan_jobs(sets: Collection[str], operators: Collection[str], on_gpu: bool) -> list[Job]:
    """A job's suite is its set, and its case's family is its operator. Jobs on one shape are neighbours."""
    return [
        Job(name, case, contender, True)
        for name in sets
        for case in _cases(name)
        if case.family in operators
        for contender in (KBEST, BASELINES[case.family], TORCH)
        if contender and (on_gpu or contender != FLOOR)
    ]


def _cases(name: str) -> Iterator[Case]:
    for sentences, beams, words, dtype in _BEAMS[name]:
        yield Case(family=BEAM_STEP, outer=sentences, n=beams * words, k=2 * beams, dtype=dtype)
    listed = ((c.outer, c.n, c.dtype) for c in read_cases(BUNDLED_CASES) if c.family == "sampling")
    for rows, words, dtype in listed if name == LISTED else _UNLISTED_SAMPLES:
        yield Case(family=SAMPLE, outer=rows, n=words, k=TOP_K, dtype=dtype)
    for outer, n, inner, dtype in _ROWS[name]:
        shape = Case(outer=outer, n=n, inner=inner, k=1, dtype=dtype)
        yield from (
            replace(shape, family=family) for family in BASELINES if family not in (BEAM_STEP, SAMPLE)
        )
