"""A batch's keys and values, and one step of the model on them."""

from collections.abc import Hashable
from typing import Any

import torch
from transformers import Cache, DynamicCache, DynamicLayer, EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from kbest.hf import _private
from kbest.hf._engine import Engine
from kbest.hf._request import Request

# Room for the first steps, and the least rounded length. Attention kernels want a multiple of 16.
_FIRST_STEPS = 32


def rounded(size: int) -> int:
    """The least of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on that is no smaller."""
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if power * 3 // 4 >= size else power


class _Layer(DynamicLayer):  # type: ignore[misc]
    """One layer's keys and values, as [2, rows, heads, room, width]. `length` of the positions are in use."""

    def __init__(self, pair: torch.Tensor, length: torch.Tensor | int) -> None:
        super().__init__()
        (self.keys, self.values), self.is_initialized = pair.unbind(), True
        self._pair, self._length = pair, length

    def get_seq_length(self) -> torch.Tensor | int:
        return self._length

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: object, **__: object
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if isinstance(self._length, int):
            self.keys[:, :, -1:], self.values[:, :, -1:] = keys, values
        elif (pair := _as_one(keys, values)) is not None:
            self._pair.index_copy_(3, self._length.view(1), pair)
        else:
            self.keys.index_copy_(2, self._length.view(1), keys)
            self.values.index_copy_(2, self._length.view(1), values)
        return self.keys, self.values


