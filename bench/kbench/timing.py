"""Times CUDA-graph replays, and calls on the CPU."""

import math
import platform
import re
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import torch

from .contenders import Contender

# Enough calls to spread a replay's own launch over, but no more than slow contenders need.
_MOST_CALLS = 20
_GRAPH_US = 1000
_SLOW_CALL_US = 1000
_BUDGET_US = 30_000
# For a moment after gigabytes are freed, kernels run up to 20% slower.
_SETTLE_S = 0.5
_SHORTEST_SAMPLE_S = 200e-6
_CPU_BUDGET_S = 0.1


class Machine(Protocol):
    device: torch.device
    description: str
    stream: int

    def synchronize(self) -> None: ...

    def time(self, contender: Contender, inputs: int) -> float:
        """Microseconds for one call. The answer is poisoned first, and the last call is on input 0."""


def schedule(call_us: float, inputs: int) -> tuple[int, int]:
    """Calls in a graph, and timed replays of it."""
    if call_us >= _SLOW_CALL_US:
        calls = 2 if call_us < 5 * _SLOW_CALL_US else 1
    else:
        # Whole rounds, so that no input is read again sooner than the others.
        calls = inputs * math.ceil(min(_GRAPH_US / call_us, _MOST_CALLS) / inputs)
    least = 3 if call_us < _BUDGET_US else 1
    return calls, min(max(int(_BUDGET_US / (calls * call_us)), least), 9)


class Gpu:
    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise RuntimeError(f"torch {torch.__version__} finds no CUDA GPU")
        self.device = torch.device("cuda", 0)
        self.description = f"{torch.cuda.get_device_name(0)}, torch {torch.__version__}"
        self._memory = torch.cuda.get_device_properties(0).total_memory
        # The default stream cannot be captured.
        stream = torch.cuda.Stream()
        torch.cuda.set_stream(stream)
        self.stream: int = stream.cuda_stream

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def time(self, contender: Contender, inputs: int) -> float:
        # Dead graphs' memory returns only this way, which is too slow to do each time.
        if torch.cuda.memory_reserved() - torch.cuda.memory_allocated() > self._memory / 3:
            torch.cuda.empty_cache()
            time.sleep(_SETTLE_S)
        calls, replays = schedule(max(_durations(lambda: contender.run(0), 1)[0], 1.0), inputs)
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            for left in reversed(range(calls)):
                contender.run(left % inputs)
        finally:
            graph.capture_end()
        contender.poison()
        graph.replay()  # the first replay uploads the graph
        if not contender.drifts:
            return statistics.median(_durations(graph.replay, replays)) / calls
        samples = []
        for _ in range(replays):
            # The first of two replays keeps the GPU busy while the host launches the second.
            contender.rewind(calls + calls // 2)
            samples.append(_durations(graph.replay, 2)[1])
        return statistics.median(samples) / calls


class Cpu:
    device = torch.device("cpu")
    stream = 0

    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        self._threads = threads
        named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
        self.description = f"{named[1] if named else platform.machine()}, torch {torch.__version__}"

    def synchronize(self) -> None:
        """A call on the CPU is done when it returns."""

    def time(self, contender: Contender, inputs: int) -> float:
        """The least of its samples."""
        contender.poison()
        # One thread's own clock leaves out the time that other programs take.
        clock = time.thread_time if self._threads == 1 else time.perf_counter
        least = math.inf
        deadline = clock() + _CPU_BUDGET_S
        while least == math.inf or clock() < deadline:
            repeats = int(_SHORTEST_SAMPLE_S / least) + 1
            contender.rewind(repeats // 2)
            start = clock()
            contender.repeat(0, repeats)
            least = min(least, max(clock() - start, 1e-9) / repeats)
        return 1e6 * least


def time_on_host(machine: Machine, contender: Contender) -> float:
    """The median of rounds that start from an idle device, and are too short to fill its queue."""
    contender.poison()
    rounds = []
    for _ in range(25):
        machine.synchronize()
        start = time.perf_counter()
        contender.repeat(0, _MOST_CALLS)
        rounds.append(time.perf_counter() - start)
    return 1e6 * statistics.median(rounds) / _MOST_CALLS


def _durations(action: Callable[[], object], count: int) -> list[float]:
    """Enqueues them all before waiting, so that the GPU does not idle while the host launches."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    events[0].record()
    for event in events[1:]:
        action()
        event.record()
    events[-1].synchronize()
    return [1000 * start.elapsed_time(end) for start, end in pairwise(events)]
