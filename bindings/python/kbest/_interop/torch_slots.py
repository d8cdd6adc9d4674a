"""A call's keyword options as the arguments of a PyTorch schema, which are called its slots here."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from kbest import _native, _operators
from kbest._interop.base import Framework, as_number, integers

# The types in a schema, by an option's annotation. A setting with one entry a row is `<name>_array`.
_TYPES = {"bool": "bool", "float": "float", "int": "SymInt", "Literal": "str", "Any": "str"}
_ARRAY = "_array"
# A schema has no unsigned integers, so these travel modulo 2^64.
_COUNTERS = ("seed", "offset")


def _slots_of(table: str) -> dict[str, str]:
    """The type of each argument that holds one of these options."""
    slots = {}
    for name, annotation, _, _ in _native.fields[table]:
        first = annotation.split(" | ")[0].partition("[")[0]
        slots[name] = "Tensor" if first == "SupportsDLPack" else _TYPES[first]
        if annotation.endswith("| SupportsDLPack"):
            slots[name + _ARRAY] = "Tensor"
    return slots


_SLOTS = {
    table: _slots_of(table)
    for table in (*(one.table for one in _operators.ALL), "StepOptions", "ReorderOptions")
}


def schema_of(table: str, written: Iterable[str] = ()) -> str:
    marks = {name: f"({name}!)" for name in written}
    return ", ".join(f"{kind}{marks.get(name, '')}? {name}=None" for name, kind in _SLOTS[table].items())


def to_slots(op: str, table: str, options: dict[str, Any], like: Tensor) -> dict[str, Any]:
    slots, given = _SLOTS[table], {}
    for name, value in options.items():
        if name not in slots or name.endswith(_ARRAY):
            raise TypeError(f"{op}: got an unexpected keyword argument '{name}'")
        if value is None:
            continue
        if isinstance(value, Tensor) and name + _ARRAY in slots:
            given[name + _ARRAY] = value
        elif slots[name] == "Tensor":
            given[name] = as_indices(op, name, value, like) if name == "slots" else value
        elif name.endswith("dtype"):
            given[name] = Framework.dtype_name(value)
        elif table == "SampleOptions" and name in _COUNTERS:
            value = as_number(value)
            if not 0 <= value < 2**64:
                raise ValueError(f"{op}: {name} is {value} but must be in [0, {2**64 - 1}]")
            given[name] = value - 2**64 if value >= 2**63 else value
        else:
            given[name] = as_number(value)
    return given


def from_slots(table: str, values: Sequence[Any]) -> dict[str, Any]:
    """PyTorch passes the values in the schema's order, and leaves out the last ones if they are None."""
    options = {}
    for name, value in zip(_SLOTS[table], values, strict=False):
        if value is not None:
            is_counter = table == "SampleOptions" and name in _COUNTERS
            options[name.removesuffix(_ARRAY)] = value % 2**64 if is_counter else value
    return options


def as_indices(op: str, name: str, indices: Any, like: Tensor) -> Any:
    if indices is None or isinstance(indices, Tensor):
        return indices
    return torch.tensor(integers(op, name, indices), dtype=torch.int64, device=like.device)


# torch.compile turns a number that changes between calls into a symbol. It compiles again for each value of a
# float symbol, unless only arithmetic with tensors uses it. So each float then travels in a tensor.
def has_floats(table: str) -> bool:
    return "float" in _SLOTS[table].values()


def has_symbols(slots: dict[str, Any]) -> bool:
    from torch.fx.experimental import symbolic_shapes  # it imports SymPy, which a gradient does not need

    is_constant = getattr(symbolic_shapes, "has_static_value", None)  # older versions of PyTorch lack it
    numbers = [one for one in slots.values() if isinstance(one, int | float | torch.SymInt | torch.SymFloat)]
    return is_constant is not None and not all(is_constant(number) for number in numbers)


def box_floats(table: str, slots: dict[str, Any]) -> dict[str, Any]:
    # The host reads these, and the compiler might move a tensor with no axes to the GPU.
    one = torch.ones(1, dtype=torch.float64, device="cpu")
    return {name: one * value if _SLOTS[table][name] == "float" else value for name, value in slots.items()}


def unbox_floats(table: str, values: Sequence[Any]) -> list[Any]:
    kinds = zip(_SLOTS[table].values(), values, strict=False)
    return [value.item() if kind == "float" and isinstance(value, Tensor) else value for kind, value in kinds]
