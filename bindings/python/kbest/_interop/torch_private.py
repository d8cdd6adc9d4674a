"""Every private name of PyTorch that the operators use. Calls still work if any goes away."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def _find(root: Any, path: str) -> Any:
    found = root
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _reader(torch: Any, path: str) -> Any:
    """A function that reads a module's variable with no Python frame, or None if there is no such one."""
    module, _, name = path.rpartition(".")
    return None if _find(torch, path) is None else partial(getattr, _find(torch, module), name)


def _maybe() -> bool:
    """With no way to ask, assume yes: a call through torch.ops is right whether it is watched or not."""
    return True


class Private:
    def __init__(self, torch: Any) -> None:
        self.is_transforming: Callable[[], bool] = (
            _find(torch, "_C._are_functorch_transforms_active") or _maybe
        )
        # Each says whether a mode, a transform or a tracer must see a call, as one of PyTorch's operators.
        self.watchers: tuple[Callable[[], bool], ...] = (
            _reader(torch, "utils._python_dispatch._is_in_torch_dispatch_mode") or _maybe,
            self.is_transforming,
            _find(torch, "_C._is_tracing") or (_maybe if hasattr(torch.jit, "trace") else bool),
        )
        # Negative if no tensor can have a tangent of forward-mode differentiation.
        self.dual_level: Callable[[], int] = _reader(torch, "autograd.forward_ad._current_level") or _maybe
        self.current_gpu = _find(torch, "_C._cuda_getDevice") or torch.cuda.current_device
        self.current_stream = _find(torch, "_C._cuda_getCurrentRawStream") or (
            lambda device: torch.cuda.current_stream(device).cuda_stream
        )
        # None if they are missing.
        self.empty_on_cpu = _find(torch, "_C._dynamo.guards._empty_strided_cpu")
        self.empty_on_current_gpu = _find(torch, "_C._dynamo.guards._empty_strided_cuda")
        self._below_autograd = _find(torch, "_C._AutoDispatchBelowAutograd")
        self._inference_mode = torch.inference_mode

    def run_below_autograd(self, op: Any, *values: Any) -> list[Any]:
        """Calls an operator from its own rule for autograd, without coming back to that rule."""
        with (self._below_autograd or self._inference_mode)():
            results = list(op(*values))
        # Autograd refuses to save a tensor that was made in inference mode.
        return results if self._below_autograd else [result.clone() for result in results]


def is_old_style_batch(torch: Any, gradient: Any) -> bool:
    """Whether autograd's `is_grads_batched` made it. Such a batch cannot pass through our operators."""
    is_batch = _find(torch, "_C._functorch.is_legacy_batchedtensor")
    return is_batch is None or is_batch(gradient)


def warm_up_stream(device: int | None) -> Any:
    """The stream on which torch.compile runs this thread's code once before capturing it, or None."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    containers = _find(trees, "local.tree_manager_containers") or {}
    return _find(containers.get(device), "tree_manager.stream")


def mark_static(tensor: Any) -> None:
    """Says that the tensor never moves. torch.compile makes no CUDA graph that writes an unmarked input."""
    tensor._dynamo_static_input_type = "unguarded"
