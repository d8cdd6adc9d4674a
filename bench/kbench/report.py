"""The results as text: a compact summary, and Markdown for the docs."""

import statistics
from collections import Counter
from collections.abc import Sequence

from .cases import Case
from .comparison import RECORDED_MARK, Comparison, by_case, compare
from .results import FAILED, FLOOR, FORCED, NOT_BUILT, OURS, PLAIN, SKIPPED, WRONG, Job, Outcome, Results
from .suites import CASES, HOST, SWEEP
from .targets import PLANNER_SLACK, Verdict, host_overhead, judge

Table = list[list[str]]

VERDICTS = {True: "met", False: "MISSED", None: "not run"}
_WORST_SHOWN = 10


def summary(results: Results, use_recorded: bool, most: int | None = None) -> str:
    """With `most`, each list is cut to that many lines."""
    sweep = compare(results, SWEEP)
    slower = [c for c in sweep if c.us and c.forced and c.us > PLANNER_SLACK * c.forced.us]
    slower.sort(key=lambda c: c.forced.us / c.us if c.forced and c.us else 0)
    worst = sorted((c for c in sweep if c.over_floor), key=lambda c: -(c.over_floor or 0))[:_WORST_SHOWN]
    sections = {
        "Sweep: over 15% slower than a forced family": aligned(_sweep_table(results, slower), most),
        "Sweep: the worst times over the floor": aligned(_sweep_table(results, worst)),
        "Cases, in us": aligned(_case_table(results, use_recorded)),
        "Notes": _notes(results, use_recorded),
        "Problems": _cut(problems(results), most),
        "Targets": [line for verdict in judge(results, use_recorded) for line in _verdict(verdict, most)],
    }
    return "\n\n".join("\n".join([f"== {title}", *lines]) for title, lines in sections.items() if lines)


def markdown(results: Results, use_recorded: bool) -> str:
    verdicts = [[v.goal, v.figure, VERDICTS[v.met].lower()] for v in judge(results, use_recorded)]
    losses = [
        f"- {c.job}: {c.peer.by} takes {c.peer.us:.1f} µs, kbest {c.us:.1f} µs"
        for c in compare(results, CASES, use_recorded)
        if c.peer and c.us and c.peer.us < c.us
    ]
    blocks = [
        piped(_case_table(results, use_recorded)),
        [f"- {note}" for note in _notes(results, use_recorded)],
        piped([["Target", "Figure", "Result"], *verdicts]),
        ["Cases where a peer wins:", "", *losses]
        if losses
        else ["No peer wins a case that kbest was timed on."],
    ]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines).replace(
        RECORDED_MARK, "\\" + RECORDED_MARK
    )


def figure(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _case_table(results: Results, use_recorded: bool) -> Table:
    def versus(c: Comparison) -> list[str]:
        return [figure(c.us), f"{c.peer.us:.1f} {c.peer.by}" if c.peer else "-", figure(c.speedup, 2)]

    def plain(case: Case) -> list[str]:
        outcome = results.get(Job(HOST, case, PLAIN, True), Outcome(SKIPPED))
        return [f"{figure(outcome.us)} / {figure(outcome.end_to_end_us)}"] if has_plain else []

    has_plain = any(job.contender == PLAIN for job in results)
    rows = [["Case", "Floor", "torch", "Sorted", "Best peer", "Gain", "Unsorted", "Best peer", "Gain"]]
    if has_plain:
        rows[0].append("Plain: host / all")
    for case, orders in by_case(compare(results, CASES, use_recorded)).items():
        if first := orders.get(True):
            second = versus(orders[False]) if False in orders else ["-"] * 3
            bases = [figure(first.floor_us), figure(first.torch_us)]
            rows.append([f"{case.family} {case}", *bases, *versus(first), *second, *plain(case)])
    return rows


def _sweep_table(results: Results, comparisons: list[Comparison]) -> Table:
    rows = [["Shape", "floor", "auto", *(name.removeprefix("kbest_") for name in FORCED), "auto/floor"]]
    for c in comparisons:
        forced = (results.get(Job(SWEEP, c.job.case, name, c.job.is_sorted)) for name in FORCED)
        times = [c.floor_us, c.us, *(outcome.us if outcome else None for outcome in forced), c.over_floor]
        rows.append([str(c.job), *map(figure, times)])
    return rows


def _notes(results: Results, use_recorded: bool) -> list[str]:
    notes = [f"Measured on {gpu}." for gpu in sorted({outcome.gpu for outcome in results.values()} - {""})]
    if use_recorded and any(
        job.case.recorded.floor_us or job.case.recorded.best_sorted_us for job in results
    ):
        if any("H100" not in note for note in notes):
            notes.append("The bundled cases were recorded on an H100: use --fresh-only on this GPU.")
        notes.append(
            f"The floor and each best peer are the faster of fresh and recorded ({RECORDED_MARK}) times."
        )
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
            f"{_spread([host_overhead(o) for o in plain])} beyond its launches, "
            f"{_spread([o.end_to_end_us or 0 for o in plain])} end to end."
        )
    if scratch := [
        (o.scratch_bytes, job) for job, o in results.items() if job.contender in OURS and o.scratch_bytes
    ]:
        size, job = max(scratch, key=lambda pair: pair[0])
        notes.append(f"Largest scratch: {size / 2**20:.1f} MiB, for {job.contender} on {job}.")
    return notes


def _spread(values: Sequence[float], digits: int = 1) -> str:
    least, median, greatest = (figure(f(values), digits) for f in (min, statistics.median, max))
    return f"{least} to {greatest} (median {median})"


def problems(results: Results) -> list[str]:
    skipped = Counter((job.contender, o.note) for job, o in results.items() if o.status == SKIPPED)
    return [
        *(f"{name} skipped {count} times: {why}" for (name, why), count in skipped.items()),
        *(
            f"{job.contender} {o.status.upper()} on {job.case.family} {job}: {o.note[:140]}"
            for job, o in results.items()
            if o.status in (WRONG, FAILED)
        ),
    ]


def _verdict(verdict: Verdict, most: int | None) -> list[str]:
    lines = [f"{VERDICTS[verdict.met]:8}{verdict.goal}{' | ' if verdict.figure else ''}{verdict.figure}"]
    # The figure already names the worst.
    if others := _cut(verdict.misses[1:], None if most is None else most // 3):
        lines.append(f"{'':8}also {'; '.join(others)}")
    return lines


def _cut(lines: Sequence[str], most: int | None) -> list[str]:
    if most is None or len(lines) <= most:
        return list(lines)
    return [*lines[:most], f"and {len(lines) - most} more"]


def aligned(table: Table, most: int | None = None) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    header, *rows = (" ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    return [header, *_cut(rows, most)] if rows else []


def piped(table: Table) -> list[str]:
    header, *rows = (f"| {' | '.join(row)} |" for row in table)
    return [header, "|---" * len(table[0]) + "|", *rows] if rows else []
