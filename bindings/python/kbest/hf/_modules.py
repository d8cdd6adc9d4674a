"""Whether a model's modules do just what its configuration says, which is all that kbest's decoder follows.

This is a list of what we understand: the modules must equal those of a model that is built anew.
"""

import functools
import inspect
import itertools
import operator
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.nn import Module
from transformers import PreTrainedModel

from kbest.hf import _private
from kbest.hf._request import NoFastPathError, is_raised_by, package_of

_ATTENTIONS = ("sdpa", "eager", "flash_attention_2", "flash_attention_3")
# The last wraps Transformers' attention. A kernel that it has put in shows as a replaced forward.
_OWN_PACKAGES = ("torch", "transformers", "kernels")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
# Their hooks record outputs if asked to, and make embeddings require a gradient.
_IDLE_HOOK_MODULES = ("transformers.utils.output_capturing", "transformers.modeling_utils")
# What the files of those packages import their helpers from.
_HELPER_PACKAGES = frozenset(
    (*_OWN_PACKAGES, *sys.stdlib_module_names, "huggingface_hub", "typing_extensions")
)
_CALLS = ("forward", "__call__", "_call_impl")
# What `generate` calls at each step. PEFT replaces the first for a tuned prompt.
_STEP_METHODS = (
    "prepare_inputs_for_generation",
    "_prefill",
    "_update_model_kwargs_for_generation",
    "_reorder_cache",
    *_CALLS,
)
# These are for training, or repeat a tensor's shape and go stale when the vocabulary is resized.
_IDLE_ATTRIBUTES = frozenset(
    ("gradient_checkpointing", "layerdrop", "num_embeddings", "out_features", "p", "training", "vocab_size")
)
_PLAIN = (bool, int, float, str, tuple, type(None))


def decoder_modules(model: PreTrainedModel) -> Iterator[tuple[str, Module]]:
    """All but the encoder's, since `generate` has run that itself."""
    encoder = model.get_encoder() if model.config.is_encoder_decoder else None

    def walk(name: str, module: Module) -> Iterator[tuple[str, Module]]:
        yield name, module
        for own, child in module._modules.items():
            if child is not None and child is not encoder:
                yield from walk(f"{name}.{own}" if name else own, child)

    return walk("", model)


def check_code(model: PreTrainedModel) -> None:
    """That no code would run but that of PyTorch and Transformers. This is the quick part."""
    if _private.attention_of(model.config) not in _ATTENTIONS:
        raise NoFastPathError(f"the model's attention is {_private.attention_of(model.config)}")
    if any(_global_hooks()):
        raise NoFastPathError("all modules have a hook")
    for name in _STEP_METHODS:
        method = getattr(type(model), name, None)
        if name in vars(model) or (method is not None and not _is_own(method)):
            raise NoFastPathError(f"the model's {name} was replaced")
    for name, module in decoder_modules(model):
        what = name or "the model"
        # These two do the same in training, and resize_token_embeddings leaves them in that mode.
        if module.training and not isinstance(module, torch.nn.Linear | torch.nn.Embedding):
            raise NoFastPathError(f"{what} is in training mode")
        hooks = (hook for kind in _HOOKS for hook in getattr(module, kind).values())
        if any(getattr(hook, "__module__", None) not in _IDLE_HOOK_MODULES for hook in hooks):
            raise NoFastPathError(f"{what} has a hook")
        if not all(_is_own(getattr(type(module), call)) for call in _CALLS):
            raise NoFastPathError(f"{what} is a {type(module).__name__}")
        if hidden := vars(module).keys() & {*module._parameters, *module._buffers, *module._modules}:
            raise NoFastPathError(f"the {min(hidden)} of {what} was replaced")
        if module is model:
            continue
        for key, value in vars(module).items():
            if callable(value) and callable(getattr(type(module), key, None)):
                raise NoFastPathError(f"the {key} of {what} was replaced")
    _check_helpers(model)


def _check_helpers(model: PreTrainedModel) -> None:
    """That nobody has replaced a function that the modules' own forward calls."""
    if (attend := _private.attention_function(model.config)) is not None and not _is_own(attend):
        raise NoFastPathError(f"the attention {_private.attention_of(model.config)} was replaced")
    for owner, names in _namespaces([module for _, module in decoder_modules(model)]).items():
        for name, value in names.items():
            function = getattr(value, "func", None) if isinstance(value, functools.partial) else value
            code = getattr(function, "__func__", function)
            is_foreign = inspect.isfunction(code) and package_of(code) not in _HELPER_PACKAGES
            if is_foreign and name not in ("__init__", "generate"):
                raise NoFastPathError(f"the {name} of {owner} was replaced")


