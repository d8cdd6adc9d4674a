"""A T5 model's decoder for continuous batching: each slot holds a sentence at a position of its own."""

import kbest
import torch
from torch.nn.functional import scaled_dot_product_attention as attend
from transformers import PreTrainedModel


class T5Slots:
    """Runs the layers of a Hugging Face T5 model, with a row for each beam of each slot.

    Attributes:
        caches: Each layer's keys and values so far, as [rows, heads, positions, width].
    """

    def __init__(
        self, model: PreTrainedModel, slots: int, beams: int, max_length: int, max_source_length: int
    ) -> None:
        if model.config.model_type != "t5":
            raise ValueError(f"the model is {model.config.model_type} but must be t5")
        self._model, self._beams = model, beams
        self._blocks = model.decoder.block
        heads, width = model.config.num_heads, model.config.d_kv

        def pairs(rows: int, positions: int) -> list[tuple[torch.Tensor, ...]]:
            shape = (2, rows, heads, positions, width)
            return [model.lm_head.weight.new_zeros(shape).unbind() for _ in self._blocks]

        self.caches = pairs(slots * beams, max_length)
        # A sentence's beams share its source, so that these need no reordering.
        self._sources = pairs(slots, max_source_length)
        self._source_lengths = [1] * slots

        # [query position, heads, key position], closed to later positions.
        bias = self._blocks[0].layer[0].SelfAttention.compute_bias(max_length, max_length)[0]
        self._bias = (bias + torch.full_like(bias, -torch.inf).triu(1)).transpose(0, 1)

    def load(self, slot: int, source: list[int]) -> None:
        """Encodes a new sentence for a slot."""
        encoded = self._model.encoder(torch.tensor([source], device=self._model.device)).last_hidden_state
        self._source_lengths[slot] = len(source)
        for block, (keys, values) in zip(self._blocks, self._sources, strict=True):
            attention = block.layer[1].EncDecAttention
            keys[slot, :, : len(source)] = self._by_head(attention.k(encoded))[0]
            values[slot, :, : len(source)] = self._by_head(attention.v(encoded))[0]

    def logits(self, tokens: torch.Tensor, positions: list[int]) -> torch.Tensor:
        """Takes each beam's last token, [slots, beams], and the position that it has in its slot."""
        device = tokens.device
        rows, seen = torch.arange(tokens.numel(), device=device), max(positions) + 1
        at = torch.tensor(positions, device=device).repeat_interleave(self._beams)
        bias = self._bias[at, :, None, :seen].contiguous()
        longest, lengths = max(self._source_lengths), torch.tensor(self._source_lengths, device=device)
        is_source = torch.arange(longest, device=device) < lengths.view(-1, 1, 1, 1)

        hidden = self._model.decoder.embed_tokens(tokens)
        for block, (keys, values), source in zip(self._blocks, self.caches, self._sources, strict=True):
            own, cross, feed_forward = block.layer

            layer, x = own.SelfAttention, own.layer_norm(hidden).view(len(rows), 1, -1)
            keys[rows, :, at] = self._by_head(layer.k(x))[:, :, 0]
            values[rows, :, at] = self._by_head(layer.v(x))[:, :, 0]
            x = attend(self._by_head(layer.q(x)), keys[:, :, :seen], values[:, :, :seen], bias, scale=1)
            hidden = hidden + layer.o(x.reshape(*tokens.shape, -1))

            layer, x = cross.EncDecAttention, cross.layer_norm(hidden)
            x = attend(
                self._by_head(layer.q(x)), *(part[:, :, :longest] for part in source), is_source, scale=1
            )
            hidden = feed_forward(hidden + layer.o(x.transpose(1, 2).flatten(2)))

        hidden = self._model.decoder.final_layer_norm(hidden)
        if self._model.config.scale_decoder_outputs:
            hidden = hidden * hidden.shape[-1] ** -0.5
        return kbest.project(hidden, self._model.lm_head.weight.detach())

    def _by_head(self, x: torch.Tensor) -> torch.Tensor:
        """[rows, positions, heads x width] as [rows, heads, positions, width]."""
        return x.unflatten(2, (self._model.config.num_heads, -1)).transpose(1, 2)
