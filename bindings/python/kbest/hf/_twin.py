"""The model as our decoder runs it: its own layers and weights, with our attention and projection.

The user's model is never changed. Its twin takes one token for each beam, and a sentence's beams share the
keys and values of its source.
"""

from functools import partial
from typing import Any

import torch
from torch.nn import functional
from torch.nn.utils import parametrize
from transformers import AttentionInterface, PreTrainedModel

import kbest
from kbest.hf import _private
from kbest.hf._projections import JoinedAttentionInputs, replace_head
from kbest.hf._request import NoFastPathError

# Those whose every layer attends to all earlier tokens, through Transformers' attention interface.
FAMILIES = (
    "bart",
    "blenderbot",
    "gemma",
    "gpt2",
    "llama",
    "m2m_100",
    "marian",
    "mbart",
    "mistral",
    "mt5",
    "pegasus",
    "phi3",
    "qwen2",
    "qwen3",
    "t5",
    "whisper",
)
_FIXED_ROTATIONS = ("default", "linear", "llama3", "yarn")
_ATTENTIONS = ("sdpa", "eager", "flash_attention_2", "flash_attention_3")


def _attend(
    _module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float | None = None,
    position_bias: torch.Tensor | None = None,
    **_unused: object,
) -> tuple[torch.Tensor, None]:
    """Beams or heads that share keys become the positions of one query, so that the keys are read once."""
    rows, heads, _, width = query.shape
    groups, key_heads = key.shape[:2]
    mask = attention_mask
    if position_bias is not None:
        mask = position_bias.contiguous() if mask is None else (mask + position_bias).contiguous()
    attend = partial(
        functional.scaled_dot_product_attention, key=key, value=value, attn_mask=mask, scale=scaling
    )
    if key_heads < heads:
        result = attend(query.view(rows, key_heads, -1, width))
    else:
        result = attend(query.view(groups, -1, heads, width).transpose(1, 2)).transpose(1, 2)
    return result.reshape(rows, 1, heads, -1), None


AttentionInterface.register("kbest", _attend)


def _look_up_positions(
    table: Any, input_ids: torch.Tensor, _embeddings: object, length: torch.Tensor
) -> torch.Tensor:
    """M2M100's own form first asks the host whether its table is long enough."""
    return table.weights[table.create_position_ids_from_input_ids(input_ids, table.padding_idx, length)]


class Twin:
    """Raises NoFastPathError for a model that it cannot stand for."""

    def __init__(self, model: PreTrainedModel) -> None:
        _check(model)
        config = model.config
        self.model = _private.make_twin(model, "kbest")
        self.dtype, self.device = model.dtype, model.device
        self.vocabulary_size = len(model.get_output_embeddings().weight)
        self.why_no_graph = _why_no_graph(model)
        self.pads_source = config.model_type != "whisper"

        # The layers that make each cross-attention's keys and values.
        modules = dict(self.model.named_modules())
        self.source_layers = [
            modules.get(f"{name}.{part}_proj") or modules[f"{name}.{part}"]
            for name in modules
            if name.endswith((".encoder_attn", ".EncDecAttention"))
            for part in "kv"
        ]
        if config.is_encoder_decoder:
            self.layers = len(self.source_layers) // 2
            self.heads = getattr(config, "decoder_attention_heads", None) or config.num_heads
            self.head_width = getattr(config, "d_kv", None) or config.d_model // self.heads
        else:
            self.layers = config.num_hidden_layers
            self.heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
            self.head_width = (
                getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
            )

        numbers = {getattr(module, "layer_idx", None) for module in model.get_decoder().modules()} - {None}
        if numbers != set(range(self.layers)):
            raise NoFastPathError("the model's layers do not match its configuration")

        if self.device.type == "cuda":
            replace_head(self.model, model.get_output_embeddings())
        self.attention_inputs = JoinedAttentionInputs(self.model) if self.why_no_graph is None else None
        if config.model_type == "m2m_100":
            original = model.get_decoder().embed_positions
            self.model.get_decoder().embed_positions.forward = partial(_look_up_positions, original)


def _check(model: PreTrainedModel) -> None:
    config = model.config
    if config.model_type not in FAMILIES:
        raise NoFastPathError(f"kbest has no decoder for {config.model_type} models")
    is_whole = config.is_encoder_decoder or not (
        hasattr(config, "decoder_layers") or getattr(config, "add_cross_attention", False)
    )
    if not is_whole or not type(model).forward.__module__.startswith("transformers."):
        raise NoFastPathError(f"kbest has no decoder for {type(model).__name__}")
    if _private.attention_of(model) not in _ATTENTIONS:
        raise NoFastPathError(f"the model's attention is {_private.attention_of(model)}")
    if (
        rotation := (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    ) not in _FIXED_ROTATIONS:
        raise NoFastPathError(f"the model's rotary embedding is {rotation}")
    if getattr(config, "is_causal", None) is False:
        raise NoFastPathError("is_causal is off")
    if not isinstance(getattr(model.get_output_embeddings(), "weight", None), torch.Tensor):
        raise NoFastPathError("the model's output layer has no plain weight")
    if model.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise NoFastPathError(f"the model is {model.dtype}")
    devices = {parameter.device for parameter in model.parameters()}
    if len(devices) > 1 or model.device.type not in ("cpu", *["cuda"] * (kbest.gpu_count() > 0)):
        raise NoFastPathError(
            f"the model is on {', '.join(sorted(map(str, devices)))}, and not on one device that kbest has"
        )
    for name, module in model.named_modules():
        if module.training or "forward" in vars(module):
            raise NoFastPathError(f"{name or 'the model'} is in training mode, or its forward was replaced")
        if parametrize.is_parametrized(module):
            raise NoFastPathError(f"{name or 'the model'} is parametrized")


def _why_no_graph(model: PreTrainedModel) -> str | None:
    """A graph would run the user's own Python only once."""
    if model.device.type != "cuda":
        return "the model is on the CPU"
    for name, module in model.named_modules():
        if _private.has_hooks(module):
            return f"{name or 'the model'} has a hook"
        if not type(module).forward.__module__.startswith(("torch.", "transformers.")):
            return f"{name} is a {type(module).__name__}"
    return None
