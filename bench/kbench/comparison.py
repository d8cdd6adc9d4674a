"""Puts kbest's times beside the baseline and the best peers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from .cases import Case, Recorded
from .results import BASELINES, FLOOR, FORCED, INDICES, KBEST, PEERS, TOPK, TORCH, Job, Results

RECORDED_MARK = "*"
_INDICES_ONLY = "_idx"  # ends the name of a recorded peer that writes no values


class Time(NamedTuple):
    us: float
    by: str


@dataclass(frozen=True)
class Comparison:
    """One case, sorted or not. `us` is None where kbest gave no right answer."""

    job: Job  # kbest's, in the form that is compared
    us: float | None
    baseline: Time | None
    torch_us: float | None
    peer: Time | None
    forced: Time | None

    @property
    def speedup(self) -> float | None:
        return self.peer.us / self.us if self.peer and self.us else None

    @property
    def over_baseline(self) -> float | None:
        return self.us / self.baseline.us if self.us and self.baseline else None


def compare(results: Results, suite: str, use_recorded: bool = True, op: str = TOPK) -> list[Comparison]:
    jobs = [job for job in results if (job.op, job.suite, job.contender) == (op, suite, KBEST)]
    return [_compare(results, job, job.case.recorded if use_recorded else Recorded()) for job in jobs]


def _compare(results: Results, job: Job, recorded: Recorded) -> Comparison:
    def fresh(names: tuple[str, ...], orders: tuple[bool, ...] = (job.is_sorted,)) -> list[Time]:
        found = (
            (name, results.get(replace(job, contender=name, is_sorted=o))) for name in names for o in orders
        )
        return [Time(outcome.us, name) for name, outcome in found if outcome and outcome.us]

    def quoted(us: float | None, by: str) -> list[Time]:
        return [Time(us, (by or "peer") + RECORDED_MARK)] if us else []

    # A sorted answer is also a right unsorted one.
    peers = fresh(PEERS, (True, job.is_sorted))
    peers += quoted(recorded.torch_us, TORCH) + quoted(recorded.best_sorted_us, recorded.best_sorted_by)
    if not job.is_sorted:
        peers += quoted(recorded.best_unsorted_us, recorded.best_unsorted_by)
    baselines = fresh(BASELINES, (True,)) + quoted(recorded.floor_us, FLOOR)
    torch = fresh((TORCH,))
    peer = min(peers, default=None)
    indices = replace(job, contender=INDICES)
    if peer and peer.by.removesuffix(RECORDED_MARK).endswith(_INDICES_ONLY) and indices in results:
        job = indices
    return Comparison(
        job=job,
        us=results[job].us,
        baseline=min(baselines, default=None),
        torch_us=torch[0].us if torch else None,
        peer=peer,
        forced=min(fresh(FORCED), default=None),
    )


def by_case(comparisons: list[Comparison]) -> dict[Case, dict[bool, Comparison]]:
    """Each case's comparisons, by whether they are sorted."""
    cases: dict[Case, dict[bool, Comparison]] = {}
    for comparison in comparisons:
        cases.setdefault(comparison.job.case, {})[comparison.job.is_sorted] = comparison
    return cases
