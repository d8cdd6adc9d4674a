"""One call's inputs, in the form that kbest's decoder takes."""

import math
import traceback
from collections.abc import Container
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel

import kbest
from kbest.hf import _private

_KNOWN_INPUTS = {
    _private.CACHE,
    "attention_mask",
    "decoder_attention_mask",
    "encoder_outputs",
    "labels",  # Seq2SeqTrainer passes them, and `generate` ignores them
    "logits_to_keep",
    "position_ids",
    "use_cache",
}
OUTPUT_FLAGS = ("output_attentions", "output_hidden_states")
_OWN_CACHE_SETTINGS = ("cache_implementation", "prefill_chunk_size")


class NoFastPathError(Exception):
    """Its text says why a call must take a slower path."""


def package_of(code: object) -> str:
    """Of a function or a frame. It goes by where the code stands, since a wrapper takes over `__module__`."""
    names = code.f_globals if isinstance(code, FrameType) else getattr(code, "__globals__", {})
    return str(names.get("__name__", "")).partition(".")[0]


def is_raised_by(error: BaseException, packages: Container[str]) -> bool:
    """Any other error is the caller's, such as the timeout that a signal's handler raises."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return package_of(frame) in packages


@dataclass(frozen=True)
class Request:
    """Each list has an entry for each sentence. A sample that is returned counts as a sentence."""

    beams: int
    steps: int  # at most
    prompts: list[list[int]]
    paddings: list[int]  # on the left of the prompts
    encoded: torch.Tensor | None = None
    source_starts: list[int] | None = None
    source_lengths: list[int] | None = None

    @property
    def positions(self) -> int:
        """The most that the decoder can come to need."""
        return len(self.prompts[0]) - min(self.paddings) + self.steps - 1

    def as_inputs(self, keeps_padding: bool = False) -> dict[str, Any]:
        """The decoder never reads the padding, but some rules must see it."""
        inputs = {
            "max_length": self.steps,
            "encoded": self.encoded,
            "source_starts": self.source_starts,
            "source_lengths": self.source_lengths,
        }
        if keeps_padding or not any(self.paddings):
            return inputs | {"prompts": self.prompts, "paddings": self.paddings}
        return inputs | {"prompts": [one[pad:] for one, pad in zip(self.prompts, self.paddings, strict=True)]}


def check_device(device: torch.device) -> None:
    if device.type != "cpu" and not (device.type == "cuda" and kbest.gpu_count() > 0):
        raise NoFastPathError(f"kbest cannot use {device}")


def most_steps(input_ids: torch.Tensor, config: GenerationConfig) -> int:
    """`generate` goes on until it has reached max_length, which need not be whole."""
    if math.isinf(config.max_length):
        raise NoFastPathError("max_length is infinite")
    return int(math.ceil(config.max_length) - input_ids.shape[1])


def read_request(
    model: PreTrainedModel, input_ids: torch.Tensor, config: GenerationConfig, inputs: dict[str, Any]
) -> Request:
    """`generate` has repeated each input for each beam."""
    _check_settings(model, input_ids, config, inputs)
    beams, steps = int(config.num_beams), most_steps(input_ids, config)

    def once(tensor: torch.Tensor | None) -> torch.Tensor | None:
        if tensor is not None and (len(tensor) != len(input_ids) or tensor.device != input_ids.device):
            raise NoFastPathError("an input lacks a row for each sentence, or is on another device")
        return None if tensor is None else tensor[::beams]

    prompts = input_ids[::beams]
    if not model.config.is_encoder_decoder:
        paddings = _paddings(prompts, once(inputs.get("attention_mask")), once(inputs.get("position_ids")))
        return Request(beams, steps, prompts.tolist(), paddings)
    if (mask := inputs.get("decoder_attention_mask")) is not None and not mask.all():
        raise NoFastPathError("the decoder's prompts are padded")
    encoded = once(inputs["encoder_outputs"][0])
    if encoded is None or encoded.dim() != 3 or encoded.dtype != model.dtype:
        raise NoFastPathError("the encoder's output is not [sentences, length, width] in the model's type")
    # Whisper's mask is for its audio, and its decoder attends to all that the encoder gives.
    source_mask = None if model.config.model_type == "whisper" else once(inputs.get("attention_mask"))
    starts, lengths = _runs(source_mask, *encoded.shape[:2])
    return Request(beams, steps, prompts.tolist(), [0] * len(prompts), encoded, starts, lengths)


def _runs(mask: torch.Tensor | None, rows: int, width: int) -> tuple[list[int], list[int]]:
    """Where each row's tokens begin, and how many there are."""
    if mask is None:
        return [0] * rows, [width] * rows
    if mask.shape != (rows, width):
        raise NoFastPathError("the mask does not match its input")
    # A few small steps take NumPy less time than PyTorch.
    is_token = mask.bool().numpy(force=True)
    starts, lengths = is_token.argmax(1), is_token.sum(1)
    if (starts + lengths + is_token[:, ::-1].argmax(1) != width).any():
        raise NoFastPathError("the mask leaves an input empty, or has a gap within one")
    return starts.tolist(), lengths.tolist()


def _paddings(prompts: torch.Tensor, mask: torch.Tensor | None, positions: torch.Tensor | None) -> list[int]:
    rows, width = prompts.shape
    paddings, lengths = _runs(mask, rows, width)
    if any(padding + length != width for padding, length in zip(paddings, lengths, strict=True)):
        raise NoFastPathError("the prompts are padded on the right")
    if positions is None or positions.shape != prompts.shape:
        raise NoFastPathError("the positions do not match the prompts")
    usual = list(range(width))
    if any(own[pad:] != usual[: width - pad] for own, pad in zip(positions.tolist(), paddings, strict=True)):
        raise NoFastPathError("position_ids do not count each prompt's tokens from 0")
    return paddings


def _check_settings(
    model: PreTrainedModel, input_ids: torch.Tensor, config: GenerationConfig, inputs: dict[str, Any]
) -> None:
    for name, value in inputs.items():
        if name not in _KNOWN_INPUTS and value is not None and not (value is False and name in OUTPUT_FLAGS):
            raise NoFastPathError(f"the model is given {name}")
    if isinstance(inputs.get("logits_to_keep"), torch.Tensor):
        raise NoFastPathError("logits_to_keep names positions")
    for name in _OWN_CACHE_SETTINGS:
        if getattr(config, name, None) is not None:
            raise NoFastPathError(f"{name} is set")
    if any(getattr(one, name, False) for one in (config, model.config) for name in OUTPUT_FLAGS):
        raise NoFastPathError("output_attentions or output_hidden_states is set")
    if not config.use_cache or inputs.get(_private.CACHE) is None or _private.has_callers_cache(inputs):
        raise NoFastPathError("use_cache is off, or the cache is the caller's or the model's own")
    if input_ids.dim() != 2 or input_ids.numel() == 0 or input_ids.device != model.device:
        raise NoFastPathError("input_ids is empty, or on another device")
    check_device(input_ids.device)
    if torch.is_autocast_enabled(input_ids.device.type):
        raise NoFastPathError("autocast is on")