def _as_one(keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor | None:
    """Both stacked with no copy, if they are parts of one product."""
    gap = values.storage_offset() - keys.storage_offset()
    is_shared = keys.untyped_storage().data_ptr() == values.untyped_storage().data_ptr()
    if not is_shared or gap <= 0 or keys.stride() != values.stride():
        return None
    return keys.as_strided((2, *keys.shape), (gap, *keys.stride()))


def _cache_of(pairs: torch.Tensor, length: torch.Tensor | int) -> Cache:
    return Cache(layers=[_Layer(pair, length) for pair in pairs.split(2)])


class Decoder:
    """It starts before each prompt's last token. For graphs, spare sentences and positions round its shapes.

    Attributes:
        sentences: How many it runs now, each with a row for each beam.
        start: The positions that the prompts take up before the first step.
    """

    def __init__(self, engine: Engine, model: PreTrainedModel, request: Request) -> None:
        self._engine, self._twin, self._request = engine, engine.twin, request
        self.sentences = rounded(request.sentences) if engine.is_static else request.sentences
        self.start = self._length = request.prompts.shape[1] - 1
        self._source: torch.Tensor | None = None  # [2 x layers, sentences, heads, source length, width]
        self._source_mask: torch.Tensor | None = None
        self._positions: torch.Tensor | None = None
        self._own: torch.Tensor  # [2 x layers, sentences, beams, heads, room, width]
        self._mask: torch.Tensor

        if self._twin.attention_inputs is not None:
            self._twin.attention_inputs.refresh()
        self._allocate(self._round(self.start + min(request.steps, _FIRST_STEPS)))
        self._device_length = engine.buffer("length", (), torch.int64).fill_(self.start)
        if request.positions is not None:
            self._positions = engine.buffer("positions", (self.sentences, request.beams), torch.int64).zero_()
            self._positions[: request.sentences] = request.positions[:, -1:]
        if request.encoded is not None:
            self._read_source(request.encoded)
        self._read_prompts(model)

    @property
    def shape(self) -> tuple[Hashable, ...]:
        """What a graph of `step` depends on."""
        source = None if self._source is None else self._source.stride()
        return self.sentences, self._request.beams, self._own.stride(), self._own.shape, source

    @property
    def caches(self) -> torch.Tensor:
        """All layers' keys and values, as [rows, 2 x layers, heads, positions, width]."""
        return self._own.flatten(1, 2).transpose(0, 1)

    def prepare(self) -> None:
        """The host's part, before each step."""
        self._length += 1
        if self._length > self._mask.shape[-1]:
            used, mask = self._own.clone(), self._mask.clone()
            self._allocate(self._round(min(2 * mask.shape[-1], self.start + self._request.steps)))
            self._own[..., : mask.shape[-1], :], self._mask[..., : mask.shape[-1]] = used, mask

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        """The logits after each row's token."""
        own, mask, length = self._own.flatten(1, 2), self._mask.flatten(0, 1), self._device_length
        if self._engine.is_static:
            mask.index_fill_(1, length.view(1), 0)
        else:
            own, mask, length = own[..., : self._length, :], mask[:, : self._length], self._length - 1
            mask[:, -1] = 0
        cache, tokens, mask = _cache_of(own, length), tokens.view(-1, 1), mask[:, None, None]

        inputs: dict[str, Any]
        if self._positions is not None:
            inputs = {
                "input_ids": tokens,
                "attention_mask": mask,
                "position_ids": self._positions.view(-1, 1),
            }
        else:
            assert self._source is not None
            cache = EncoderDecoderCache(cache, _cache_of(self._source, self._source.shape[3]))
            # With the keys and values at hand, the encoder's output only has to be there.
            encoded = BaseModelOutput(last_hidden_state=self._source[0, :, 0])
            inputs = {"decoder_input_ids": tokens, "decoder_attention_mask": mask, "encoder_outputs": encoded}
            inputs["attention_mask"] = self._source_mask
        logits = self._twin.model(
            **inputs, **{_private.CACHE: cache}, use_cache=True, return_dict=True
        ).logits

        self._device_length.add_(1)
        if self._positions is not None:
            self._positions.add_(1)
        return logits[:, -1]

    def reorder(self, parent_rows: torch.Tensor) -> None:
        """For a search other than ours, which knows what need not move."""
        used = self._own.flatten(1, 2)[..., : self._length, :]
        used.copy_(used.index_select(1, parent_rows))

    def keep(self, count: int, holes: list[int], fillers: list[int]) -> None:
        """Goes on with the first `count` sentences, after each of `fillers` has taken the place of a hole."""
        to, origin = (
            torch.tensor(places, dtype=torch.int64).to(self._twin.device, non_blocking=True)
            for places in (holes, fillers)
        )

        def narrow(buffer: torch.Tensor, axis: int) -> torch.Tensor:
            return buffer.index_copy_(axis, to, buffer.index_select(axis, origin)).narrow(axis, 0, count)

        self.sentences = count
        self._own, self._mask = narrow(self._own, 1), narrow(self._mask, 0)
        self._source = None if self._source is None else narrow(self._source, 1)
        self._source_mask = None if self._source_mask is None else narrow(self._source_mask, 0)
        self._positions = None if self._positions is None else narrow(self._positions, 0)

    def _round(self, length: int) -> int:
        return rounded(max(length, _FIRST_STEPS)) if self._engine.is_static else length

    def _pairs(self, name: str, rows: tuple[int, ...], length: int) -> torch.Tensor:
        twin = self._twin
        pairs = self._engine.buffer(
            name, (2 * twin.layers, *rows, twin.heads, length, twin.head_width), twin.dtype
        )
        # A mask does not hide a NaN that an earlier batch left.
        return pairs.zero_() if self._engine.is_static else pairs

    def _closed_mask(self, name: str, shape: tuple[int, ...]) -> torch.Tensor:
        # Half of the lowest number, so that a position's bias can be added to it.
        return self._engine.buffer(name, shape, self._twin.dtype).fill_(torch.finfo(self._twin.dtype).min / 2)

    def _allocate(self, room: int) -> None:
        rows = (self.sentences, self._request.beams)
        self._own = self._pairs("keys and values", rows, room)
        self._mask = self._closed_mask("mask", (*rows, room))

    def _read_source(self, encoded: torch.Tensor) -> None:
        sentences, length = encoded.shape[:2]
        room = self._round(length) if self._twin.pads_source else length
        self._source = self._pairs("source", (self.sentences,), room)
        encoded = encoded.contiguous()
        for layer, target in zip(
            self._twin.source_layers, self._source[:, :sentences, :, :length], strict=True
        ):
            target.copy_(layer(encoded).view(sentences, length, self._twin.heads, -1).transpose(1, 2))
        if self._twin.pads_source:
            self._source_mask = self._closed_mask("source mask", (self.sentences, 1, 1, room))
            _open(self._source_mask[:sentences, 0, :, :length], self._request.source_mask)

    def _read_prompts(self, model: PreTrainedModel) -> None:
        """The model itself reads all but their last tokens, once for all beams."""
        request, start = self._request, self.start
        if start == 0:
            return
        mask = None if request.prompt_mask is None else request.prompt_mask[:, :start]
        _open(self._mask[: request.sentences, :, :start], mask)
        own = DynamicCache()
        inputs: dict[str, Any] = {
            "input_ids": request.prompts[:, :start],
            "attention_mask": mask,
            _private.CACHE: own,
        }
        if request.positions is not None:
            model.base_model(**inputs, position_ids=request.positions[:, :start], use_cache=True)
        else:
            assert self._source is not None and request.encoded is not None
            length = request.encoded.shape[1]
            source = self._source[:, : request.sentences, :, :length]
            inputs[_private.CACHE] = EncoderDecoderCache(own, _cache_of(source, length))
            if request.source_mask is not None:
                inputs["encoder_attention_mask"] = request.source_mask
            model.get_decoder()(**inputs, encoder_hidden_states=request.encoded, use_cache=True)
        parts = (part for layer in own.layers for part in (layer.keys, layer.values))
        for part, target in zip(parts, self._own[:, : request.sentences, :, :, :start], strict=True):
            target.copy_(part.unsqueeze(1))


def _open(mask: torch.Tensor, wanted: torch.Tensor | None) -> None:
    """`mask` is [sentences, rows, positions], and `wanted` lacks the rows. None opens all."""
    if wanted is None:
        mask.zero_()
    else:
        mask.masked_fill_(wanted.bool().unsqueeze(1), 0)
