"""From invented measurements to comparisons and text."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from kbench.cases import DTYPES, Case, Recorded
from kbench.comparison import compare
from kbench.operators import OPERATORS
from kbench.report import summary
from kbench.results import CONTENDERS, NOT_BUILT, OK, PEERS, WRONG, Job, Outcome, ResultWriter, read_results
from kbench.suites import SUITES, Choice, plan_jobs, sweep_cases

BEAM = Case(family="beam", n=32000, k=4, recorded=Recorded(2.0, 40.0, 20.0, "raft_warpsort", 15.0, "cub"))


def timed(suite="cases", case=BEAM, is_sorted=True, **times):
    return {Job(suite, case, name, is_sorted): Outcome(OK, us=us) for name, us in times.items()}


class ComparisonTest(unittest.TestCase):
    def test_the_faster_of_fresh_and_recorded_counts(self):
        (c,) = compare(timed(kbest=5, floor=2.5, flashinfer=18), "cases")
        self.assertEqual((c.baseline.us, c.peer), (2.0, (18, "flashinfer")))
        (c,) = compare(timed(kbest=5, floor=1.5, flashinfer=25), "cases")
        self.assertEqual((c.baseline.us, c.peer), (1.5, (20, "raft_warpsort*")))
        (c,) = compare(timed(kbest=5, floor=2.5, flashinfer=25), "cases", use_recorded=False)
        self.assertEqual((c.baseline.us, c.peer), (2.5, (25, "flashinfer")))

    def test_a_sorted_peer_competes_unsorted_but_not_the_reverse(self):
        results = timed(kbest=5, raft_warpsort=9) | timed(is_sorted=False, kbest=4, cub=10)
        self.assertEqual([c.peer.us for c in compare(results, "cases")], [9, 9])
        results |= timed(is_sorted=False, cub=3)
        self.assertEqual([c.peer.us for c in compare(results, "cases")], [9, 3])

    def test_indices_alone_count_only_against_a_peer_that_writes_no_values(self):
        case = replace(BEAM, recorded=replace(BEAM.recorded, best_unsorted_by="sglang_idx"))
        for peers, expected in (({}, 3), ({"cub": 10}, 4)):
            results = timed(case=case, kbest=5) | timed(
                "cases", case, False, kbest=4, kbest_indices=3, **peers
            )
            self.assertEqual([c.us for c in compare(results, "cases")], [5, expected])
            self.assertEqual("3.0 idx" in summary(results, True), expected == 3)
        self.assertEqual(compare(timed(is_sorted=False, kbest=4, kbest_indices=3), "cases")[0].us, 4)

    def test_a_samplers_recorded_peer_is_marked_and_stays_off_the_cpu(self):
        def first_row(threads, use_recorded):
            jobs = plan_jobs(Choice(["sample_top_p"], ["cases"], ["kbest"], [], [], threads))
            return " ".join(summary({jobs[0]: Outcome(OK, us=13)}, use_recorded).split())

        self.assertIn("1x128256 f32 13.0 1.6 floor* 8.12 - 26.0 flashinfer_sample* 2.00", first_row(0, True))
        self.assertNotIn("*", first_row(0, False) + first_row(1, True))


class TextTest(unittest.TestCase):
    def test_the_sweep_lists_only_shapes_with_a_faster_family(self):
        results = timed("sweep", Case(n=101, k=1), floor=1, kbest=12, kbest_radix=10)
        results |= timed("sweep", Case(n=103, k=1), floor=1, kbest=11, kbest_radix=10)
        listed = summary(results, True).split("\n\n")[0]
        self.assertIn("1x101 k=1", listed)
        self.assertNotIn("1x103", listed)

    def test_markdown_names_winning_and_absent_peers(self):
        text = summary(
            timed(kbest=30) | {Job("cases", BEAM, "cub", True): Outcome(NOT_BUILT)}, True, markdown=True
        )
        self.assertIn("- topk 1x32000 k=4: raft_warpsort\\* takes 20.0 us, kbest 30.0 us", text)
        self.assertIn("Not built, so quoted from the record: cub.", text)

    def test_each_family_has_its_means_its_worst_and_its_losses(self):
        results = timed(kbest=10) | timed(case=replace(BEAM, k=5), kbest=2.5)
        results |= timed(is_sorted=False, kbest=30) | timed(case=replace(BEAM, family="short"), kbest=40)
        text = " ".join(summary(results, True).split())
        self.assertIn("beam 2 2.50, 5.00 4.00, 2.00 0 15.00, 15.00 0.50, 0.50 1", text)
        self.assertIn("short 1 20.00, 20.00 0.50, 0.50 1 - - 0", text)
        self.assertIn("all 3 5.00, 20.00 2.00, 0.50 1 15.00", text)

    def test_the_worst_data_is_named(self):
        results = timed("data", kbest=5) | timed("data", replace(BEAM, data="equal"), kbest=11)
        self.assertIn("normal data is 2.20, for 1x32000 k=4 equal", summary(results, True))

    def test_every_kind_of_data_is_set_beside_one_floor(self):
        case = Case(n=32000, k=4)
        jobs = plan_jobs(Choice(["topk"], ["data"], CONTENDERS, [case], []))
        times = {"floor": 2, "normal": 3, "few": 7}
        results = {job: Outcome(OK, us=times.get(job.contender) or times.get(job.case.data)) for job in jobs}
        self.assertEqual(sum(job.contender == "floor" for job in jobs), 1)
        self.assertIn(
            "1x32000 k=4 2.0 3.0 - - - - - - 7.0 - - - - 3.50", " ".join(summary(results, True).split())
        )

    def test_a_wrong_answer_has_no_time_and_is_named(self):
        job = Job("cases", OPERATORS["beam_step"].cases[0], "kbest", op="beam_step")
        results = {job: Outcome(WRONG, note="why"), replace(job, contender="floor"): Outcome(OK, us=4.0)}
        text = " ".join(summary(results, False).split())
        self.assertIn("beam_step 1x4x58101 f16 - 4.0 floor", text)
        self.assertIn("kbest WRONG on beam_step 1x4x58101 f16: why", text)

    def test_results_survive_the_file(self):
        job = Job("host", BEAM, "kbest_plain", False, "sort", 16, "avx2")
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
        jobs = plan_jobs(
            Choice(["topk"], SUITES, ["torch", "kbest", "cub"], [BEAM, replace(BEAM, k=5)], sweep_cases())
        )
        is_peer = [job.contender in PEERS for job in jobs]
        self.assertEqual(is_peer, sorted(is_peer))
        self.assertEqual(sum(is_peer), 8)

    def test_every_operator_has_cases_and_a_sweep_on_both_devices(self):
        for threads in (0, 2):
            jobs = plan_jobs(Choice(list(OPERATORS), ["cases", "sweep"], CONTENDERS, [BEAM], [BEAM], threads))
            found = {(job.suite, job.op) for job in jobs if job.contender == "kbest"}
            self.assertEqual(found, {(suite, op) for suite in ("cases", "sweep") for op in OPERATORS})

    def test_a_sampler_gets_fewer_rows_on_the_cpu(self):
        def most_items(threads):
            jobs = plan_jobs(Choice(["sample_top_p"], SUITES, ["kbest"], [], [], threads))
            return max(job.case.items for job in jobs)

        self.assertEqual(most_items(0), 256 * 262_144)
        self.assertLessEqual(most_items(1), 2**21)

    def test_the_sweep_has_every_dtype(self):
        self.assertEqual({case.dtype for case in sweep_cases()}, set(DTYPES))
