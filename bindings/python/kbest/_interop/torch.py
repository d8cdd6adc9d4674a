"""PyTorch's tensors and streams."""

from collections.abc import Mapping, Sequence
from typing import Any

from kbest import _native
from kbest._interop.base import Framework, View, check_same, type_name
from kbest._interop.torch_private import Private, mark_static, warm_up_stream
from kbest._operators import Operator


class Torch(Framework):
    """Tensor.__dlpack__ and torch.cuda.current_stream take longer than our kernels, so this avoids them."""

    module_name = "torch"
    array_name = "Tensor"
    reserves_graph_memory = True
    GRADIENT_REFUSAL = "requires grad, which this operator lacks; detach it or use torch.no_grad()"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._to_dlpack = module.utils.dlpack.to_dlpack
        self.is_compiling = module.compiler.is_dynamo_compiling
        self.private = Private(module)
        vars(self)["stream"] = self.private.current_stream
        can_allocate = self.private.empty_on_cpu and self.private.empty_on_current_gpu
        if can_allocate and hasattr(self._array_type, "__dlpack_c_exchange_api__"):
            self.shortcut = _native.TorchTensors(module, self)

    def view(self, array: Any) -> View:
        if not isinstance(array, self._array_type):
            raise self._foreign(array)
        if self.tracks_gradient(array):
            raise ValueError(self.GRADIENT_REFUSAL)
        if array.is_neg():
            raise ValueError("is negated lazily; pass its resolve_neg() form")
        try:
            # With no storage the address is the offset alone. An address of 0 is refused later.
            may_mislead = type(array) is not self._array_type or array.storage_offset()
            if may_mislead and array.numel() and not self._has_storage(array):
                kind = type_name(type(array))
                raise TypeError(f"is a {kind} with no storage; pass the tensor that holds its data")
            return self._to_dlpack(array)
        except RuntimeError as error:
            raise BufferError(error) from error

    @staticmethod
    def _has_storage(array: Any) -> bool:
        try:
            return bool(array.untyped_storage().data_ptr())
        except RuntimeError:  # a wrapper subclass's storage refuses the question
            return False

    def writable_view(self, array: Any) -> View:
        view = self.view(array)
        self._module.autograd.graph.increment_version(array)
        return view

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        try:
            # Sizes parse faster one by one than as a tuple.
            array = like.new_empty(*(shape or [()]), dtype=getattr(self._module, dtype))
        except RuntimeError as error:
            if isinstance(error, self._module.cuda.OutOfMemoryError) or "allocate memory" in str(error):
                raise MemoryError(str(error)) from error
            raise
        return array, array.data_ptr()

    def trim(self, array: Any, width: int) -> Any:
        # A slice would be a view, and autograd restricts the edits in place of a view that it did not make.
        return array.as_strided_((*array.shape[:-1], width), array.stride())

    def hidden_streams(self, like: Any) -> list[Any]:
        stream = warm_up_stream(like.device.index)
        return [] if stream is None else [self._module.cuda.stream(stream)]

    def _as_plain(self, array: Any) -> list[Any]:
        if array.is_complex():
            return [array.real, array.imag]
        return [array.view(self._module.int8) if array.dtype.itemsize == 1 else array]

    def with_gradient(
        self,
        operator: Operator,
        arguments: tuple[Any, ...],
        options: Mapping[str, Any],
        results: Sequence[Any],
    ) -> Sequence[Any]:
        """A selection's results, with the values as a function of the input."""
        array, dim = arguments[0], operator.dim_of(arguments)
        indices = results[1] if options.get("index_dtype") is None else results[1].long()
        if options.get("lengths") is not None:  # a slot that a short row cannot fill has index -1
            values = array.gather(dim, indices.clamp(min=0)).where(indices >= 0, results[0])
        elif indices.ndim < array.ndim:
            values = array.gather(dim, indices.unsqueeze(dim)).squeeze(dim)
        else:
            values = array.gather(dim, indices)
        return (values, *results[1:])

    def like(self, array: Any) -> Any:
        like = super().like(array)
        mark_static(like)  # it is also a search's token, which each step claims to write
        return like

    def check_out(self, name: str, target: Any, result: Any) -> None:
        if not isinstance(target, self._array_type):
            raise TypeError(f"{name} {self._foreign(target)}")
        if self.tracks_gradient(result) or self.tracks_gradient(target):
            raise ValueError(f"{name} cannot be used with a tensor that requires grad")
        for part in ("dtype", "device"):
            check_same(name, part, target, result)

    def store(self, target: Any, result: Any) -> None:
        if target.shape != result.shape:
            target.resize_(result.shape)
        target.copy_(result)

    def fresh_seed(self, logits: Any, options: Mapping[str, Any]) -> Any:
        if options.get("offset") is not None:
            return super().fresh_seed(logits, options)
        # PyTorch's own generator follows manual_seed, and moves on at each replay of a graph.
        return self._module.randint(2**63 - 1, logits.shape[:-1], device=logits.device)

    def tracks_gradient(self, array: Any) -> bool:
        if array.requires_grad and self._module.is_grad_enabled():
            return True
        return self.private.dual_level() >= 0 and self.has_tangent(array)

    def has_tangent(self, array: Any) -> bool:
        return self._module.autograd.forward_ad.unpack_dual(array).tangent is not None

    def detach(self, array: Any) -> Any:
        return array.detach() if array.requires_grad or self.private.dual_level() >= 0 else array
