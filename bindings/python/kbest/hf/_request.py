"""One call's inputs, in the form that our decoder takes."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel

from kbest.hf import _private

_KNOWN_INPUTS = {
    _private.CACHE,
    "attention_mask",
    "decoder_attention_mask",
    "encoder_outputs",
    "logits_to_keep",
    "position_ids",
    "use_cache",
}
_OUTPUT_FLAGS = ("output_attentions", "output_hidden_states")
_OWN_CACHE_SETTINGS = ("cache_implementation", "prefill_chunk_size")


class NoFastPathError(Exception):
    """Its text says why a call must take a slower path."""


@dataclass(frozen=True)
class Request:
    """Each tensor has one row for each sentence. A sample that is returned counts as a sentence."""

    beams: int
    steps: int  # at most
    prompts: torch.Tensor
    prompt_mask: torch.Tensor | None
    positions: torch.Tensor | None  # of the prompts' tokens, for a model that is told them
    encoded: torch.Tensor | None
    source_mask: torch.Tensor | None

    @property
    def sentences(self) -> int:
        return len(self.prompts)


def read_request(
    model: PreTrainedModel, input_ids: torch.Tensor, config: GenerationConfig, inputs: dict[str, Any]
) -> Request:
    """`generate` has repeated each input for each beam."""
    _check_settings(model, input_ids, config, inputs)
    beams = config.num_beams

    def once(tensor: torch.Tensor | None) -> torch.Tensor | None:
        if tensor is not None and (len(tensor) != len(input_ids) or tensor.device != model.device):
            raise NoFastPathError("an input lacks a row for each sentence, or is on another device")
        return None if tensor is None else tensor[::beams]

    prompts, steps = input_ids[::beams], config.max_length - input_ids.shape[1]
    if not model.config.is_encoder_decoder:
        mask, positions = once(inputs.get("attention_mask")), once(inputs.get("position_ids"))
        if positions is None or any(
            one is not None and one.shape != prompts.shape for one in (mask, positions)
        ):
            raise NoFastPathError("the mask or the positions do not match the prompts")
        if mask is not None and not mask[:, -1].all():
            raise NoFastPathError("the prompts are padded on the right")
        return Request(beams, steps, prompts, mask, positions, None, None)
    if (mask := inputs.get("decoder_attention_mask")) is not None and not mask.all():
        raise NoFastPathError("the decoder's prompts are padded")
    # Whisper's mask is for its audio, and its decoder attends to all that the encoder gives.
    source_mask = None if model.config.model_type == "whisper" else once(inputs.get("attention_mask"))
    if source_mask is not None and not (source_mask.dim() == 2 and source_mask.any(1).all()):
        raise NoFastPathError("the mask leaves a source empty, or has more than two axes")
    return Request(beams, steps, prompts, None, None, once(inputs["encoder_outputs"][0]), source_mask)


def _check_settings(
    model: PreTrainedModel, input_ids: torch.Tensor, config: GenerationConfig, inputs: dict[str, Any]
) -> None:
    for name, value in inputs.items():
        if name not in _KNOWN_INPUTS and value is not None and not (value is False and name in _OUTPUT_FLAGS):
            raise NoFastPathError(f"the model is given {name}")
    for name in _OWN_CACHE_SETTINGS:
        if getattr(config, name, None) is not None:
            raise NoFastPathError(f"{name} is set")
    if any(getattr(one, name, False) for one in (config, model.config) for name in _OUTPUT_FLAGS):
        raise NoFastPathError("output_attentions or output_hidden_states is set")
    if (part := _private.replaced_step(model)) is not None:
        raise NoFastPathError(f"the model's {part} was replaced")
    if not config.use_cache or _private.is_callers_cache(inputs.get(_private.CACHE)):
        raise NoFastPathError("use_cache is off, or the cache is the caller's")
    if input_ids.numel() == 0 or input_ids.device != model.device:
        raise NoFastPathError("input_ids is empty, or on another device")
    if torch.is_autocast_enabled(input_ids.device.type):
        raise NoFastPathError("autocast is on")
    limits = ("max_position_embeddings", "max_target_positions", "sliding_window", "attention_chunk_size")
    for name in limits:
        if config.max_length - 1 > (getattr(model.config, name, None) or config.max_length):
            raise NoFastPathError(f"max_length exceeds the model's {name}")
