"""The operators' benchmark: its checks, its verdicts, and kbest's answers where the library is built."""

import importlib.util
import os
import unittest
from dataclasses import replace
from pathlib import Path

from kbench.cases import Case
from kbench.operators.report import summary
from kbench.operators.suites import BASELINES, SETS, plan_jobs
from kbench.results import OK, WRONG, Job, Outcome

HAS_TORCH = importlib.util.find_spec("torch") is not None
if HAS_TORCH:
    import torch
    from kbench.data import make_input
    from kbench.operators.measure import OperatorMeasurer
    from kbench.operators.work import make_work
    from measure_test import CPU, StandIn

LIBS = os.environ.get("KBEST_BENCH_LIBS")


def small_case(operator):
    return Case(family=operator, outer=3, n=4 * 75, k={"beam_step": 8, "sample": 50}.get(operator, 1))


class ReportTest(unittest.TestCase):
    def lines(self, times, on_gpu=True):
        jobs = plan_jobs(["listed"], ["beam_step"], on_gpu)[:3]
        results = {
            job: Outcome(OK if times[job.contender] else WRONG, us=times[job.contender])
            for job in jobs
            if job.case == jobs[0].case
        }
        return [" ".join(line.split()) for line in summary(results, on_gpu).splitlines()]

    def test_each_target_is_judged_by_its_own_limit(self):
        lines = self.lines({"kbest": 10.0, "floor": 4.0, "torch": 63.0})
        self.assertIn("beam_step 1x4x32128 f32 10.0 4.0 floor 63.0 6.30 9.0 MISSED", lines)
        self.assertIn("beam_step <= 1.5 x floor + 6 us 0 of 1 0.83 on 1x4x32128 f32 met", lines)
        self.assertIn("beam_step <= torch / 7 1 of 1 1.11 on 1x4x32128 f32 MISSED", lines)
        on_cpu = self.lines({"kbest": 10.0, "torch": 60.0}, on_gpu=False)
        self.assertIn("beam_step <= torch / 3 0 of 1 0.50 on 1x4x32128 f32 met", on_cpu)

    def test_a_missing_time_never_meets_a_target(self):
        lines = self.lines({"kbest": None, "floor": None, "torch": 63.0})
        self.assertIn("beam_step <= 1.5 x floor + 6 us - - not run", lines)
        self.assertIn("beam_step <= torch / 7 1 of 1 inf on 1x4x32128 f32 MISSED", lines)

    def test_every_operator_is_in_both_sets(self):
        found = {(job.suite, job.case.family) for job in plan_jobs(SETS, BASELINES, True)}
        self.assertEqual(found, {(name, operator) for name in SETS for operator in BASELINES})


@unittest.skipUnless(HAS_TORCH, "needs torch")
class CheckTest(unittest.TestCase):
    def test_torchs_answer_passes_and_one_changed_item_fails(self):
        for operator in BASELINES:
            case = small_case(operator)
            work, x = make_work(case, CPU), make_input(case, CPU, 0)
            answer = work.in_torch(x)
            self.assertIsNone(work.fault(x, answer), operator)
            for part, tensor in answer.items():
                for change in (0.01, torch.nan) if part == "values" else (1, -1000):
                    with self.subTest(operator=operator, part=part, change=change):
                        changed = tensor.clone()
                        changed.view(-1)[-1] += change
                        self.assertIsNotNone(work.fault(x, answer | {part: changed}))


@unittest.skipUnless(HAS_TORCH and LIBS, "needs torch, and the built libraries' folder in KBEST_BENCH_LIBS")
class NativeTest(unittest.TestCase):
    def test_only_a_right_answer_gets_a_time(self):
        for operator in BASELINES:
            for dtype in ("f32", "bf16"):
                with self.subTest(operator=operator, dtype=dtype):
                    job = Job("listed", replace(small_case(operator), dtype=dtype), "kbest", True)
                    right = OperatorMeasurer(StandIn(), [Path(LIBS)])(job)
                    self.assertEqual((right.status, right.us, right.note), (OK, 42.0, ""))
                    stale = OperatorMeasurer(StandIn(last_input=1), [Path(LIBS)])(job)
                    self.assertEqual((stale.status, stale.us), (WRONG, None))
