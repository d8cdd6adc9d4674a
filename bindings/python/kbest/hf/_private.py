"""What kbest.hf needs of Transformers and PyTorch beyond their public APIs, or that differs by version."""

import copy
import inspect
import itertools
import operator
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from transformers import GenerationConfig, GenerationMixin, PretrainedConfig, PreTrainedModel

# The name of a model's argument and output for its keys and values.
CACHE = (
    "cache"
    if "cache" in inspect.signature(GenerationMixin.prepare_inputs_for_generation).parameters
    else "past_key_values"
)

_HOOKS = ("_forward_pre_hooks", "_forward_hooks")


def run_own_loop(
    model: PreTrainedModel, config: GenerationConfig, *arguments: object, **inputs: object
) -> Any:
    """What `generate` runs when it has no custom_generate."""
    loop = type(model)._beam_search if config.num_beams > 1 else type(model)._sample
    return loop(model, *arguments, generation_config=config, **inputs)


def withheld_arguments() -> dict[str, Any]:
    """Those of the `generate` that called us, which it does not pass on to a custom_generate."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not inspect.unwrap(GenerationMixin.generate).__code__:
        frame = frame.f_back
    given = frame.f_locals if frame is not None else {}
    names = ("assistant_model", "streamer", "synced_gpus")
    return {name: given[name] for name in names if given.get(name) not in (None, False)}


def pad_token(config: GenerationConfig) -> int | None:
    """After `generate` has chosen one for a model that has none."""
    return None if config._pad_token_tensor is None else int(config._pad_token_tensor)


def replaced_step(model: PreTrainedModel) -> str | None:
    """A part of Transformers' loop that someone else has written, as PEFT does for a tuned prompt."""
    for name in ("prepare_inputs_for_generation", "_update_model_kwargs_for_generation"):
        function = getattr(type(model), name)
        is_own = getattr(getattr(model, name), "__func__", None) is function
        if not is_own or not function.__module__.startswith("transformers."):
            return name
    return None


def is_callers_cache(cache: object) -> bool:
    return bool(getattr(cache, "_is_user_defined", False))


def attention_of(model: PreTrainedModel) -> str:
    return str(model.config._attn_implementation)


def has_hooks(module: torch.nn.Module) -> bool:
    """Leaving out those with which Transformers records outputs, which do nothing unless asked."""
    own = (hook for name in _HOOKS for hook in getattr(module, name).values())
    is_hooked = any(not str(getattr(hook, "__module__", "")).startswith("transformers.") for hook in own)
    return is_hooked or any(getattr(torch.nn.modules.module, f"_global{name}") for name in _HOOKS)


def make_twin(model: PreTrainedModel, attention: str) -> PreTrainedModel:
    """A model on the same weights and with another attention, whose modules we may change.

    It does not keep the model alive.
    """
    configs: dict[int, PretrainedConfig] = {}

    def twin_of(module: torch.nn.Module) -> torch.nn.Module:
        twin = copy.copy(module)
        own = vars(twin)
        own["_modules"] = {
            name: child if child is None else twin_of(child) for name, child in module._modules.items()
        }
        own["_compiled_call_impl"] = None
        for name in _HOOKS:
            own[name] = OrderedDict((key, _on_original(hook, module)) for key, hook in own[name].items())
        if isinstance(config := own.get("config"), PretrainedConfig):
            own["config"] = configs.setdefault(id(config), copy.copy(config))
            own["config"]._attn_implementation = attention
        return twin

    twin = twin_of(model)
    for name in vars(model).keys() - _own_data(model).keys():
        del vars(twin)[name]
    return twin


def _own_data(model: PreTrainedModel) -> dict[str, Any]:
    """Its attributes but for functions, such as a wrapped `generate`, which would keep it alive."""
    return {name: value for name, value in vars(model).items() if not callable(value)}


def _on_original(hook: Callable[..., Any], module: torch.nn.Module) -> Callable[..., Any]:
    original = weakref.ref(module)

    def run(twin: torch.nn.Module, *arguments: object) -> object:
        result = hook(original(), *arguments)
        # Pruning, for one, computes a module's weight in a hook.
        vars(twin).update(item for item in vars(original()).items() if isinstance(item[1], torch.Tensor))
        return result

    return run


class Snapshot:
    """Tells of any change to a model that a twin or a graph would miss. They see weights written in place."""

    def __init__(self, model: PreTrainedModel) -> None:
        # The modules' attributes, and their tables of weights, children and hooks.
        own = [vars(model.config), *(vars(module) for module in model.modules() if module is not model)]
        holders = [_own_data(model), *own]
        self._tables: list[Any] = own + [
            value for one in holders for value in one.values() if isinstance(value, dict)
        ]
        self._tables += [getattr(torch.nn.modules.module, f"_global{name}") for name in _HOOKS]
        self._values = self._read_values(model)
        self._tensors = [value for value in self._values if isinstance(value, torch.Tensor)]
        self._places = self._read_places()

    def is_current(self, model: PreTrainedModel) -> bool:
        values = self._read_values(model)
        is_same = len(values) == len(self._values) and all(map(operator.is_, values, self._values))
        return is_same and self._read_places() == self._places

    def _read_values(self, model: PreTrainedModel) -> list[object]:
        tables = itertools.chain.from_iterable(map(dict.values, self._tables))
        return ["forward" in vars(model), *_own_data(model).values(), *tables]

    def _read_places(self) -> list[object]:
        return [(tensor.data_ptr(), tensor.dtype, tensor.stride()) for tensor in self._tensors]
