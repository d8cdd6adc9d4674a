"""Each operator's check, and kbest's answers where the library is built."""

import importlib.util
import os
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

from kbench.cases import Case
from kbench.operators import OPERATORS
from kbench.results import OK, UNSUPPORTED, WRONG, Job

HAS_TORCH = importlib.util.find_spec("torch") is not None
if HAS_TORCH:
    import torch
    from kbench.decoding_work import DECODING_WORK
    from kbench.measure import Measurer
    from kbench.timing import Cpu
    from kbench.work import make_row_work
    from measure_test import CPU, StandIn

LIBS = os.environ.get("KBEST_BENCH_LIBS")


def small_case(operator):
    return Case(outer=3, n=4 * 75, k={"beam_step": 8, "sample": 50}.get(operator, 1))


@unittest.skipUnless(HAS_TORCH, "needs torch")
class CheckTest(unittest.TestCase):
    def test_torchs_answer_passes_and_one_changed_item_fails(self):
        for operator in OPERATORS.keys() - DECODING_WORK.keys():
            work = make_row_work(operator, small_case(operator), CPU)
            x = work.inputs[0]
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
        for operator in OPERATORS.keys() - DECODING_WORK.keys():
            for dtype in ("f32", "bf16"):
                with self.subTest(operator=operator, dtype=dtype):
                    job = Job(
                        "cases", replace(small_case(operator), dtype=dtype), "kbest", op=operator, threads=1
                    )
                    right = Measurer(StandIn(), [Path(LIBS)])(job)
                    self.assertEqual((right.status, right.us, right.note), (OK, 42.0, ""))
                    stale = Measurer(StandIn(spoils=True), [Path(LIBS)])(job)
                    self.assertEqual((stale.status, stale.us), (WRONG, None))

    def test_the_cpus_baseline_is_the_maximum(self):
        job = Job("cases", Case(outer=3, n=1001, k=1), "maximum", threads=2)
        work = make_row_work("topk", job.case, CPU)
        maximum = work.contender(job, [Path(LIBS)], 0)
        self.assertGreater(Cpu(2).time(maximum, 1), 0)
        self.assertEqual(maximum.answer["values"].item(), work.inputs[0].max().item())

    def test_absent_vectors_are_named(self):
        outcome = Measurer(StandIn(), [Path(LIBS)])(
            Job("cases", Case(n=9, k=1), "kbest", threads=1, vectors="mmx")
        )
        self.assertEqual(outcome.status, UNSUPPORTED)
        self.assertIn("no MMX vectors", outcome.note)


@unittest.skipUnless(
    HAS_TORCH and importlib.util.find_spec("kbest"), "needs torch, and kbest's Python package"
)
class DecodingTest(unittest.TestCase):
    def measure(self, operator, contender):
        case = Case(outer=2, n=4 * 75, k=8)
        if operator.startswith("project"):
            case = Case(outer=3, n=75, inner=16, k=20)
        if operator.startswith("reorder"):
            case = Case(outer=40, n=12, inner=64, k=2)
        return Measurer(StandIn(), [])(Job("cases", case, contender, op=operator, threads=1))

    def test_every_contender_runs(self):
        for operator in DECODING_WORK:
            for contender in ("kbest", "torch", OPERATORS[operator].baseline or "torch"):
                outcome = self.measure(operator, contender)
                self.assertEqual((outcome.status, outcome.note), (OK, ""), (operator, contender))

    def test_a_call_that_does_part_of_its_work_gets_no_time(self):
        kbest = importlib.import_module("kbest")
        project, step = kbest.project, kbest.BeamSearch.step
        with mock.patch(
            "kbest.project", lambda hidden, weight, _, tokens: project(hidden, weight, None, tokens)
        ):
            self.assertEqual(
                {self.measure(op, "kbest").status for op in ("project", "project_shortlist")}, {WRONG}
            )
        for method, stand_in, operators in [
            ("reorder_caches", lambda *_: None, ("reorder_caches", "reorder_all")),
            ("step", lambda search, logits: step(search, logits * 2), ("step_with_bans", "step_with_terms")),
            ("admit", lambda *_, **__: None, ("admit",)),
        ]:
            with mock.patch.object(kbest.BeamSearch, method, stand_in):
                self.assertEqual({self.measure(op, "kbest").status for op in operators}, {WRONG}, method)
