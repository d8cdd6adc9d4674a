"""The jobs of each suite."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from .cases import DATA_KINDS, DTYPES, Case, Recorded
from .operators import OPERATORS, SAMPLERS
from .results import (
    BASELINES,
    FLOOR,
    FORCED,
    GPU_TOPK_PEERS,
    INDICES,
    KBEST,
    MAXIMUM,
    NUMPY,
    PEERS,
    PLAIN,
    TOPK,
    TORCH,
    Job,
)

CASES, DATA, HOST, SWEEP = SUITES = ("cases", "data", "host", "sweep")

_LARGEST_SWEEP_INPUT = 70_000_000  # items


@dataclass(frozen=True)
class Choice:
    """What to time on one machine. The cases are TopK's; the other operators have their own."""

    ops: Sequence[str]
    suites: Collection[str]
    contenders: Collection[str]
    cases: Sequence[Case]
    sweep: Sequence[Case]
    threads: int = 0
    vectors: str = ""


def plan_jobs(choice: Choice) -> list[Job]:
    """Jobs on one case are adjacent, to share its data. A GPU's peers come last, to spoil less."""
    jobs = dict.fromkeys(
        Job(suite, case, name, is_sorted, op, choice.threads, choice.vectors)
        for op in choice.ops
        for suite, cases, names in _parts(choice, op)
        if suite in choice.suites
        for case, name in product(cases, names)
        if name in choice.contenders
        for is_sorted in _orders(choice, op, suite, name)
    )
    return sorted(jobs, key=lambda job: job.op == TOPK and not job.threads and job.contender in PEERS)


def _orders(choice: Choice, op: str, suite: str, name: str) -> tuple[bool, ...]:
    """Whether a contender is timed sorted, unsorted or both."""
    if name == INDICES:
        return (False,)
    has_both = op == TOPK and suite in (CASES, DATA) and name not in BASELINES
    return (True, False) if has_both else (True,)


def _parts(choice: Choice, op: str) -> list[tuple[str, Sequence[Case], Sequence[str]]]:
    operator = OPERATORS[op]
    baseline = MAXIMUM if choice.threads and operator.baseline == FLOOR else operator.baseline or ""
    if op != TOPK:
        # Recorded times, and all peers but torch, belong to a GPU.
        names = [KBEST, baseline, *(name for name in operator.peers if name == TORCH or not choice.threads)]
        return [
            (suite, [_for_cpu(case, op, choice.threads) if choice.threads else case for case in cases], names)
            for suite, cases in ((CASES, operator.cases), (SWEEP, operator.sweep))
        ]
    others = [TORCH, NUMPY] if choice.threads else [INDICES, TORCH, *GPU_TOPK_PEERS]
    kinds = data_cases(choice.cases)
    return [
        (CASES, choice.cases, [KBEST, baseline, *others]),
        (HOST, choice.cases, [] if choice.threads else [PLAIN]),
        (DATA, kinds, [KBEST]),
        (DATA, [case for case in kinds if case.data == "normal"], [baseline]),
        (SWEEP, choice.sweep, [baseline, KBEST, *(() if choice.threads else FORCED)]),
    ]


def _for_cpu(case: Case, op: str, threads: int) -> Case:
    # A sampler's check sorts every row in double precision, which on many would pass for a hung job.
    return shrink_for_cpu(case, threads) if op in SAMPLERS else replace(case, recorded=Recorded())


def shrink_for_cpu(case: Case, threads: int) -> Case:
    """The same kind of shape with fewer rows, and none longer than 2^24."""
    is_long = case.n >= 32_000 and case.k <= 128
    items = 2**21 if threads == 1 else 2**24 if is_long else 2**22
    n = min(case.n, 2**24)
    inner = min(case.inner, max(64, items // n))
    outer = min(case.outer, max(threads, items // (n * inner)))
    return replace(case, outer=outer, n=n, inner=inner, k=min(case.k, n), recorded=Recorded())


def data_cases(cases: Sequence[Case]) -> list[Case]:
    """Every kind of data on the first and last shape of each family, and on each with other data."""
    first = {case.family: case for case in reversed(cases)}
    last = {case.family: case for case in cases}
    shapes = [c for c in cases if c in (first[c.family], last[c.family]) or c.data != "normal"]
    return list(
        dict.fromkeys(replace(c, data=kind, recorded=Recorded()) for c in shapes for kind in DATA_KINDS)
    )


def sweep_cases() -> list[Case]:
    return [case for case in _sweep_grid() if case.k <= case.n and case.items <= _LARGEST_SWEEP_INPUT]


def _sweep_grid() -> Iterator[Case]:
    # Odd lengths leave every row but the first unaligned.
    lengths = (33, 257, 1025, 4099, 32003, 262147, 4194305)
    for rows, n, k in product((1, 7, 61, 509, 4099, 65537), lengths, (1, 8, 33, 129, 1000, 5000)):
        yield Case(family="odd", outer=rows, n=n, k=k)
    for rows, n, k in (
        *product([1], [2**26 + 3], (7, 1001, 100003)),
        (3, 1000003, 500001),
        (130, 9001, 9001),
    ):
        yield Case(family="odd", outer=rows, n=n, k=k)

    even = ((4, 32768, 4), (128, 131072, 64), (2048, 16384, 256), (16, 1048576, 2048), (131072, 128, 16))
    for (rows, n, k), offset in product(even, (0, 1)):
        yield Case(family="even", outer=rows, n=n, k=k, offset=offset)

    for (outer, n), inner, k in product(
        ((1, 50021), (33, 4099), (1025, 67)), (2, 3, 17, 64, 1001), (4, 33, 300)
    ):
        yield Case(family="strided", outer=outer, n=n, inner=inner, k=k)

    typed = (
        (1, 50257, 1, 5),
        (37, 128001, 1, 50),
        (301, 100003, 1, 10),
        (50, 500009, 1, 1000),
        (3001, 9973, 1, 100),
        (1, 16777259, 1, 300),
        (200003, 127, 1, 7),
        (31, 65537, 1, 10000),
        (7, 30011, 129, 8),
        (101, 30011, 5, 4),
    )
    for dtype, (outer, n, inner, k) in product(DTYPES, typed):
        yield Case(family="dtypes", outer=outer, n=n, inner=inner, k=k, dtype=dtype, offset=1)
