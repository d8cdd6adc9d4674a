"""Checks and times one case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from kbench.cases import Case
from kbench.data import make_input
from kbench.timing import Repeated, least_times, repeating
from native import Native

# The types as which the native maximum reads items of each size.
_MAXIMUM_TYPES = {1: torch.int8, 2: torch.int16, 4: torch.float32, 8: torch.float64}


class WrongAnswer(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Result:
    """Times are in microseconds, and None where no target needs them."""

    case: Case
    vectors: str
    threads: int
    kernel: str
    kbest_us: float
    maximum_us: float
    normal_us: float | None  # kbest on normal data of the same shape
    numpy_max_us: float | None
    torch_us: float | None
    argpartition_us: float | None


def is_long(case: Case) -> bool:
    return case.k <= 128 and case.n >= 32_000 and case.inner == 1


def measure(
    native: Native, case: Case, vector_targets: Sequence[str], threads: int, seconds: float
) -> list[Result]:
    """One result for each vector target. Each contender is timed for about `seconds`."""
    x = make_input(case, torch.device("cpu"), seed=1)
    is_normal = case.data == "normal"
    normal = None if is_normal else make_input(replace(case, data="normal"), x.device, seed=1)
    values = torch.empty((case.outer, case.k, case.inner), dtype=x.dtype)
    index = torch.empty(values.shape, dtype=torch.int32)
    torch_us = _time_torch(x, case.k, threads, seconds) if is_normal else None
    against_numpy = is_normal and is_long(case) and threads == 1
    argpartition_us = _time_argpartition(x, case.k, seconds) if against_numpy else None

    results = []
    for vectors in vector_targets:
        native.use(vectors)
        index.fill_(-1)
        kernel = native.topk(case, x, values, index, threads, 1)
        if not _is_stable_topk(x, values, index.long()):
            raise WrongAnswer(f"{case} on {vectors} with {threads} threads differs from a stable sort")
        contenders: dict[str, Repeated] = {
            "kbest": partial(native.topk, case, x, values, index, threads),
            "maximum": partial(native.maximum, x, threads),
        }
        if normal is not None:
            contenders["normal"] = partial(native.topk, case, normal, values, index, threads)
        # NumPy always takes the machine's best instructions.
        if against_numpy and vectors == native.vector_targets[0]:
            items = x.view(_MAXIMUM_TYPES[x.element_size()]).numpy()
            if x.is_floating_point() and native.maximum(x, 1, 1) != items.max():
                raise WrongAnswer(f"the maximum of {case} on {vectors} differs from NumPy's")
            contenders["numpy"] = repeating(items.max)
        times = dict(zip(contenders, least_times(list(contenders.values()), threads, seconds), strict=True))
        results.append(
            Result(
                case=case,
                vectors=vectors,
                threads=threads,
                kernel=kernel,
                kbest_us=times["kbest"],
                maximum_us=times["maximum"],
                normal_us=times.get("normal"),
                numpy_max_us=times.get("numpy"),
                torch_us=torch_us,
                argpartition_us=argpartition_us,
            )
        )
    return results


def _is_stable_topk(x: torch.Tensor, values: torch.Tensor, index: torch.Tensor) -> bool:
    """In linear time, for data without NaNs: the answer is in order, and only k items reach its last."""
    n, k = x.shape[1], index.shape[1]
    if index.min() < 0 or index.max() >= n or not torch.equal(values, x.gather(1, index)):
        return False
    earlier, later = values[:, :-1], values[:, 1:]
    in_order = (earlier > later) | ((earlier == later) & (index.diff(dim=1) > 0))
    last = values[:, -1:]
    reaches = (x > last) | ((x == last) & (torch.arange(n).view(1, n, 1) <= index[:, -1:]))
    # Each row has at least k that reach its last, so the total settles it.
    return bool(in_order.all()) and int(reaches.count_nonzero()) == x.numel() // n * k


def _time_torch(x: torch.Tensor, k: int, threads: int, seconds: float) -> float:
    shape = (x.shape[0], k, x.shape[2])
    out = (torch.zeros(shape, dtype=x.dtype), torch.zeros(shape, dtype=torch.int64))
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    (microseconds,) = least_times([repeating(lambda: torch.topk(x, k, dim=1, out=out))], threads, seconds)
    torch.set_num_threads(before)
    return microseconds


def _time_argpartition(x: torch.Tensor, k: int, seconds: float) -> float | None:
    if x.dtype == torch.bfloat16:  # which NumPy lacks
        return None
    rows = x.squeeze(2).numpy()
    return least_times([repeating(lambda: np.argpartition(rows, -k, axis=1))], 1, seconds)[0]
