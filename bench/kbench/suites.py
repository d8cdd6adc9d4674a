"""The jobs of each suite."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product

from .cases import DATA_KINDS, DTYPES, Case, Recorded
from .results import FLOOR, FORCED, KBEST, PEERS, PLAIN, Job

CASES, DATA, HOST, SWEEP = SUITES = ("cases", "data", "host", "sweep")

_LARGEST_SWEEP_INPUT = 70_000_000  # items


def plan_jobs(
    suites: Collection[str], cases: Sequence[Case], sweep: Sequence[Case], contenders: Sequence[str]
) -> list[Job]:
    """Jobs on one case are adjacent, to share its data. Peers come last, where they can spoil less."""
    first = [name for name in contenders if name not in PEERS]
    peers = [name for name in contenders if name in PEERS]
    both = (True, False)
    parts: list[tuple[str, Sequence[Case], Sequence[str], Sequence[bool]]] = [
        (CASES, cases, first, both),
        (HOST, cases, [PLAIN], [True]),
        (DATA, data_cases(cases), [KBEST], both),
        (SWEEP, sweep, [FLOOR, KBEST, *FORCED], [True]),
        (CASES, cases, peers, both),
    ]
    jobs = (
        Job(suite, case, name, is_sorted)
        for suite, chosen, names, orders in parts
        if suite in suites
        for case, name, is_sorted in product(chosen, names, orders)
        if is_sorted or name != FLOOR
    )
    return list(dict.fromkeys(jobs))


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
