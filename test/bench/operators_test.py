"""Each operator's check, and kbest's answers where the library is built."""

import importlib.util
import os
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

from kbench.cases import LOGITS, Case
from kbench.operators import BEAM_STEPS, OPERATORS, SAMPLERS
from kbench.results import OK, UNSUPPORTED, WRONG, Job

HAS_TORCH = importlib.util.find_spec("torch") is not None
if HAS_TORCH:
    import torch
    from kbench.decoding_work import DECODING_WORK
    from kbench.measure import WORK, Measurer
    from kbench.timing import Cpu
    from measure_test import CPU, StandIn

LIBS = os.environ.get("KBEST_BENCH_LIBS")


def small_case(operator):
    k = 8 if operator in BEAM_STEPS else 50 if operator == "sample" else 1
    return Case(outer=3, n=4 * 75, k=k, data=LOGITS if operator in (*BEAM_STEPS, *SAMPLERS) else "normal")


@unittest.skipUnless(HAS_TORCH, "needs torch")
class CheckTest(unittest.TestCase):
    def test_torchs_answer_passes_and_one_changed_item_fails(self):
        for operator in OPERATORS.keys() - DECODING_WORK.keys():
            work = WORK[operator](operator, small_case(operator), CPU)
            answer = work.in_torch(work.inputs[0])
            self.assertIsNone(work.fault(answer), operator)
            for part, tensor in answer.items():
                for change in (0.01, torch.nan) if part == "values" else (1, -1000):
                    with self.subTest(operator=operator, part=part, change=change):
                        changed = tensor.clone()
                        changed.view(-1)[-1] += change
                        self.assertIsNotNone(work.fault(answer | {part: changed}))

    def test_an_answer_that_ignores_its_option_fails(self):
        for operator, other in (
            ("beam_step_bias", "beam_step"),
            ("beam_step_mask", "beam_step"),
            ("beam_step_repeated", "beam_step"),
            ("sample", "sample_top_p"),
            ("sample_top_p", "sample_no_filter"),
            ("sample_min_p", "sample_no_filter"),
            ("sample_no_filter", "sample_min_p"),
        ):
            case = replace(small_case(operator), outer=200)
            work, wrong = (WORK[name](name, case, CPU) for name in (operator, other))
            self.assertIsNotNone(work.fault(wrong.in_torch(work.inputs[0])), operator)

    def test_a_peers_word_must_pass_the_filters(self):
        for operator in SAMPLERS:
            work = WORK[operator](operator, small_case(operator), CPU)
            job = Job("cases", work.case, "flashinfer_sample", op=operator)
            logits = work.inputs[0].squeeze(2)
            self.assertIsNone(work.check(job, {"index": logits.argmax(1, keepdim=True).int()}))
            worst = work.check(job, {"index": logits.argmin(1, keepdim=True).int()})
            self.assertEqual(worst is None, operator == "sample_no_filter")
            self.assertIn("not written", work.check(job, {"index": torch.full((3, 1), -1)}))

    def test_indices_alone_are_checked(self):
        work = WORK["topk"]("topk", Case(outer=3, n=300, k=5), CPU)
        job = Job("cases", work.case, "kbest_indices", is_sorted=False)
        index = work.inputs[0].topk(6, dim=1).indices
        self.assertIsNone(work.check(job, {"index": index[:, :5].flip(1)}))
        self.assertIn("missed", work.check(job, {"index": index[:, 1:].contiguous()}))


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

    def test_the_baseline_of_an_option_is_the_plain_step(self):
        plain = WORK["beam_step"]("beam_step", small_case("beam_step"), CPU)
        for operator in BEAM_STEPS[1:]:
            case = replace(plain.case, data=OPERATORS[operator].cases[0].data)
            job = Job("cases", case, "without", op=operator, threads=1)
            without = WORK[operator](operator, case, CPU).contender(job, [Path(LIBS)], 0)
            without.run(0)
            self.assertIsNone(plain.fault(without.answer), operator)

    def test_the_cpus_baseline_is_the_maximum(self):
        job = Job("cases", Case(outer=3, n=1001, k=1), "maximum", threads=2)
        work = WORK["topk"]("topk", job.case, CPU)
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

    def test_a_step_with_history_is_timed_at_step_100(self):
        job = Job(
            "cases", Case(outer=2, n=4 * 75, k=8, data=LOGITS), "kbest", op="step_with_history", threads=1
        )
        work = WORK[job.op](job.op, job.case, CPU)
        kbest = importlib.import_module("kbest")
        with mock.patch.object(kbest.BeamSearch, "step", autospec=True, wraps=kbest.BeamSearch.step) as step:
            contender = work.contender(job, [], 0)
            contender.rewind(30)
        self.assertEqual(step.call_count, 70)

    def test_a_search_that_forgets_its_history_gets_no_time(self):
        kbest = importlib.import_module("kbest")
        search = kbest.BeamSearch
        job = Job(
            "cases", Case(outer=2, n=4 * 75, k=8, data=LOGITS), "kbest", op="step_with_history", threads=1
        )
        self.assertEqual(Measurer(Cpu(1), [])(job).status, OK)
        for lost, fault in (({"no_repeat_ngram_size": 0}, "trigram"), ({"repetition_penalty": 1}, "scores")):
            with mock.patch(
                "kbest.BeamSearch", lambda *a, lost=lost, **options: search(*a, **options | lost)
            ):
                self.assertIn(fault, Measurer(Cpu(1), [])(job).note)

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
