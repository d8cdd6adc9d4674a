"""Products that the twin makes in its own way on a GPU."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import torch
from torch.nn import functional
from transformers import PreTrainedModel

import kbest
from kbest.hf import _private

# In a larger model the products take long enough for their launches not to matter.
_MOST_JOINED_BYTES = 1 << 28


def uses_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    return bool(matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32)


def _is_plain(layer: torch.nn.Module) -> bool:
    return type(layer) is torch.nn.Linear and type(layer.weight) is torch.nn.Parameter


class _AlreadyAdded:
    """Stands for a bias that the projection has added."""

    def to(self, _device: object) -> Self:
        return self

    def __radd__(self, logits: torch.Tensor) -> torch.Tensor:
        return logits


def _project(weight: torch.Tensor, bias: torch.Tensor | None, hidden: torch.Tensor) -> torch.Tensor:
    return kbest.project(hidden[:, 0], weight, bias, allow_tf32=uses_tf32()).unsqueeze(1)


def replace_head(twin: PreTrainedModel, head: torch.nn.Module) -> None:
    """`head` is the model's own output layer."""
    if not _is_plain(head) or _private.has_hooks(head):
        return
    bias, added = head.bias, getattr(twin, "final_logits_bias", None)
    if bias is None and added is not None and added.dtype == head.weight.dtype:
        bias = added[0]
        vars(twin)["final_logits_bias"] = _AlreadyAdded()
    twin.get_output_embeddings().forward = partial(_project, head.weight, bias)


class _Joined:
    """Stands for layers that are each called once with the same input. The first call multiplies for all."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, sizes: list[int]) -> None:
        self._weight, self._bias, self._sizes = weight, bias, sizes
        self._input: torch.Tensor | None = None
        self._outputs: dict[int, torch.Tensor] = {}

    def part(self, number: int, hidden: torch.Tensor) -> torch.Tensor:
        if hidden is not self._input or number not in self._outputs:
            self._outputs = dict(
                enumerate(functional.linear(hidden, self._weight, self._bias).split(self._sizes, -1))
            )
        output = self._outputs.pop(number)
        self._input = hidden if self._outputs else None
        return output


class JoinedAttentionInputs:
    """One product for each self-attention's queries, keys and values, on a copy of their weights."""

    def __init__(self, twin: PreTrainedModel) -> None:
        groups = [
            _input_layers(module)
            for name, module in twin.get_decoder().named_modules()
            if name.endswith(("self_attn", "SelfAttention"))
        ]
        layers = [layer for group in groups for layer in group]
        self._weights: list[torch.Tensor] = []
        if (
            not layers
            or not all(map(_is_plain, layers))
            or sum(layer.weight.nbytes for layer in layers) > _MOST_JOINED_BYTES
        ):
            return
        self._weights = [layer.weight for layer in layers]
        self._biases = [
            layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
            for layer in layers
        ]
        with torch.inference_mode():
            self._weight, self._bias = torch.cat(self._weights), torch.cat(self._biases)
        weights, biases = self._weight.chunk(len(groups)), self._bias.chunk(len(groups))
        for group, weight, bias in zip(groups, weights, biases, strict=True):
            joined = _Joined(weight, bias, [len(layer.weight) for layer in group])
            for number, layer in enumerate(group):
                layer.forward = partial(joined.part, number)

    def refresh(self) -> None:
        """Before each batch, since weights may have been written in place."""
        if self._weights:
            torch.cat(self._weights, out=self._weight)
            torch.cat(self._biases, out=self._bias)


def _input_layers(attention: torch.nn.Module) -> Sequence[torch.nn.Module]:
    """None if it has joined them itself."""
    children = dict(attention.named_children())
    return [children[name] for part in "qkv" for name in (part, f"{part}_proj") if name in children]
