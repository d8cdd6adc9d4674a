"""Compares an answer with a stable sort."""

import torch


class Reference:
    def __init__(self, source: torch.Tensor, k: int) -> None:
        self._source = source
        # Adding zero turns -0.0 into +0.0, which it ties with.
        order = (source + 0).sort(dim=1, descending=True, stable=True).indices
        self._index = order[:, :k].contiguous()

    def fault(self, values: torch.Tensor, index: torch.Tensor, is_sorted: bool, exact: bool) -> str | None:
        """What is wrong with the answer, if anything. Unless `exact`, any of the tied items may win."""
        index = index.long()
        if bool(((index < 0) | (index >= self._source.shape[1])).any()):
            return "an index is out of range or was not written"
        if not torch.equal(_bytes(values), _bytes(self._source.gather(1, index))):
            return "a value is not the input's at its index"
        if exact:
            ours, right = (index, self._index) if is_sorted else (_ascending(index), _ascending(self._index))
            return _difference("indices", ours, right)
        if bool((_ascending(index).diff(dim=1) == 0).any()):
            return "an index appears twice"
        best_first = values if is_sorted else values.sort(dim=1, descending=True).values
        return _difference("values", best_first, self._source.gather(1, self._index))


def _bytes(values: torch.Tensor) -> torch.Tensor:
    return values.flatten().view(torch.uint8)


def _ascending(index: torch.Tensor) -> torch.Tensor:
    return index.sort(dim=1).values


def _difference(what: str, ours: torch.Tensor, right: torch.Tensor) -> str | None:
    return difference(f"{what} differ from a stable sort's", ours, right, ours != right)


def difference(claim: str, ours: torch.Tensor, right: torch.Tensor, is_wrong: torch.Tensor) -> str | None:
    """How many items are wrong, and the first of them."""
    places = is_wrong.nonzero()
    if len(places) == 0:
        return None
    at = tuple(places[0].tolist())
    return f"{len(places)} {claim}; at {at}, {ours[at].item()} for {right[at].item()}"
