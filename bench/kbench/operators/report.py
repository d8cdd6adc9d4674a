"""The operators' targets, and their results as a table."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..report import VERDICTS, Table, aligned, figure, piped, problems
from ..results import FLOOR, KBEST, TORCH, Job, Results
from .suites import BASELINES, BEAM_STEP, COPY, SAMPLE, TOPK, shape_name


@dataclass(frozen=True)
class Target:
    text: str
    against: str  # a contender
    limit: Callable[[float], float]  # for kbest's time, from that contender's


_NEAR_A_COPY = [Target("1.6 x copy + 4 us", COPY, lambda us: 1.6 * us + 4)]
_NEAR_TORCH = [Target("1.1 x torch", TORCH, lambda us: 1.1 * us)]
_GPU_TARGETS = {
    BEAM_STEP: [
        Target("1.5 x floor + 6 us", FLOOR, lambda us: 1.5 * us + 6),
        Target("torch / 7", TORCH, lambda us: us / 7),
    ],
    SAMPLE: [Target("1.3 x topk + 3 us", TOPK, lambda us: 1.3 * us + 3)],
    "cumsum": _NEAR_A_COPY,
    "log_softmax": _NEAR_A_COPY,
}
_CPU_TARGETS = {BEAM_STEP: [Target("torch / 3", TORCH, lambda us: us / 3)]}


def summary(results: Results, on_gpu: bool, markdown: bool = False) -> str:
    draw = piped if markdown else aligned
    machines = sorted({outcome.gpu for outcome in results.values()} - {""})
    blocks = [[f"Measured on {machine}. Times are in us." for machine in machines]]
    for name in dict.fromkeys(job.suite for job in results):
        subjects = [job for job in results if job.suite == name and job.contender == KBEST]
        subjects.sort(key=lambda job: list(BASELINES).index(job.case.family))
        table = _Tables(results, subjects, on_gpu)
        blocks += [[f"The {name} shapes:"], draw(table.times()), draw(table.verdicts())]
    blocks.append(problems(results))
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


@dataclass(frozen=True)
class _Tables:
    results: Results
    subjects: list[Job]
    on_gpu: bool

    def times(self) -> Table:
        rows = [["Operator", "Shape", "kbest", "Baseline", "torch", "Gain", "Limit", "Result"]]
        for job in self.subjects:
            operator = job.case.family
            us, torch_us = self._us(job, KBEST), self._us(job, TORCH)
            baseline_us = self._us(job, BASELINES[operator] or "")
            limits = [self._limit(job, target) for target in self._targets(operator)]
            limit = min(filter(None, limits)) if limits and all(limits) else None
            rows.append(
                [
                    operator,
                    shape_name(job.case),
                    figure(us),
                    f"{baseline_us:.1f} {BASELINES[operator]}" if baseline_us else "-",
                    figure(torch_us),
                    figure(torch_us / us if us and torch_us else None, 2),
                    figure(limit),
                    VERDICTS[(us or math.inf) <= limit] if limit else "-",
                ]
            )
        return rows

    def verdicts(self) -> Table:
        rows = [["Target", "Over", "Worst time / limit", "Result"]]
        for operator in dict.fromkeys(job.case.family for job in self.subjects):
            jobs = [job for job in self.subjects if job.case.family == operator]
            rows += (
                [f"{operator} <= {target.text}", *self._judge(jobs, target)]
                for target in self._targets(operator)
            )
        return rows

    def _judge(self, jobs: list[Job], target: Target) -> list[str]:
        """A wrong or failed answer has no time, and so is a miss."""
        ratios = [
            ((self._us(job, KBEST) or math.inf) / limit, shape_name(job.case))
            for job in jobs
            if (limit := self._limit(job, target))
        ]
        over = sum(ratio > 1 for ratio, _ in ratios)
        if not over and len(ratios) < len(jobs):
            return ["-", "-", VERDICTS[None]]
        worst, shape = max(ratios)
        return [f"{over} of {len(jobs)}", f"{worst:.2f} on {shape}", VERDICTS[not over]]

    def _targets(self, operator: str) -> list[Target]:
        return _GPU_TARGETS.get(operator, _NEAR_TORCH) if self.on_gpu else _CPU_TARGETS.get(operator, [])

    def _limit(self, job: Job, target: Target) -> float | None:
        us = self._us(job, target.against)
        return target.limit(us) if us else None

    def _us(self, job: Job, contender: str) -> float | None:
        outcome = self.results.get(replace(job, contender=contender))
        return outcome.us if outcome else None
