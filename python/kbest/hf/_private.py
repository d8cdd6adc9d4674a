"""What kbest.hf needs of Transformers and PyTorch beyond their public APIs, or that differs by version."""

import copy
import inspect
import itertools
import operator
import weakref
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
            own[name] = {key: _on_original(hook, module) for key, hook in own[name].items()}
        if isinstance(config := own.get("config"), PretrainedConfig):
            own["config"] = configs.setdefault(id(config), copy.copy(config))
            own["config"]._attn_implementation = attention
        return twin

    return twin_of(model)


def _on_original(hook: Callable[..., Any], module: torch.nn.Module) -> Callable[..., Any]:
    original = weakref.ref(module)
    return lambda _twin, *arguments: hook(original(), *arguments)


class Snapshot:
    """Tells of any change to a model that a twin or a graph would miss. They see weights written in place."""

    def __init__(self, model: PreTrainedModel) -> None:
        # The modules' attributes, and their tables of weights, children and hooks.
        own = [vars(model.config), *map(vars, model.modules())]
        self._tables: list[Any] = own + [
            value for table in own for value in table.values() if isinstance(value, dict)
        ]
        self._tables += [getattr(torch.nn.modules.module, f"_global{name}") for name in _HOOKS]
        self._values = self._read_values()
        self._tensors = [value for value in self._values if isinstance(value, torch.Tensor)]
        self._places = self._read_places()

    def is_current(self) -> bool:
        values = self._read_values()
        is_same = len(values) == len(self._values) and all(map(operator.is_, values, self._values))
        return is_same and self._read_places() == self._places

    def _read_values(self) -> list[object]:
        return list(itertools.chain.from_iterable(map(dict.values, self._tables)))

    def _read_places(self) -> list[object]:
        return [(tensor.data_ptr(), tensor.dtype, tensor.stride()) for tensor in self._tensors]
