"""JAX's arrays, for the calls that run outside XLA. Those wait at both ends, since JAX shows no stream."""

import sys
from typing import Any

from kbest._interop.base import Framework, View
from kbest._interop.numpy import NumPy


class Jax(Framework):
    module_name = "jax"
    array_name = "Array"
    default_index_dtype = "int32"

    def view(self, array: Any) -> View:
        if isinstance(array, self._module.core.Tracer):
            raise TypeError("is a JAX tracer, but this call does not run under jit, grad or vmap")
        if not isinstance(array, self._array_type):
            raise self._foreign(array)
        if array.is_deleted():
            raise ValueError("has been deleted or donated")
        return array.block_until_ready().__dlpack__()

    def detach(self, array: Any) -> Any:
        return self._module.lax.stop_gradient(array) if isinstance(array, self._module.core.Tracer) else array

    def writable_view(self, array: Any) -> View:
        raise TypeError("must be writable, which no jax.Array is")

    def _as_plain(self, array: Any) -> list[Any]:
        return [array]

    def status_view(self, array: Any) -> View:
        numpy = sys.modules["numpy"]
        if not isinstance(array, numpy.ndarray):
            raise TypeError("must be a NumPy array or a jax.Ref, since no jax.Array is writable")
        return NumPy(numpy).writable_view(array)

    def _check_width(self, dtype: str) -> None:
        if self._module.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(f"JAX has {dtype} arrays only with jax_enable_x64")

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, View]:
        jax = self._module
        self._check_width(dtype)
        # Nobody has seen this array yet, so writing it breaks no promise.
        try:
            # As with JAX's own operators, a result is committed to a device only if the input is.
            with jax.ensure_compile_time_eval(), jax.default_device(next(iter(like.devices()))):
                array = jax.numpy.zeros(shape, dtype, device=like.device if like.committed else None)
            return array, self.view(array)
        except RuntimeError as error:
            if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
                raise MemoryError(str(error)) from error
            raise
