"""CuPy's arrays and streams."""

from collections.abc import Mapping
from typing import Any

from kbest._interop.base import Framework, View


class CuPy(Framework):
    module_name = "cupy"
    array_name = "ndarray"

    def view(self, array: Any) -> View:
        if not isinstance(array, self._array_type):
            raise self._foreign(array)
        # We work on CuPy's own current stream, so there is nothing to order.
        return array.__dlpack__(stream=-1)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        with like.device:
            array = self._module.empty(shape, like.dtype if dtype == "bfloat16" else dtype)
        return array, array.data.ptr

    def stream(self, device: int) -> int:
        handle: int = self._module.cuda.get_current_stream(device).ptr
        return handle

    def fresh_seed(self, logits: Any, options: Mapping[str, Any]) -> Any:
        # A graph would freeze a seed. With none, the library counts the replays.
        is_capturing = self._module.cuda.get_current_stream(logits.device.id).is_capturing()
        return None if is_capturing and options.get("offset") is None else super().fresh_seed(logits, options)
