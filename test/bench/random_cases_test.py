"""TopK's random shapes, and the options that ask for them."""

import contextlib
import io
import statistics
import tempfile
import unittest
from collections import Counter

from kbench.__main__ import _choices, _parser, main
from kbench.random_cases import FAMILIES, MOST_ITEMS, draw_cases


class RandomCasesTest(unittest.TestCase):
    def test_a_seed_repeats_and_a_larger_count_only_adds_cases(self):
        self.assertEqual(draw_cases(50, 1)[:20], draw_cases(20, 1))
        self.assertFalse(set(draw_cases(50, 1)) & set(draw_cases(50, 2)))

    def test_every_case_lies_within_its_family(self):
        for case in draw_cases(2200, 3):
            family = FAMILIES[case.family]
            most_n = family.n[1] * max(family.beams) + 63
            for size, (least, most) in (
                (case.outer, family.outer),
                (case.n, (family.n[0], most_n)),
                (case.inner, family.inner),
                (case.k, (family.k[0], min(family.k[1], case.n // 2))),
                (case.items, (1, MOST_ITEMS)),
            ):
                self.assertTrue(least <= size <= most, case)
            self.assertTrue(case.data == "normal" or family.is_logits, case)

    def test_the_shares_are_those_that_the_docs_give(self):
        cases = draw_cases(2200, 3)
        self.assertEqual(Counter(c.family for c in cases), dict.fromkeys(FAMILIES, 400) | {"strided": 200})
        for share, holds in (
            (0.5, [c.dtype == "f32" for c in cases]),
            (0.5, [c.n % 64 == 0 and c.k.bit_count() == 1 for c in cases]),
            (0.75, [c.data == "crowded" for c in cases if FAMILIES[c.family].is_logits]),
        ):
            self.assertAlmostEqual(statistics.mean(holds), share, delta=0.05)

    def test_both_devices_get_the_same_rows_but_the_cpu_fewer(self):
        def chosen(*options):
            arguments = ["run", "--libs", ".", "--out", ".", "--draw", "11", "--seed", "4", *options]
            (choice,) = _choices(_parser().parse_args(arguments))
            return choice.cases

        on_gpu, on_cpu = chosen(), chosen("--device", "cpu", "--threads", "1")
        self.assertEqual(on_gpu, draw_cases(11, 4))
        self.assertEqual([(c.n, c.k, c.dtype) for c in on_cpu], [(c.n, c.k, c.dtype) for c in on_gpu])
        self.assertLess(sum(c.items for c in on_cpu), sum(c.items for c in on_gpu))

    def test_an_option_that_would_be_ignored_is_refused(self):
        for options, message in (
            (["--seed", "0"], "--seed needs --draw"),
            (["--draw", "5", "--op", "sort"], "--op leaves out topk"),
        ):
            with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()) as errors:
                self.assertEqual(main(["run", "--libs", folder, "--out", folder, *options]), 2)
            self.assertIn(message, errors.getvalue())
