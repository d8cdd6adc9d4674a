"""The speed targets on the CPU, and whether a result meets those of its class."""

from typing import NamedTuple

from measure import Result, is_long


class Verdict(NamedTuple):
    target: str
    ratio: float
    met: bool


def judge(result: Result) -> list[Verdict]:
    case, ours = result.case, result.kbest_us
    if result.normal_us is not None:
        return [_at_most("hard/normal", ours / result.normal_us, 3)]
    if not is_long(case):
        return _faster("torch", result.torch_us, ours, 2)
    if result.threads > 1:
        has_work_for_all = case.outer >= result.threads or case.n >= 2**24
        return [_at_most("kbest/max", ours / result.maximum_us, 2)] if has_work_for_all else []
    # Where NumPy's maximum is the faster one, it sets the bar.
    maximum = min(result.maximum_us, result.numpy_max_us or result.maximum_us)
    return [
        _at_most("(kbest-5us/row)/max", (ours - 5 * case.outer) / maximum, 1.5),
        *_faster("torch", result.torch_us, ours, 5),
        *_faster("argpartition", result.argpartition_us, ours, 5),
    ]


def _at_most(name: str, ratio: float, limit: float) -> Verdict:
    return Verdict(f"{name}<={limit}", ratio, ratio <= limit)


def _faster(peer: str, theirs: float | None, ours: float, least: float) -> list[Verdict]:
    return (
        [] if theirs is None else [Verdict(f"{peer}/kbest>={least}", theirs / ours, theirs >= least * ours)]
    )
