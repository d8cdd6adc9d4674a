"""Calls on JAX arrays, through XLA's foreign function interface. native/xla.h has the other half."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kbest import _native, _operators
from kbest._frameworks import Jax
from kbest._operators import WRITTEN, Operator

_TARGET = "kbest"
jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(False), platform="cpu")
if _native.with_cuda:
    jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(True), platform="CUDA")

# A call's arrays: its leading arguments, and options by name.
Arrays = tuple[list[Any], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Buffer:
    """Stands for one of the operands or results that XLA will pass."""

    shape: tuple[int, ...]
    dtype: str
    is_result: bool
    position: int
    window: Any = ...  # the part of a result that the caller gets

    def __getitem__(self, window: Any) -> "Buffer":
        return dataclasses.replace(self, window=window)

    def __dlpack__(self) -> Any:
        """The extension module tells an array from a number by this method."""
        raise BufferError("it has no memory yet")


class _Tracing(Jax):
    """Has the extension module check one call, and keep its work under `key`."""

    defers = True

    def __init__(self) -> None:
        super().__init__(jax)
        self.key = ""
        self.operands: list[Any] = []
        self.results: list[Buffer] = []

    def operand(self, array: Any) -> Buffer:
        self.operands.append(array)
        return Buffer(array.shape, array.dtype.name, False, len(self.operands) - 1)

    def view(self, array: Any) -> Any:
        if not isinstance(array, Buffer):
            raise self._foreign(array)
        return array

    def writable_view(self, array: Any) -> Any:
        if not isinstance(array, Buffer):
            raise TypeError("must be a jax.Ref in a call that is traced, sharded or given another Ref")
        return array

    def status_view(self, array: Any) -> Any:
        return self.writable_view(array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Buffer, int]:
        self._check_width(dtype)
        self.results.append(Buffer(shape, dtype, True, len(self.results)))
        return self.results[-1], 0


@dataclasses.dataclass(frozen=True, eq=False)
class _Recipe:
    """All of a call but its arrays, which are None here. jit compiles once for each."""

    operator: Operator
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def __repr__(self) -> str:
        return f"{self.operator.name}{self.arguments}{self.options}"

    # By the text, since lists have no hash, and True equals 1.
    def __hash__(self) -> int:
        return hash(repr(self))

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)


def _call_xla(recipe: _Recipe, arrays: Arrays) -> list[Any]:
    tracing = _Tracing()
    inputs, options = jax.tree.map(tracing.operand, arrays)
    written = {
        name: tracing.empty(None, options[name].shape, options[name].dtype)[0]
        for name in WRITTEN
        if name in options
    }
    arguments = [
        own if array is None else array for array, own in zip(inputs, recipe.arguments, strict=False)
    ]
    arguments += [*recipe.arguments[len(inputs) :], recipe.options | options | written]
    tracing.key = f"{recipe.operator.name}{arguments}"
    shown = [*recipe.operator.native(tracing, *arguments), *written.values()]
    # Under shard_map, a result's type must say that it differs between devices wherever an operand does.
    # Only the types of these zeros are used.
    like = sum(jnp.zeros_like(operand, "int8", ()) for operand in tracing.operands)
    shapes = [jax.typeof(jnp.zeros_like(like, result.dtype, result.shape)) for result in tracing.results]
    results = jax.ffi.ffi_call(_TARGET, shapes, vmap_method="sequential")(*tracing.operands, key=tracing.key)
    return [results[result.position][result.window] for result in shown]


def _call_with_batches(recipe: _Recipe, arrays: Arrays) -> list[Any]:
    """Under vmap, an operator along `dim` runs once for the whole batch, and any other for each entry."""
    operator = recipe.operator
    if not operator.is_along_dim or arrays[0][0].ndim == 0:
        return _call_xla(recipe, arrays)
    call = jax.custom_batching.custom_vmap(partial(_call_xla, recipe))

    def on_batch(size: int, is_batched: Sequence[Any], arrays: Arrays) -> tuple[list[Any], list[bool]]:
        def in_front(array: Any, has_axis: bool) -> Any:
            return array if has_axis else jnp.broadcast_to(array, (size, *array.shape))

        batched = dataclasses.replace(recipe, arguments=operator.batched(recipe.arguments))
        results = _call_with_batches(batched, jax.tree.map(in_front, arrays, is_batched[0]))
        return results, [True] * len(results)

    call.def_vmap(on_batch)
    return list(call(arrays))


_call_with_gradients = jax.custom_jvp(_call_with_batches, nondiff_argnums=(0,))


def _project_tangent(inputs: list[Any], tangents: list[Any]) -> Any:
    hidden, weight, bias, tokens = inputs
    change = tangents[0] @ weight.T + hidden @ tangents[1].T + (0 if bias is None else tangents[2])
    if tokens is None:
        return change
    return change.at[..., tokens].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def _tangent(recipe: _Recipe, inputs: list[Any], tangents: list[Any], results: list[Any]) -> Any:
    """The change of the first result."""
    operator = recipe.operator
    if operator is _operators.PROJECT:
        return _project_tangent(inputs, tangents)
    dim = operator.dim_of(recipe.arguments)
    change = jnp.atleast_1d(tangents[0])
    if operator.selects:
        indices = results[1] if results[1].ndim == change.ndim else jnp.expand_dims(results[1], dim)
        # A slot that a short row cannot fill has index -1.
        return jnp.where(indices >= 0, jnp.take_along_axis(change, indices, dim), 0)
    change = change.astype(jnp.promote_types(change.dtype, jnp.float32))
    if operator is _operators.CUMSUM:
        return jnp.cumsum(change, dim) - (change if recipe.options.get("exclusive") else 0)
    is_log = operator is _operators.LOG_SOFTMAX
    probabilities = jnp.exp(results[0]) if is_log else results[0]
    centred = change - (probabilities * change).sum(dim, keepdims=True)
    return centred if is_log else probabilities * centred


def _with_tangents(recipe: _Recipe, primals: Sequence[Arrays], tangents: Sequence[Arrays]) -> tuple[Any, Any]:
    if not recipe.operator.differentiable:
        raise ValueError(f"{recipe.operator.name}: it has no gradient; pass its arrays through stop_gradient")
    results = _call_with_gradients(recipe, primals[0])
    change = _tangent(recipe, primals[0][0], tangents[0][0], results)
    constants = [jax.custom_derivatives.zero_from_primal(result) for result in results[1:]]
    return results, [change.astype(results[0].dtype).reshape(results[0].shape), *constants]


_call_with_gradients.defjvp(_with_tangents)
_call = jax.jit(_call_with_gradients, static_argnums=0)


def _is_array(value: object) -> bool:
    return isinstance(value, jax.Array | jax.Ref)


def is_for_xla_only(arguments: Any) -> bool:
    """Whether some array has no one piece of memory that could be read now."""
    return any(
        isinstance(leaf, jax.core.Tracer | jax.Ref)
        or (isinstance(leaf, jax.Array) and not leaf.is_deleted() and len(leaf.devices()) > 1)
        for leaf in jax.tree.leaves(arguments)
    )


def _as_constant(value: Any) -> Any:
    """A number or a list, whose text says all about it."""
    if hasattr(value, "tolist") and not isinstance(value, np.generic):
        return value.tolist()
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return [_as_constant(item) for item in value] if is_list else value


def run(operator: Operator, *given: Any) -> list[Any]:
    *arguments, options = given
    count = operator.array_count
    if operator is _operators.PROJECT and not (arguments[3] is None or hasattr(arguments[3], "__dlpack__")):
        arguments[3] = jnp.asarray(_as_constant(arguments[3]), jnp.int32)
    # What is no JAX array stays among the constants, for the extension module to refuse by name.
    inputs = [None] * count
    for at, value in enumerate(arguments[:count]):
        if all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
            inputs[at], arguments[at] = value, None
    arguments[count:] = map(_as_constant, arguments[count:])
    arrays = {
        name: value[...] if isinstance(value, jax.Ref) else value
        for name, value in options.items()
        if (isinstance(value, jax.Ref) if name in WRITTEN else _is_array(value))
    }
    for name, array in (*zip(operator.parameters, inputs, strict=False), *arrays.items()):
        if isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer) and array.is_deleted():
            raise ValueError(f"{operator.name}: {name} has been deleted or donated")
    constants = {name: value for name, value in options.items() if name not in arrays}
    results = list(_call(_Recipe(operator, tuple(arguments), constants), (inputs, arrays)))
    for name in reversed(WRITTEN):
        if name in arrays:
            options[name][...] = results.pop()
    return results
