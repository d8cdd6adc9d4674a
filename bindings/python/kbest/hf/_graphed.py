"""For what we cannot fuse: Transformers' own loop, with our graph in the place of the model's layers."""

import copy
import functools
from typing import Any

import torch
from transformers import Cache, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from kbest.hf import _private
from kbest.hf._decoder import Decoder
from kbest.hf._engine import Engine
from kbest.hf._request import Request


class _DecoderCache(Cache):  # type: ignore[misc]
    """All that the loop does with a cache is to reorder it."""

    def __init__(self, decoder: Decoder, rows: torch.Tensor) -> None:
        super().__init__(layers=[])
        self._decoder, self._rows = decoder, rows

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        self._rows[: len(beam_idx)] = beam_idx
        self._decoder.reorder(self._rows)


@torch.inference_mode()  # type: ignore[untyped-decorator]
def graphed_model(engine: Engine, model: PreTrainedModel, request: Request) -> PreTrainedModel:
    """A stand-in for `model` in one run of that loop, which reads only each row's last token."""
    decoder = Decoder(engine, model, request)
    rows = decoder.sentences * request.beams
    tokens = engine.buffer("tokens", (rows,), torch.int64).zero_()
    logits = engine.buffer("logits", (rows, engine.twin.vocabulary_size), engine.twin.dtype)
    cache = _DecoderCache(decoder, torch.arange(rows, device=tokens.device))

    def step() -> None:
        logits.copy_(decoder.step(tokens))

    @functools.wraps(type(model).forward)
    def forward(**inputs: Any) -> CausalLMOutputWithPast:
        given = inputs["input_ids" if request.encoded is None else "decoder_input_ids"]
        with torch.inference_mode():
            tokens[: len(given)] = given[:, -1]
            decoder.prepare()
            engine.run((None, decoder.shape), step)
        return CausalLMOutputWithPast(logits=logits[: len(given), None], **{_private.CACHE: cache})

    stand_in = copy.copy(model)
    stand_in.forward = forward
    return stand_in
