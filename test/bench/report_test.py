"""From invented measurements to comparisons, verdicts and text."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from kbench.cases import DTYPES, Case, Recorded
from kbench.comparison import compare
from kbench.report import markdown, summary
from kbench.results import NOT_BUILT, OK, PEERS, WRONG, Job, Outcome, ResultWriter, read_results
from kbench.suites import SUITES, plan_jobs, sweep_cases
from kbench.targets import judge

BEAM = Case(family="beam", n=32000, k=4, recorded=Recorded(2.0, 40.0, 20.0, "raft_warpsort", 15.0, "cub"))


def timed(suite="cases", case=BEAM, is_sorted=True, **times):
    return {Job(suite, case, name, is_sorted): Outcome(OK, us=us) for name, us in times.items()}


def verdict(results, start):
    return next(v for v in judge(results) if v.goal.startswith(start))


class ComparisonTest(unittest.TestCase):
    def test_the_faster_of_fresh_and_recorded_counts(self):
        (c,) = compare(timed(kbest=5, floor=2.5, flashinfer=18), "cases")
        self.assertEqual((c.floor_us, c.peer), (2.0, (18, "flashinfer")))
        (c,) = compare(timed(kbest=5, floor=1.5, flashinfer=25), "cases")
        self.assertEqual((c.floor_us, c.peer), (1.5, (20, "raft_warpsort*")))
        (c,) = compare(timed(kbest=5, floor=2.5, flashinfer=25), "cases", use_recorded=False)
        self.assertEqual((c.floor_us, c.peer), (2.5, (25, "flashinfer")))

    def test_a_sorted_peer_competes_unsorted_but_not_the_reverse(self):
        results = timed(kbest=5, raft_warpsort=9) | timed(is_sorted=False, kbest=4, cub=10)
        self.assertEqual([c.peer.us for c in compare(results, "cases")], [9, 9])
        results |= timed(is_sorted=False, cub=3)
        self.assertEqual([c.peer.us for c in compare(results, "cases")], [9, 3])


class TargetTest(unittest.TestCase):
    def test_speed_up_needs_the_mean_and_every_case(self):
        other = replace(BEAM, k=5)
        self.assertTrue(verdict(timed(kbest=10), "beam").met)
        self.assertFalse(verdict(timed(kbest=10), "sorted").met)
        self.assertTrue(verdict(timed(kbest=1) | timed(case=other, kbest=20), "sorted").met)
        self.assertFalse(verdict(timed(kbest=1) | timed(case=other, kbest=21), "sorted").met)

    def test_a_wrong_answer_misses_and_an_absent_case_is_not_judged(self):
        results = timed(case=replace(BEAM, k=5), kbest=1) | {
            Job("cases", BEAM, "kbest", True): Outcome(WRONG)
        }
        self.assertIs(verdict(results, "sorted").met, False)
        self.assertIsNone(verdict(results, "strided").met)

    def test_floor_bound(self):
        self.assertTrue(verdict(timed(kbest=7.5), "k <= 128").met)
        self.assertFalse(verdict(timed(kbest=7.7), "k <= 128").met)

    def test_hard_data_is_set_against_the_same_shape(self):
        hard = replace(BEAM, family="hard", data="equal")
        self.assertTrue(verdict(timed(kbest=5) | timed(case=hard, kbest=10), "hard cases").met)
        self.assertFalse(verdict(timed(kbest=5) | timed(case=hard, kbest=11), "hard cases").met)

    def test_host_cost_and_scratch(self):
        results = {
            Job("host", BEAM, "kbest_plain", True): Outcome(OK, us=5.0, launches_us=3.5),
            Job("cases", BEAM, "kbest", True): Outcome(OK, us=5.0, scratch_bytes=2**22 + 16001),
        }
        self.assertTrue(verdict(results, "host").met)
        self.assertIs(verdict(results, "k <= 2,048").met, False)


class TextTest(unittest.TestCase):
    def test_the_sweep_lists_only_shapes_with_a_faster_family(self):
        results = timed("sweep", Case(n=101, k=1), floor=1, kbest=12, kbest_radix=10)
        results |= timed("sweep", Case(n=103, k=1), floor=1, kbest=11, kbest_radix=10)
        listed = summary(results, True).split("\n\n")[0]
        self.assertIn("1x101 k=1", listed)
        self.assertNotIn("1x103", listed)

    def test_markdown_names_winning_and_absent_peers(self):
        text = markdown(timed(kbest=30) | {Job("cases", BEAM, "cub", True): Outcome(NOT_BUILT)}, True)
        self.assertIn("- 1x32000 k=4: raft_warpsort\\* takes 20.0 µs, kbest 30.0 µs", text)
        self.assertIn("Not built, so quoted from the record: cub.", text)

    def test_results_survive_the_file(self):
        job = Job("host", BEAM, "kbest_plain", False)
        outcome = Outcome(OK, 1.625, 0, 2, 3.5, 9.25, "H100, torch", 'heap; "small" k')
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "results.csv"
            with path.open("w") as file:
                ResultWriter(file).write(job, outcome)
            results = read_results([path])
        self.assertEqual(results, {job: outcome})
        self.assertEqual(next(iter(results)).case.recorded, BEAM.recorded)


class SuiteTest(unittest.TestCase):
    def test_peers_run_after_all_of_ours(self):
        jobs = plan_jobs(SUITES, [BEAM, replace(BEAM, k=5)], sweep_cases(), ["torch", "kbest", "cub"])
        is_peer = [job.contender in PEERS for job in jobs]
        self.assertEqual(is_peer, sorted(is_peer))
        self.assertEqual(sum(is_peer), 8)

    def test_the_sweep_has_every_dtype(self):
        self.assertEqual({case.dtype for case in sweep_cases()}, set(DTYPES))
