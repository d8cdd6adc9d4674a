"""The speed and memory targets for an H100, and whether a run met them."""

import math
import statistics
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .cases import HARD_KINDS, SHAPED_KINDS
from .comparison import Comparison, compare
from .results import KBEST, PLAIN, Job, Outcome, Results
from .suites import CASES, DATA, SWEEP

PLANNER_SLACK = 1.15
_MIB = 2**20


class Score(NamedTuple):
    """Lower is better, and infinite where kbest has no time."""

    value: float
    job: Job

    def __str__(self) -> str:
        return f"{self.job}: {self.value:.2f}" if math.isfinite(self.value) else f"{self.job}: no time"


@dataclass(frozen=True)
class Verdict:
    goal: str
    met: bool | None = None  # None where the run has nothing to judge
    figure: str = ""
    misses: tuple[str, ...] = ()


def judge(results: Results, use_recorded: bool = True) -> list[Verdict]:
    cases = compare(results, CASES, use_recorded)
    in_order = [c for c in cases if c.job.is_sorted]
    decoding = [c for c in in_order if c.job.case.family in ("beam", "sampling")]
    small_k = [c for c in cases if _is_long_with_small_k(c.job)]

    def family(name: str) -> list[Comparison]:
        return [c for c in cases if c.job.case.family == name]

    return [
        _against_peers("beam and sampling, sorted", decoding, mean=1.8, slack=0),
        _against_peers("sorted", in_order, mean=2.5, slack=0),
        _against_peers("unsorted", [c for c in cases if not c.job.is_sorted], mean=1.7, slack=0.1),
        _against_floor(
            "k <= 128, n >= 32,000: time / (1.3 x floor + 5 us)", small_k, 1, lambda f: 1.3 * f + 5
        ),
        _against_floor("short: time / floor", family("short"), 2.5),
        _against_floor("strided: time / floor", family("strided"), 1.6),
        _against_normal("hard cases", results, CASES, HARD_KINDS),
        _against_normal("descending, sawtooth, few-valued, Zipf", results, DATA, SHAPED_KINDS),
        _against_normal("hard data on other shapes", results, DATA, HARD_KINDS),
        _at_most("host us beyond the launches", _host_scores(results), 2),
        _at_most("k <= 2,048: scratch / (input / 8 + 4 MiB)", _scratch_scores(results), 1),
        _at_most("sweep: planner's choice / best forced family", _planner_scores(results), PLANNER_SLACK),
    ]


def _is_long_with_small_k(job: Job) -> bool:
    case = job.case
    return case.k <= 128 and case.n >= 32_000 and case.inner == 1 and case.data == "normal"


def _ratio(us: float | None, base: float) -> float:
    return us / base if us else math.inf


def _at_most(what: str, scores: Iterable[Score], limit: float) -> Verdict:
    goal = f"{what} <= {limit:g}"
    worst_first = sorted(scores, key=lambda score: -score.value)
    if not worst_first:
        return Verdict(goal)
    misses = tuple(str(score) for score in worst_first if score.value > limit)
    return Verdict(
        goal, not misses, f"{len(misses)} of {len(worst_first)} over, worst {worst_first[0]}", misses
    )


def _against_peers(what: str, comparisons: list[Comparison], mean: float, slack: float) -> Verdict:
    scores = [Score(_ratio(c.us, c.peer.us), c.job) for c in comparisons if c.peer]
    each = _at_most(f"{what}: mean speed-up >= {mean}x, time / best peer", scores, 1 + slack)
    speedups = [1 / score.value for score in scores if math.isfinite(score.value)]
    if not speedups:
        return each
    reached = statistics.geometric_mean(speedups)
    return replace(each, met=each.met and reached >= mean, figure=f"{reached:.2f}x, {each.figure}")


def _against_floor(
    what: str, comparisons: list[Comparison], limit: float, base: Callable[[float], float] = float
) -> Verdict:
    return _at_most(
        what, (Score(_ratio(c.us, base(c.floor_us)), c.job) for c in comparisons if c.floor_us), limit
    )


def _against_normal(what: str, results: Results, suite: str, kinds: Collection[str]) -> Verdict:
    def shape(job: Job) -> Job:
        return replace(job, suite="", case=replace(job.case, family="", data=""))

    ours = {job: outcome.us for job, outcome in results.items() if job.contender == KBEST}
    normal = {shape(job): us for job, us in ours.items() if us and job.case.data == "normal"}
    scores = (
        Score(_ratio(us, normal[shape(job)]), job)
        for job, us in ours.items()
        if job.suite == suite and job.case.data in kinds and shape(job) in normal
    )
    return _at_most(f"{what}: time / time on normal data", scores, 2)


def host_overhead(outcome: Outcome) -> float:
    return math.inf if outcome.us is None or outcome.launches_us is None else outcome.us - outcome.launches_us


def _host_scores(results: Results) -> list[Score]:
    return [Score(host_overhead(outcome), job) for job, outcome in results.items() if job.contender == PLAIN]


def _scratch_scores(results: Results) -> list[Score]:
    return [
        Score(outcome.scratch_bytes / (job.case.input_bytes / 8 + 4 * _MIB), job)
        for job, outcome in results.items()
        if job.contender == KBEST
        and job.suite != DATA
        and job.case.k <= 2048
        and outcome.scratch_bytes is not None
    ]


def _planner_scores(results: Results) -> list[Score]:
    return [Score(_ratio(c.us, c.forced.us), c.job) for c in compare(results, SWEEP) if c.forced]