def _namespaces(modules: list[Module]) -> dict[str, Mapping[str, Any]]:
    """Those of the family's classes, of the files that hold them, and of PyTorch's functions."""
    found: dict[str, Mapping[str, Any]] = {"torch.nn.functional": vars(torch.nn.functional)}
    for kind in {base for own in set(map(type, modules)) for base in own.__mro__}:
        if kind.__module__.startswith("transformers.models."):
            found |= {kind.__name__: vars(kind), kind.__module__: vars(sys.modules[kind.__module__])}
    return found


def check_structure(model: PreTrainedModel) -> None:
    """That the modules and their settings are those that the configuration gives."""
    kind = next(kind for kind in type(model).__mro__ if kind.__module__.startswith("transformers."))
    try:
        with torch.device("meta"):
            fresh = kind(_private.with_plain_attention(model.config))
    except Exception as error:
        if not is_raised_by(error, _HELPER_PACKAGES):
            raise
        raise NoFastPathError(f"the model's configuration no longer gives a model: {error}") from None
    fresh_modules = dict(decoder_modules(fresh))
    # Parents come first, so a module that the fresh model lacks is never reached.
    for name, module in decoder_modules(model):
        expected = fresh_modules[name]
        if module is not model and type(module) is not type(expected):
            raise NoFastPathError(f"{name} is a {type(module).__name__}")
        if _members(module, model) != _members(expected, fresh):
            raise NoFastPathError(f"the members of {name or 'the model'} do not match the configuration")
        for key, value in vars(expected).items():
            if _matters(expected, key, value) and _comparable(vars(module).get(key)) != _comparable(value):
                raise NoFastPathError(f"the {key} of {name or 'the model'} does not match the configuration")


def _is_own(function: object) -> bool:
    return package_of(function) in _OWN_PACKAGES


def _global_hooks() -> list[dict[Any, Any]]:
    return [getattr(torch.nn.modules.module, f"_global{kind}") for kind in _HOOKS]


def _members(module: Module, model: PreTrainedModel) -> tuple[object, ...]:
    children = [name for name, child in module._modules.items() if child is not None]
    # The order counts only in a list of layers, and there it is the order in which they run.
    order = children if isinstance(module, torch.nn.ModuleList) else set(children)
    return order, {*module._parameters, *module._buffers}, vars(module).get("config") is model.config


def _matters(module: Module, key: str, value: object) -> bool:
    if key.startswith("_") or key in _IDLE_ATTRIBUTES or "dropout" in key:
        return False
    # Users often set a pad token after loading. Elsewhere than in positions it only stops a gradient.
    if key == "padding_idx":
        return "Positional" in type(module).__name__
    if isinstance(module, PreTrainedModel):  # which also has notes on how it was loaded
        return isinstance(value, int | float)
    return isinstance(value, _PLAIN) or callable(value)


def _comparable(value: object) -> object:
    """An activation may be a partial function or a module's own method, which are made anew for each."""
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    return id(value) if isinstance(value, torch.Tensor) else getattr(value, "__func__", value)


class Snapshot:
    """Tells whether the two checks above still hold, in a fraction of their time.

    It knows objects by their ids, since any of them may refer to the model, which it must not keep alive.
    """

    def __init__(self, model: PreTrainedModel) -> None:
        modules = [module for _, module in decoder_modules(model)]
        self._modules = list(map(weakref.ref, modules))
        self._namespaces = _namespaces(modules)
        values = self._read(model)
        self._ids = list(map(id, values))
        self._config = repr(vars(model.config))
        # A new object can take the id of one that has gone. So plain values are kept, and others are watched.
        self._kept = list(filter(_is_plain, values))
        self._watched = weakref.WeakValueDictionary(
            {id(value): value for value in values if type(value).__weakrefoffset__}
        )
        self._watched_count = len(self._watched)

    def is_current(self, model: PreTrainedModel) -> bool:
        return (
            len(self._watched) == self._watched_count
            and list(map(id, self._read(model))) == self._ids
            and repr(vars(model.config)) == self._config
        )

    def _read(self, model: PreTrainedModel) -> list[object]:
        modules = [module for module in map(operator.call, self._modules) if module is not None]
        kinds = list(map(type, modules))
        tables = [module.__dict__ for module in modules]
        members = [table[name] for table in tables for name in ("_modules", *_HOOKS)]
        # The model's own attributes change often, as when its `generate` is wrapped, and few of them count.
        own, *others = tables
        return [
            *kinds,
            *(name in own or getattr(type(model), name, None) for name in _STEP_METHODS),
            *(value for value in own.values() if isinstance(value, int | float)),
            *(getattr(kind, name) for kind in dict.fromkeys(kinds) for name in _CALLS),
            _private.attention_function(model.config),
            *itertools.chain.from_iterable(map(dict.values, (*others, *members, *_global_hooks()))),
            *itertools.chain.from_iterable(names.values() for names in self._namespaces.values()),
        ]


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)
