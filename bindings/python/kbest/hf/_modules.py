"""Whether a model's modules do just what its configuration says, which is all that kbest's decoder follows.

This is a list of what we understand: the modules must equal those of a model that is built anew.
"""

import copy
import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import Module
from transformers import PreTrainedModel

from kbest.hf import _private
from kbest.hf._request import NoFastPathError

_ATTENTIONS = ("sdpa", "eager", "flash_attention_2", "flash_attention_3")
# The last wraps Transformers' attention. A kernel that it has put in shows as a replaced forward.
_OWN_PACKAGES = ("torch", "transformers", "kernels")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
# Their hooks record outputs if asked to, and make embeddings require a gradient.
_IDLE_HOOK_MODULES = ("transformers.utils.output_capturing", "transformers.modeling_utils")
# What `generate` calls at each step. PEFT replaces the second for a tuned prompt.
_STEP_METHODS = ("forward", "prepare_inputs_for_generation", "_update_model_kwargs_for_generation")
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
        if name in vars(model) or not _is_own(getattr(type(model), name)):
            raise NoFastPathError(f"the model's {name} was replaced")
    for name, module in decoder_modules(model):
        what = name or "the model"
        if module.training:
            raise NoFastPathError(f"{what} is in training mode")
        hooks = (hook for kind in _HOOKS for hook in getattr(module, kind).values())
        if any(getattr(hook, "__module__", None) not in _IDLE_HOOK_MODULES for hook in hooks):
            raise NoFastPathError(f"{what} has a hook")
        if not _is_own(type(module).forward):
            raise NoFastPathError(f"{what} is a {type(module).__name__}")
        if module is model:
            continue
        for key, value in vars(module).items():
            if callable(value) and callable(getattr(type(module), key, None)):
                raise NoFastPathError(f"the {key} of {what} was replaced")


def check_structure(model: PreTrainedModel) -> None:
    """That the modules and their settings are those that the configuration gives."""
    kind = next(kind for kind in type(model).__mro__ if kind.__module__.startswith("transformers."))
    try:
        with torch.device("meta"):
            fresh = kind(_private.with_plain_attention(model.config))
    except Exception as error:
        raise NoFastPathError(f"the model's configuration no longer gives a model: {error}") from None
    twins = dict(decoder_modules(fresh))
    # Parents come first, so a module that has no twin is never reached.
    for name, module in decoder_modules(model):
        twin = twins[name]
        if module is not model and type(module) is not type(twin):
            raise NoFastPathError(f"{name} is a {type(module).__name__}")
        if _members(module, model) != _members(twin, fresh):
            raise NoFastPathError(f"the members of {name or 'the model'} do not match the configuration")
        for key, value in vars(twin).items():
            if _matters(twin, key, value) and _comparable(vars(module).get(key)) != _comparable(value):
                raise NoFastPathError(f"the {key} of {name or 'the model'} does not match the configuration")


def _is_own(function: object) -> bool:
    """By where its code stands, since a wrapper takes over its `__module__`."""
    return getattr(function, "__globals__", {}).get("__name__", "").partition(".")[0] in _OWN_PACKAGES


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

    It keeps neither the model nor its weights alive.
    """

    def __init__(self, model: PreTrainedModel) -> None:
        modules = [module for _, module in decoder_modules(model)]
        self._children = modules[1:]
        self._kinds = list({type(module) for module in modules})
        self._tables = [module.__dict__ for module in self._children] + _global_hooks()
        self._tables += [getattr(module, name) for module in modules for name in ("_modules", *_HOOKS)]
        self._values = self._read(model)
        self._config = copy.deepcopy(vars(model.config))

    def is_current(self, model: PreTrainedModel) -> bool:
        values = self._read(model)
        is_same = len(values) == len(self._values) and all(map(operator.is_, values, self._values))
        return is_same and vars(model.config) == self._config

    def _read(self, model: PreTrainedModel) -> list[object]:
        # The model's own attributes may hold a wrapped `generate`, which refers to the model.
        own = vars(model)
        return [
            type(model),
            *(name in own for name in _STEP_METHODS),
            *(value for value in own.values() if isinstance(value, int | float)),
            *map(type, self._children),
            *(kind.forward for kind in self._kinds),
            *itertools.chain.from_iterable(map(dict.values, self._tables)),
        ]
