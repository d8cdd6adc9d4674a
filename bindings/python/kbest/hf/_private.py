"""What kbest.hf needs of Transformers beyond its public API, or that differs by version."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import torch
from transformers import GenerationConfig, GenerationMixin, PretrainedConfig, PreTrainedModel, modeling_utils
from transformers.generation import utils

# The name of a model's argument and output for its keys and values.
CACHE = (
    "cache"
    if "cache" in inspect.signature(GenerationMixin.prepare_inputs_for_generation).parameters
    else "past_key_values"
)

_GENERATE = inspect.unwrap(GenerationMixin.generate).__code__


def withheld_arguments(model: PreTrainedModel) -> dict[str, Any]:
    """What the `generate` that called us passes to its own loops, but not to a custom_generate."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _GENERATE:
        frame = frame.f_back
    if frame is None or frame.f_back is None:
        return {}
    given = [frame.f_locals[name] for name in ("synced_gpus", "assistant_model", "streamer")]
    # `generate` has dropped the tokenisers, but the decorator around it still has them.
    keywords = dict(frame.f_back.f_locals.get("kwargs", {}))
    found = model._extract_generation_mode_kwargs(None, keywords, *given)
    return {name: value for name, value in found.items() if value is not False}


def own_loop(model: PreTrainedModel, mode: Any) -> Callable[..., Any] | None:
    """What `generate` runs when it has no custom_generate. None for a loop that it would download."""
    return getattr(type(model), utils.GENERATION_MODES_MAPPING[mode], None)


def check_mode(model: PreTrainedModel, mode: Any, config: GenerationConfig, withheld: dict[str, Any]) -> None:
    """Raises what `generate` would have, had it looked at the withheld arguments."""
    model._validate_generation_mode(mode, config, withheld)


def run_greedy_loop(model: Any, config: GenerationConfig, *arguments: object, **inputs: object) -> None:
    """It calls the model as the loop for beams does, which is never through torch.compile."""
    config = copy.copy(config)
    config.do_sample, config.return_dict_in_generate, config.disable_compile = False, False, True
    GenerationMixin._sample(model, *arguments, generation_config=config, **inputs)


def has_own_loops(model: PreTrainedModel) -> bool:
    return any(
        getattr(type(model), name) is not getattr(GenerationMixin, name)
        for name in ("_sample", "_beam_search")
    )


def cache_name(inputs: dict[str, Any]) -> str | None:
    return next((name for name in utils.ALL_CACHE_NAMES if inputs.get(name) is not None), None)


def reorder_cache(model: Any, inputs: dict[str, Any], parent_rows: torch.Tensor) -> None:
    """As Transformers' beam search does it."""
    if (name := cache_name(inputs)) is None:
        return
    if hasattr(model, "_reorder_cache"):
        inputs[name] = model._reorder_cache(inputs[name], parent_rows)
    elif hasattr(inputs[name], "reorder_cache"):
        inputs[name].reorder_cache(parent_rows)
    else:
        raise ValueError(
            f"kbest.hf: beams need a cache that can be reordered, not a {type(inputs[name]).__name__}"
        )


def has_callers_cache(inputs: dict[str, Any]) -> bool:
    name = cache_name(inputs)
    return name is not None and bool(getattr(inputs[name], "_is_user_defined", False))


def pad_token(config: GenerationConfig) -> int | None:
    """After `generate` has chosen one for a model that has none."""
    return None if config._pad_token_tensor is None else int(config._pad_token_tensor)


def attention_of(config: PretrainedConfig) -> str:
    return str(config._attn_implementation)


def attention_function(config: PretrainedConfig) -> object:
    """None for eager attention, which each family has for itself."""
    return modeling_utils.ALL_ATTENTION_FUNCTIONS.get(attention_of(config))


def with_plain_attention(config: PretrainedConfig) -> PretrainedConfig:
    """A copy, for a model that is built without looking for any kernel."""
    config = copy.deepcopy(config)
    config._attn_implementation = "eager"
    return config
