"""Checks of answers."""

import torch

# For log-probabilities computed in float32.
LOG_SLACK = 1e-4


def selection_fault(
    source: torch.Tensor, values: torch.Tensor | None, index: torch.Tensor, is_sorted: bool, exact: bool
) -> str | None:
    """What keeps these from being the first k of a stable sort along axis 1, for data without NaNs.

    Unless `exact`, any of the tied items may win. It takes linear time in the source. With no `values`,
    only the indices are checked.
    """
    n, k = source.shape[1], index.shape[1]
    index = index.long()
    if is_outside(index, n):
        return "an index is out of range or was not written"
    if values is None:
        values = source.gather(1, index)
    elif not torch.equal(_bytes(values), _bytes(source.gather(1, index))):
        return "a value is not the input's at its index"
    ascending = index.sort(dim=1).values
    if bool((ascending.diff(dim=1) == 0).any()):
        return "an index appears twice"
    # Adding zero turns -0.0 into +0.0, which it ties with.
    ranked, order = (source.gather(1, ascending) + 0).sort(dim=1, descending=True, stable=True)
    right = ascending.gather(1, order)
    differ = f"the {'indices' if exact else 'values'} differ from a stable sort's"
    if is_sorted and not torch.equal(*((index, right) if exact else (values, ranked))):
        return f"{differ} in their order"

    # No other item may rank ahead of the last. No row can have too few that do, so the totals settle it.
    last = ranked[:, -1:]
    ahead, expected = source > last, int((ranked > last).count_nonzero())
    if exact:
        ahead |= (source == last) & (torch.arange(n, device=source.device).view(1, n, 1) < right[:, -1:])
        expected = source.numel() // n * (k - 1)
    missed = int(ahead.count_nonzero()) - expected
    return f"{differ}: {missed} better items were missed" if missed else None


def is_outside(index: torch.Tensor, n: int) -> bool:
    return bool(((index < 0) | (index >= n)).any())


def differs(what: str, ours: torch.Tensor, right: torch.Tensor, slack: float) -> str | None:
    """How many items are off by more than `slack`, plus rounding if that is not 0, and the first of them."""
    rounding = torch.finfo(ours.dtype).eps if slack else 0
    places = (~torch.isclose(ours.double(), right.double(), rounding, slack)).nonzero()
    if len(places) == 0:
        return None
    at = tuple(places[0].tolist())
    return (
        f"{len(places)} {what} differ from the reference; at {at}, {ours[at].item()} for {right[at].item()}"
    )


def _bytes(values: torch.Tensor) -> torch.Tensor:
    return values.flatten().view(torch.uint8)
