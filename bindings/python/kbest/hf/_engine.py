"""What is kept for a model between calls: its twin and, on a GPU, buffers, searches and graphs."""

import contextlib
import functools
import gc
import logging
import math
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

import kbest
from kbest.hf import _private
from kbest.hf._projections import uses_tf32
from kbest.hf._request import NoFastPathError
from kbest.hf._twin import Twin

log = logging.getLogger("kbest.hf")

MOST_GRAPHS = 128
MOST_SEARCHES = 32
_MOST_SPARE_BYTES = 1 << 28


class _RefusesWaits(TorchFunctionMode):  # type: ignore[misc]
    """Stops a step before it asks for the GPU's numbers. CUDA's own refusal would leave PyTorch unusable."""

    _WAITS = frozenset(
        (
            "__bool__",
            "__float__",
            "__index__",
            "__int__",
            "cpu",
            "equal",
            "item",
            "masked_select",
            "nonzero",
            "tolist",
            "unique",
        )
    )

    def __torch_function__(
        self, function: Callable[..., Any], _types: object, arguments: Any = (), keywords: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name in self._WAITS and getattr(arguments[0], "is_cuda", False):
            raise RuntimeError(f"the model waits for the GPU in {name}")
        return function(*arguments, **keywords or {})


class Engine:
    """All shapes lie in the same few buffers, so memory follows the largest batch and not their number."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.twin = Twin(model)
        self.snapshot = _private.Snapshot(model)
        self.why_no_graph = self.twin.why_no_graph
        # Whether shapes are rounded, and memory is kept, so that graphs can be used again.
        self.is_static = self.why_no_graph is None
        self.is_busy = False
        self.lock = threading.RLock()
        self._buffers: dict[str, torch.Tensor] = {}
        self._searches: OrderedDict[Hashable, kbest.BeamSearch] = OrderedDict()
        self._graphs: OrderedDict[tuple[Hashable, ...], torch.cuda.CUDAGraph] = OrderedDict()
        self._is_warm = self._has_captured = False

    def buffer(self, name: str, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """Uninitialised memory, which the next buffer of this name may overlap."""
        if not self.is_static:
            return torch.empty(shape, dtype=dtype, device=self.twin.device)
        size = math.prod(shape) * dtype.itemsize
        if name not in self._buffers or len(self._buffers[name]) < size:
            if self._buffers.pop(name, None) is not None:
                self._graphs.clear()
            room = size + min(size, _MOST_SPARE_BYTES)
            self._buffers[name] = torch.empty(room, dtype=torch.uint8, device=self.twin.device)
        return self._buffers[name][:size].view(dtype).view(shape)

    def search(self, key: Hashable, make: Callable[[], kbest.BeamSearch]) -> kbest.BeamSearch:
        """A graph that steps it has `key` first in its own."""
        if not self.is_static:
            return make()
        if key not in self._searches:
            self._searches[key] = make()
            if len(self._searches) > MOST_SEARCHES:
                dropped, _ = self._searches.popitem(last=False)
                self._graphs = OrderedDict(item for item in self._graphs.items() if item[0][0] != dropped)
        self._searches.move_to_end(key)
        return self._searches[key]

    def run(self, key: tuple[Hashable, ...], step: Callable[[], None]) -> None:
        """Runs `step`, or a graph of it. `key` holds all that the step's kernels depend on."""
        if self.why_no_graph is not None:
            with self._attention_kernels():
                return step()
        key += (uses_tf32(),)
        if key not in self._graphs:
            if not self._is_warm:
                # Libraries set themselves up for a stream on first use, which must not land in a graph.
                self._is_warm = True
                with self._on_side_stream():
                    return step()
            if not self._capture(key, step):
                return self.run(key, step)
        self._graphs.move_to_end(key)
        self._graphs[key].replay()
        return None

    def _capture(self, key: tuple[Hashable, ...], step: Callable[[], None]) -> bool:
        # No step's temporaries outlive it, so all graphs can share theirs.
        pool = next((graph.pool() for graph in self._graphs.values()), None)
        graph = torch.cuda.CUDAGraph()
        try:
            with self._on_side_stream(), _without_collection():
                graph.capture_begin(pool, capture_error_mode="thread_local")
                try:
                    # The watch slows a capture down, and a model that has passed it once will again.
                    with contextlib.nullcontext() if self._has_captured else _RefusesWaits():
                        step()
                finally:
                    graph.capture_end()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self.why_no_graph = f"the capture failed: {str(error.__context__ or error).splitlines()[0]}"
            log.info("no graph from now on, since %s", self.why_no_graph)
            return False
        self._graphs[key], self._has_captured = graph, True
        if len(self._graphs) > MOST_GRAPHS:
            self._graphs.popitem(last=False)
        log.debug("captured a graph, and holds %d", len(self._graphs))
        return True

    @contextlib.contextmanager
    def _on_side_stream(self) -> Iterator[None]:
        own, side = torch.cuda.current_stream(), _side_stream(self.twin.device)
        with _side_stream_lock:
            side.wait_stream(own)
            with torch.cuda.stream(side), self._attention_kernels():
                yield
            own.wait_stream(side)

    def _attention_kernels(self) -> contextlib.AbstractContextManager[object]:
        """cuDNN's would take longer to plan each new shape than a batch takes."""
        if self.twin.device.type != "cuda":
            return contextlib.nullcontext()
        return sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])  # type: ignore[no-any-return]


_side_stream_lock = threading.Lock()


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The default stream cannot be captured. All models share one, as PyTorch keeps memory for each."""
    return torch.cuda.Stream(device)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Collecting another model's graphs would spoil a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


_engines: weakref.WeakKeyDictionary[PreTrainedModel, Engine] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def engine_of(model: PreTrainedModel) -> Iterator[Engine]:
    """Threads take turns at one whose memory they share."""
    engine = _engines.get(model)
    if engine is None or not engine.snapshot.is_current(model):
        del engine
        release(model)
        engine = Engine(model)
        # A hook may refer to the model, which its engine would then keep alive.
        if not any(map(_private.has_hooks, model.modules())):
            _engines[model] = engine
    if not engine.is_static:
        yield engine
        return
    with engine.lock, torch.cuda.device(engine.twin.device):
        if engine.is_busy:
            raise NoFastPathError("the call comes from within another")
        engine.is_busy = True
        try:
            yield engine
        finally:
            engine.is_busy = False
            torch.cuda.current_stream().synchronize()  # the next call may be on another stream


def release(model: PreTrainedModel) -> None:
    """Frees the graphs and buffers that are kept for a model. They are also freed with it."""
    _engines.pop(model, None)
