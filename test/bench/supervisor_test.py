"""A job that crashes, hangs or raises costs only itself."""

import math
import os
import time
import unittest

from kbench.cases import Case
from kbench.results import FAILED, OK, SKIPPED, Job, Outcome
from kbench.supervisor import Limits, WorkerError, supervise

LIMITS = Limits(total_s=math.inf, job_s=60, crashes=2)


def measure(job):
    if job.contender == "cub":
        os._exit(7)
    if job.contender == "flashinfer":
        time.sleep(600)
    if job.contender == "raft_radix":
        raise RuntimeError("illegal address\nadvice")
    return Outcome(OK, us=1.0)


def outcomes(names, limits=LIMITS, start=lambda: measure):
    jobs = [Job("cases", Case(n=9, k=1), name, True) for name in names]
    return [(outcome.status, outcome.note) for _, outcome in supervise(jobs, start, limits)]


class SupervisorTest(unittest.TestCase):
    def test_work_goes_on_after_a_crash_or_an_error(self):
        self.assertEqual(
            outcomes(["cub", "kbest", "raft_radix", "torch"]),
            [
                (FAILED, "the process ended with status 7"),
                (OK, ""),
                (FAILED, "RuntimeError: illegal address"),
                (OK, ""),
            ],
        )

    def test_a_hung_job_is_ended(self):
        self.assertEqual(outcomes(["flashinfer"], Limits(math.inf, 0.1, 2)), [(FAILED, "no answer in 0.1 s")])

    def test_a_contender_that_keeps_crashing_is_dropped(self):
        statuses = [status for status, _ in outcomes(["cub", "cub", "cub", "torch"])]
        self.assertEqual(statuses, [FAILED, FAILED, SKIPPED, OK])

    def test_jobs_after_the_time_limit_are_skipped(self):
        self.assertEqual(outcomes(["kbest"], Limits(-1, 60, 2)), [(SKIPPED, "the time limit had passed")])

    def test_a_worker_that_cannot_start_ends_the_run(self):
        with self.assertRaisesRegex(WorkerError, "ZeroDivisionError"):
            outcomes(["kbest"], start=lambda: 1 / 0)
