"""Lets make_fx record kbest's calls. It sees only PyTorch's operators, so each call goes through one."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch.fx.experimental import proxy_tensor

from kbest import _native
from kbest._frameworks import framework_of


def is_recording() -> bool:
    return proxy_tensor.get_innermost_proxy_mode() is not None


def _replay(name: str, arguments: str, read: list[Any], written: list[Any]) -> list[Any]:
    tensors = {"read": read, "written": written}

    def decode(item: dict[str, Any]) -> Any:
        return tensors[item["among"]][item["at"]] if "among" in item else item

    values = json.loads(arguments, object_hook=decode)
    return list(getattr(_native, name)(framework_of(read[0]), *values))


_library = torch.library.Library("kbest", "FRAGMENT")  # type: ignore[no-untyped-call, unused-ignore]
_library.define("call(str name, str arguments, Tensor[] read, Tensor(a!)[] written) -> Tensor[]")
_library.impl("call", _replay, "CompositeExplicitAutograd")


class Recorder:
    """Stands for the extension module, in a call that writes the tensors `written`."""

    def __init__(self, written: Iterable[Any]) -> None:
        self._read: list[Any] = []
        self._written = [tensor for tensor in written if isinstance(tensor, torch.Tensor)]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._record, name)

    def _record(self, name: str, _framework: object, *values: object) -> Any:
        arguments = json.dumps(values, default=self._encode)
        return torch.ops.kbest.call(name, arguments, self._read, self._written)

    def _encode(self, value: Any) -> object:
        if isinstance(value, torch.Tensor):
            for at, tensor in enumerate(self._written):
                if tensor is value:
                    return {"among": "written", "at": at}
            self._read.append(value)
            return {"among": "read", "at": len(self._read) - 1}
        if isinstance(value, torch.dtype | type) or hasattr(value, "kind"):
            return framework_of(self._read[0]).index_dtype(value)
        if getattr(value, "shape", None) == ():
            return value.item()
        return list(value)
