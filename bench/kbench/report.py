"""The results as text: a compact summary, and Markdown for the docs."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from .cases import DATA_KINDS, Case
from .comparison import RECORDED_MARK, Comparison, Time, by_case, compare
from .operators import OPERATORS
from .results import (
    FAILED,
    FLOOR,
    FORCED,
    INDICES,
    KBEST,
    NOT_BUILT,
    OURS,
    PLAIN,
    SKIPPED,
    TOPK,
    WRONG,
    Job,
    Outcome,
    Results,
)
from .suites import CASES, DATA, HOST, SWEEP

Table = list[list[str]]

_PLANNER_SLACK = 1.15
_WORST_SHOWN = 10


def summary(results: Results, use_recorded: bool, most: int | None = None, markdown: bool = False) -> str:
    """With `most`, each list of exceptions is cut to that many lines."""
    draw = _piped if markdown else _aligned
    blocks = []
    for threads, vectors in dict.fromkeys((job.threads, job.vectors) for job in results):
        own = {
            job: outcome
            for job, outcome in results.items()
            if (job.threads, job.vectors) == (threads, vectors)
        }
        where = f"CPU threads: {threads} {vectors}".strip() if threads else "GPU"
        for title, lines in _sections(own, use_recorded, draw, most).items():
            if lines:
                blocks.append("\n".join([f"## {title} ({where})", *[""] * markdown, *lines]))
    text = "\n\n".join(blocks)
    return text.replace(RECORDED_MARK, "\\" + RECORDED_MARK) if markdown else text


def _sections(
    results: Results, use_recorded: bool, draw: Callable[[Table], list[str]], most: int | None
) -> dict[str, list[str]]:
    sweep = compare(results, SWEEP)
    slower = [c for c in sweep if c.us and c.forced and c.us > _PLANNER_SLACK * c.forced.us]
    slower.sort(key=lambda c: c.forced.us / c.us if c.forced and c.us else 0)
    worst = sorted((c for c in sweep if c.over_baseline), key=lambda c: -(c.over_baseline or 0))
    others = [
        c
        for op in OPERATORS
        if op != TOPK
        for suite in (CASES, SWEEP)
        for c in compare(results, suite, use_recorded, op)
    ]
    losses = [
        f"- {c.job.op} {_label(c.job)}: {c.peer.by} takes {c.peer.us:.1f} us, kbest {c.us:.1f} us"
        for c in compare(results, CASES, use_recorded) + others
        if c.peer and c.us and c.peer.us < c.us
    ]
    return {
        "Sweep: over 15% slower than a forced family": draw(_sweep_table(results, slower[:most])),
        "Sweep: the worst times over the floor": draw(_sweep_table(results, worst[:_WORST_SHOWN])),
        "TopK, in us": draw(_case_table(results, use_recorded)),
        "TopK by family, in geometric mean and at worst": draw(_family_table(results, use_recorded)),
        "TopK on every kind of data, sorted, in us": draw(_data_table(results)),
        "Other operators, in us": draw(_operator_table(others)),
        "Where a peer wins": _cut(losses, most),
        "Notes": [f"- {note}" for note in _notes(results, use_recorded) + _worst_data(results)],
        "Problems": _cut(_problems(results), most),
    }


def _label(job: Job) -> str:
    return str(job) if job.op == TOPK else OPERATORS[job.op].label(job.case)


def _figure(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _named(time: Time | None) -> str:
    return f"{time.us:.1f} {time.by}" if time else "-"


def _case_table(results: Results, use_recorded: bool) -> Table:
    def versus(c: Comparison) -> list[str]:
        form = " idx" if c.job.contender == INDICES else ""
        return [_figure(c.us) + form, _named(c.peer), _figure(c.speedup, 2)]

    def plain(case: Case) -> list[str]:
        outcome = results.get(Job(HOST, case, PLAIN, True), Outcome(SKIPPED))
        return [f"{_figure(outcome.us)} / {_figure(outcome.end_to_end_us)}"] if has_plain else []

    has_plain = any(job.contender == PLAIN for job in results)
    rows = [["Case", "Floor", "torch", "Sorted", "Best peer", "Gain", "Unsorted", "Best peer", "Gain"]]
    if has_plain:
        rows[0].append("Plain: host / all")
    for case, orders in by_case(compare(results, CASES, use_recorded)).items():
        if first := orders.get(True):
            second = versus(orders[False]) if False in orders else ["-"] * 3
            bases = [_figure(first.baseline.us if first.baseline else None), _figure(first.torch_us)]
            rows.append([f"{case.family} {case}", *bases, *versus(first), *second, *plain(case)])
    return rows


def _family_table(results: Results, use_recorded: bool) -> Table:
    def spread(ratios: Iterable[float | None], worst: Callable[[list[float]], float]) -> str:
        known = [ratio for ratio in ratios if ratio]
        return f"{statistics.geometric_mean(known):.2f}, {worst(known):.2f}" if known else "-"

    def row(name: str, some: list[Comparison]) -> list[str]:
        cells = [name, str(len(by_case(some)))]
        for is_sorted in (True, False):
            own = [c for c in some if c.job.is_sorted == is_sorted]
            cells += [spread((c.over_baseline for c in own), max), spread((c.speedup for c in own), min)]
            cells.append(str(sum(c.speedup < 1 for c in own if c.speedup)))
        return cells

    comparisons = compare(results, CASES, use_recorded)
    families: dict[str, list[Comparison]] = {}
    for c in comparisons:
        families.setdefault(c.job.case.family, []).append(c)
    rows = [["Family", "Cases", "Sorted/floor", "Gain", "Lost", "Unsorted/floor", "Gain", "Lost"]]
    rows += [row(name, some) for name, some in families.items()]
    return [*rows, row("all", comparisons)] if len(families) > 1 else rows


def _data_table(results: Results) -> Table:
    rows = [["Shape", "Floor", *DATA_KINDS, "Worst/floor"]]
    for c in compare(results, DATA):
        if c.job.is_sorted and c.job.case.data == "normal":
            jobs = (replace(c.job, case=replace(c.job.case, data=kind)) for kind in DATA_KINDS)
            times = [results[job].us if job in results else None for job in jobs]
            floor = c.baseline.us if c.baseline else None
            worst = max(filter(None, times), default=None)
            ratio = worst / floor if worst and floor else None
            rows.append([str(c.job), _figure(floor), *map(_figure, times), _figure(ratio, 2)])
    return rows


def _operator_table(comparisons: list[Comparison]) -> Table:
    rows = [["Operator", "Shape", "kbest", "Baseline", "Ratio", "torch", "Best peer", "Gain"]]
    for c in comparisons:
        baseline = [_named(c.baseline), _figure(c.over_baseline, 2)]
        peers = [_figure(c.torch_us), _named(c.peer), _figure(c.speedup, 2)]
        rows.append([c.job.op, _label(c.job), _figure(c.us), *baseline, *peers])
    return rows


def _sweep_table(results: Results, comparisons: list[Comparison]) -> Table:
    rows = [["Shape", "floor", "auto", *(name.removeprefix("kbest_") for name in FORCED), "auto/floor"]]
    for c in comparisons:
        forced = (results.get(Job(SWEEP, c.job.case, name, c.job.is_sorted)) for name in FORCED)
        times = [
            c.baseline.us if c.baseline else None,
            c.us,
            *(outcome.us if outcome else None for outcome in forced),
            c.over_baseline,
        ]
        rows.append([str(c.job), *map(_figure, times)])
    return rows


def _notes(results: Results, use_recorded: bool) -> list[str]:
    notes = [
        f"Measured on {name}." for name in sorted({outcome.machine for outcome in results.values()} - {""})
    ]
    if use_recorded and any(
        job.case.recorded.floor_us or job.case.recorded.best_sorted_us for job in results
    ):
        if any("H100" not in note for note in notes):
            notes.append("The bundled cases were recorded on an H100: use --fresh-only on this GPU.")
        notes.append(
            f"The floor and each best peer are the faster of fresh and recorded ({RECORDED_MARK}) times."
        )
    if use_recorded and any(job.contender == INDICES for job in results):
        notes.append("idx: kbest writes only indices where the best peer does.")
    if absent := sorted({job.contender for job, outcome in results.items() if outcome.status == NOT_BUILT}):
        notes.append(
            f"Not built{', so quoted from the record' if use_recorded else ''}: {', '.join(absent)}."
        )
    floors = [
        outcome.us / job.case.recorded.floor_us
        for job, outcome in results.items()
        if job.contender == FLOOR and outcome.us and job.case.recorded.floor_us
    ]
    if floors and use_recorded:
        notes.append(f"Fresh floor over recorded floor: {_spread(floors, 2)}.")
    if plain := [outcome for job, outcome in results.items() if job.contender == PLAIN and outcome.us]:
        notes.append(
            f"A plain call, in us: {_spread([o.us or 0 for o in plain])} on the host, "
            f"{_spread([(o.us or 0) - (o.launches_us or 0) for o in plain])} beyond its launches, "
            f"{_spread([o.end_to_end_us or 0 for o in plain])} end to end."
        )
    if scratch := [
        (o.scratch_bytes, job) for job, o in results.items() if job.contender in OURS and o.scratch_bytes
    ]:
        size, job = max(scratch, key=lambda pair: pair[0])
        notes.append(f"Largest scratch: {size / 2**20:.1f} MiB, for {job.contender} on {job}.")
    return notes


def _worst_data(results: Results) -> list[str]:
    ratios = []
    for c in compare(results, DATA):
        normal = results.get(replace(c.job, case=replace(c.job.case, data="normal"), contender=KBEST))
        if c.us and normal and normal.us:
            ratios.append((c.us / normal.us, str(c.job)))
    return (
        ["The worst time over that on normal data is {:.2f}, for {}.".format(*max(ratios))] if ratios else []
    )


def _spread(values: Sequence[float], digits: int = 1) -> str:
    least, median, greatest = (_figure(f(values), digits) for f in (min, statistics.median, max))
    return f"{least} to {greatest} (median {median})"


def _problems(results: Results) -> list[str]:
    skipped = Counter((job.contender, o.note) for job, o in results.items() if o.status == SKIPPED)
    return [
        *(f"{name} skipped {count} times: {why}" for (name, why), count in skipped.items()),
        *(
            f"{job.contender} {o.status.upper()} on {job.op} {_label(job)}: {o.note[:140]}"
            for job, o in results.items()
            if o.status in (WRONG, FAILED)
        ),
    ]


def _cut(lines: Sequence[str], most: int | None) -> list[str]:
    if most is None or len(lines) <= most:
        return list(lines)
    return [*lines[:most], f"and {len(lines) - most} more"]


def _aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    header, *rows = (" ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    return [header, *rows] if rows else []


def _piped(table: Table) -> list[str]:
    header, *rows = (f"| {' | '.join(row)} |" for row in table)
    return [header, "|---" * len(table[0]) + "|", *rows] if rows else []
