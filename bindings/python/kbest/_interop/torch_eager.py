"""Where an eager call on tensors goes: to the extension module, or to torch.ops if PyTorch must see it."""

from collections.abc import Sequence
from typing import Any

from kbest._interop.torch import Torch
from kbest._operators import Operator


def recorder() -> Torch:
    from kbest import torch_ops  # it imports PyTorch, and registers the operators

    return torch_ops._RECORDER


class EagerTorch(Torch):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        if self.shortcut is not None:
            vars(self)["run"] = self.shortcut.run

    def _is_watched(self) -> bool:
        for watcher in self.private.watchers:
            if watcher():
                return True
        return self.private.dual_level() >= 0

    def run(self, operator: Operator, *arguments: Any) -> Sequence[Any]:
        if self._is_watched():
            return recorder().run(operator, *arguments)
        for array in arguments[: operator.differentiable]:
            if isinstance(array, self._array_type) and self.tracks_gradient(array):
                if not operator.selects:
                    return recorder().run(operator, *arguments)
                results = operator.native(self, array.detach(), *arguments[1:])
                return self.with_gradient(operator, arguments, arguments[-1], results)
        return operator.native(self, *arguments)

    def run_search(self, search: Any, method: str, *arguments: Any) -> Any:
        if self._is_watched():
            return recorder().run_search(search, method, *arguments)
        return search.call_directly(method, *arguments)

    def is_tracing(self) -> bool:
        if not self._is_watched():
            return False
        from torch.fx.experimental import proxy_tensor

        return proxy_tensor.get_innermost_proxy_mode() is not None
