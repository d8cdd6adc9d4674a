"""Times a contender's call, and checks how much work it did."""

import reprlib
import time
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import NamedTuple

from . import Plan, WrongError


class Run(NamedTuple):
    seconds: float
    lengths: Sequence[int]  # the tokens that each sentence got


def check_lengths(title: str, lengths: Sequence[int], wanted: Sequence[int]) -> None:
    """A contender that stopped early would have done less work."""
    if list(lengths) != list(wanted):
        raise WrongError(f"{title} gives {reprlib.repr(lengths)} tokens, and not {reprlib.repr(wanted)}")


def timed(
    call: Callable[[], Iterable[Sized]], plan: Plan, used: Callable[[], float] = time.process_time
) -> Run:
    """`call` has waited for each sentence's tokens when it returns. `used` gives its processor time."""
    clock = used if plan.processor_time else time.perf_counter
    start = clock()
    found = call()
    return Run(clock() - start, list(map(len, found)))
