"""Data, checks and the measuring loop, on the CPU with a stand-in for the GPU's timer."""

import importlib.util
import itertools
import unittest

from kbench.cases import DATA_KINDS, DTYPES, Case
from kbench.results import NOT_BUILT, OK, WRONG, Job

HAS_TORCH = importlib.util.find_spec("torch") is not None
if HAS_TORCH:
    import torch
    from kbench.check import selection_fault
    from kbench.data import make_input
    from kbench.measure import Measurer
    from kbench.timing import schedule

    CPU = torch.device("cpu")


class StandIn:
    description = "stand-in"
    stream = 0

    def __init__(self, spoils=False):
        self.device = CPU
        self.spoils = spoils

    def synchronize(self):
        pass

    def time(self, contender, inputs):
        contender.run(0)
        if self.spoils:
            contender.poison()
        return 42.0


def column(items, dtype=None):
    return torch.tensor(items, dtype=dtype).view(1, -1, 1)


@unittest.skipUnless(HAS_TORCH, "needs torch")
class MeasureTest(unittest.TestCase):
    def test_every_kind_of_data_in_every_dtype(self):
        for dtype, kind in itertools.product(DTYPES, DATA_KINDS):
            with self.subTest(dtype=dtype, kind=kind):
                x = make_input(Case(outer=2, n=200, inner=3, k=1, dtype=dtype, data=kind, offset=1), CPU, 0)
                self.assertEqual((x.shape, x.storage_offset()), ((2, 200, 3), 1))
                self.assertEqual(x.element_size(), DTYPES[dtype].size)
                steps = x.double().diff(dim=1)
                if kind in ("ascending", "descending"):
                    self.assertTrue((steps * (1 if kind == "ascending" else -1) >= 0).all())
                if kind not in ("narrow", "masked"):
                    self.assertEqual(bool((steps == 0).all()), kind == "equal")

    def test_logits_fall_with_their_position(self):
        for kind, slope, deviation in (("logits", 1, 2), ("crowded", 2, 1)):
            x = make_input(Case(outer=4000, n=100, k=1, data=kind), CPU, 0).squeeze(2)
            self.assertLess(float((x.mean(0) + slope * torch.arange(1, 101).log()).abs().max()), 0.15)
            self.assertLess(float((x.std(0) - deviation).abs().max()), 0.15)

    def test_numpy_gives_a_whole_answer_in_either_order(self):
        for inner, is_sorted in itertools.product((1, 3), (True, False)):
            job = Job("cases", Case(outer=3, n=3000, inner=inner, k=400), "numpy", is_sorted, threads=1)
            self.assertEqual(Measurer(StandIn(), [])(job).status, OK)

    def test_each_kind_of_wrong_answer_is_caught(self):
        source = column([-0.0, 7, 0.0, 9])
        for values, index, is_sorted, exact, fault in (
            ([9, 7, -0.0], [3, 1, 0], True, True, None),
            ([7, -0.0, 9], [1, 0, 3], False, True, None),
            ([9, 7, 0.0], [3, 1, 2], True, False, None),
            ([9, 7, 0.0], [3, 1, 2], True, True, "indices differ"),
            ([7, 0.0, 9], [1, 2, 3], False, True, "indices differ"),
            ([7, 9, -0.0], [1, 3, 0], True, True, "indices differ"),
            ([7, 9, -0.0], [1, 3, 0], True, False, "values differ"),
            ([9, -0.0, 0.0], [3, 0, 2], False, False, "values differ"),
            ([9, 7, 0.0], [3, 1, 0], True, True, "not the input's"),
            ([9, 7, 7.0], [3, 1, 1], True, False, "twice"),
            ([9, 7, 0.0], [3, 1, -1], True, False, "out of range"),
        ):
            with self.subTest(values=values, index=index, is_sorted=is_sorted, exact=exact):
                found = selection_fault(source, column(values), column(index, torch.int32), is_sorted, exact)
                self.assertIn(fault, found) if fault else self.assertIsNone(found)

    def test_only_a_right_answer_gets_a_time(self):
        job = Job("cases", Case(outer=3, n=100, inner=2, k=5), "torch", True)
        right = Measurer(StandIn(), [])(job)
        self.assertEqual((right.status, right.us), (OK, 42.0))
        stale = Measurer(StandIn(spoils=True), [])(job)
        self.assertEqual((stale.status, stale.us), (WRONG, None))

    def test_an_absent_library_is_no_failure(self):
        self.assertEqual(Measurer(StandIn(), [])(Job("cases", Case(n=9, k=1), "cub", True)).status, NOT_BUILT)

    def test_fast_calls_fill_a_graph_and_slow_ones_are_spared(self):
        self.assertEqual(schedule(8, 10), (20, 9))
        self.assertEqual(schedule(300, 3), (6, 9))
        self.assertEqual(schedule(20_000, 2), (1, 3))
