"""NumPy's arrays."""

from typing import Any

from kbest._interop.base import Framework, View


class NumPy(Framework):
    module_name = "numpy"
    array_name = "ndarray"

    def view(self, array: Any) -> View:
        if type(array) is not self._array_type:
            if not isinstance(array, self._array_type):
                raise self._foreign(array)
            if hasattr(array, "mask"):
                raise TypeError("is a masked array, whose mask would be ignored; pass its filled() form")
        # NumPy exports no dtype from outside, such as ml_dtypes' bfloat16.
        if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
            if not array.dtype.isnative:
                raise TypeError("has dtype bfloat16 with its bytes swapped, but must be in native byte order")
            return (array.view("int16"),)
        return array

    def writable_view(self, array: Any) -> View:
        view = self.view(array)
        if not array.flags.writeable:
            raise ValueError("is read-only")
        return view

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, View]:
        array = self._module.empty(shape, dtype)
        return array, self.view(array)
