"""Finds an array's framework. One is looked up in sys.modules, so none is ever imported for it."""

import sys
from collections.abc import Callable
from typing import Any

from kbest._interop.base import Framework, type_name
from kbest._interop.cupy import CuPy
from kbest._interop.numpy import NumPy
from kbest._interop.torch_eager import EagerTorch, recorder


def _jax(module: Any) -> Framework:
    from kbest._interop.xla import JaxWithXla  # it imports JAX

    return JaxWithXla(module)


_KINDS: tuple[tuple[str, str, Callable[[Any], Framework]], ...] = (
    ("numpy", "ndarray", NumPy),
    ("torch", "Tensor", EagerTorch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", _jax),
)
_by_type: dict[type, Framework] = {}


def framework_of(array: object) -> Framework:
    framework = _by_type.get(type(array))
    if framework is not None and not framework.is_compiling():
        return framework
    # torch.compile traces this very code, and must not get as far as the extension module.
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling() and isinstance(array, torch.Tensor):
        return recorder()
    for module_name, array_name, kind in _KINDS:
        module = sys.modules.get(module_name)
        if module is not None and isinstance(array, getattr(module, array_name)):
            return _by_type.setdefault(type(array), kind(module))
    raise TypeError(f"kbest takes NumPy, PyTorch, CuPy and JAX arrays, not {type_name(type(array))}")
