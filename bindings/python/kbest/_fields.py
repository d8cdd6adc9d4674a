"""Signatures, docstrings and the type stub, from the extension module's tables of keyword options."""

import inspect
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from kbest import _native

Function = TypeVar("Function", bound=Callable[..., Any])

_STUB_START = '''"""The extension module, which checks its own arguments. The build writes this file."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Protocol, TypedDict

from kbest._arrays import SupportsDLPack

version: str
max_glossary_bytes: int
with_cuda: bool
fields: dict[str, list[tuple[str, str, object, str]]]

class Glossary(Protocol):
    """A kbest.Glossary, whose own module imports this one."""

    def to_dict(self) -> dict[str, list[str]]: ...
'''


def with_options(table: str) -> Callable[[Function], Function]:
    """Shows help() and inspect a function's `**options` as the keyword parameters that they are."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[:-1]
        lines = [inspect.getdoc(function) or "", "", "Keyword Args:"]
        for name, annotation, default, doc in _native.fields[table]:
            parameters.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
                )
            )
            lines += textwrap.wrap(f"{name}: {doc}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        function.__doc__ = "\n".join(lines)
        del function.__annotations__["options"]  # it names a type that only the stub has
        return function

    return decorate


def write_stub() -> None:
    text = _STUB_START
    for name, value in vars(_native).items():
        if isinstance(value, type):
            text += f"\nclass {name}:\n    def __init__(self, *arguments: object) -> None: ...\n"
        elif callable(value):
            text += f"\ndef {name}(*arguments: object) -> Any: ...\n"
    for table, fields in _native.fields.items():
        text += f"\nclass {table}(TypedDict, total=False):\n"
        text += "".join(f"    {name}: {annotation}\n" for name, annotation, _, _ in fields)
    stub = Path(_native.__file__).with_name("_native.pyi")
    stub.unlink(missing_ok=True)  # it must not be written through a link
    stub.write_text(text, encoding="utf-8")
