"""What PyTorch must know of each operator without running it: its results' shapes, and its derivatives.

Sizes may be symbols here, so the extension module cannot be asked. It checks the arguments when it runs.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kbest._interop.torch_private import is_old_style_batch

Options = dict[str, Any]

_ROW_ALIGNMENT = 64  # of project's result, in elements


def _indices(like: Tensor, shape: Sequence[int], options: Options) -> Tensor:
    return like.new_empty(shape, dtype=getattr(torch, options.get("index_dtype", "int64")))


def _floats(like: Tensor, shape: Sequence[int]) -> Tensor:
    return like.new_empty(shape, dtype=torch.float32)


def _selection(op: str, x: Tensor, dim: int, sizes: Sequence[int], options: Options) -> list[Tensor]:
    """Values and indices, with `sizes` in place of the axis `dim`."""
    shape = list(x.shape)
    if shape:
        if not -len(shape) <= dim < len(shape):
            raise ValueError(f"{op}: dim is {dim} but must be in [{-len(shape)}, {len(shape) - 1}]")
        at = dim % len(shape)
        shape[at : at + 1] = sizes
    return [x.new_empty(shape), _indices(x, shape, options)]


def topk_results(x: Tensor, k: int, dim: int, largest: bool, sorted: bool, options: Options) -> list[Tensor]:
    return _selection("topk", x, dim, [k], options)


def topk_indices_results(*arguments: Any) -> list[Tensor]:
    return topk_results(*arguments)[1:]


def sort_results(x: Tensor, dim: int, descending: bool, options: Options) -> list[Tensor]:
    return [x.new_empty(x.shape), _indices(x, x.shape, options)]


def kth_value_results(x: Tensor, k: int, dim: int, largest: bool, options: Options) -> list[Tensor]:
    return _selection("kth_value", x, dim, [1] if options.get("keepdim") else [], options)


def topk_merge_results(
    values: list[Tensor], indices: object, k: int, dim: int, largest: bool, offsets: object, options: Options
) -> list[Tensor]:
    return _selection("topk_merge", values[0], dim, [k], options)


def softmax_results(x: Tensor, dim: int, options: Options) -> list[Tensor]:
    usual = x.dtype if x.is_floating_point() else torch.int64
    return [x.new_empty(x.shape, dtype=getattr(torch, options["dtype"]) if "dtype" in options else usual)]


cumsum_results = log_softmax_results = softmax_results


def project_results(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, tokens: Tensor | None, options: Options
) -> list[Tensor]:
    width = (weight if tokens is None else tokens).shape[0]
    padded = (width + _ROW_ALIGNMENT - 1) // _ROW_ALIGNMENT * _ROW_ALIGNMENT
    rows = hidden.shape[:-1]
    return [hidden.new_empty_strided((*rows, width), hidden.new_empty((*rows, padded)).stride())]


def beam_step_results(logits: Tensor, beam_scores: Tensor, k: int, options: Options) -> list[Tensor]:
    shape = (logits.shape[0], k)
    return [_floats(logits, shape), _indices(logits, shape, options), _indices(logits, shape, options)]


def sample_results(logits: Tensor, top_log_probs: int | None, options: Options) -> list[Tensor]:
    rows = logits.shape[:-1]
    draws = [_indices(logits, rows, options), _floats(logits, rows)]
    if top_log_probs is None:
        return draws
    best = (*rows, top_log_probs)
    return [*draws, _floats(logits, rows), _floats(logits, best), _indices(logits, best, options)]


def _wide(tensor: Tensor) -> Tensor:
    """16-bit floats are summed in float32. Autograd narrows the gradient again."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def cumsum_gradient(gradient: Tensor, dim: int, options: Options) -> list[Tensor]:
    if is_old_style_batch(torch, gradient):
        return [cumsum_formula(gradient.flip(dim), dim, options).flip(dim)]
    return [torch.ops.kbest.cumsum(gradient.flip(dim), dim, options.get("exclusive"))[0].flip(dim)]


def softmax_gradient(gradient: Tensor, probabilities: Tensor, dim: int, options: Options) -> list[Tensor]:
    weighted = _wide(gradient) * probabilities
    return [weighted - probabilities * weighted.sum(dim, keepdim=True)]


def log_softmax_gradient(gradient: Tensor, log_probs: Tensor, dim: int, options: Options) -> list[Tensor]:
    return [gradient - _wide(log_probs).exp() * _wide(gradient).sum(dim, keepdim=True)]


def project_gradient(
    gradient: Tensor,
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    tokens: Tensor | None,
    options: Options,
) -> list[Tensor | None]:
    if tokens is not None:
        # A token outside the vocabulary has a logit of NaN, whatever the weights are.
        inside = tokens.clamp(0, weight.shape[0] - 1)
        spread = gradient.new_zeros((*gradient.shape[:-1], weight.shape[0]))
        gradient = spread.index_add(-1, inside, gradient * (inside == tokens))
    inputs = hidden.reshape(-1, weight.shape[1])
    rows = gradient.reshape(inputs.shape[0], weight.shape[0])
    return [gradient @ weight, rows.T @ inputs, None if bias is None else rows.sum(0)]


# The operators in PyTorch's own. These serve only for derivatives, and never give a call's result.
def cumsum_formula(x: Tensor, dim: int, options: Options) -> Tensor:
    sums = _wide(x).cumsum(dim)
    return sums - x if options.get("exclusive") else sums


def _without_empty_rows(x: Tensor, dim: int) -> Tensor:
    """PyTorch's softmax of a row that is all -inf is NaN, and so is its gradient."""
    return _wide(x).masked_fill(x.isneginf().all(dim, keepdim=True), 0)


def softmax_formula(x: Tensor, dim: int, options: Options) -> Tensor:
    return _without_empty_rows(x, dim).softmax(dim)


def log_softmax_formula(x: Tensor, dim: int, options: Options) -> Tensor:
    return _without_empty_rows(x, dim).log_softmax(dim)


def project_formula(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, tokens: Tensor | None, options: Options
) -> Tensor:
    if tokens is None:
        return torch.nn.functional.linear(hidden, weight, bias)
    inside = tokens.clamp(0, weight.shape[0] - 1)
    logits = torch.nn.functional.linear(hidden, weight[inside], None if bias is None else bias[inside])
    return logits.where(inside == tokens, 0)
