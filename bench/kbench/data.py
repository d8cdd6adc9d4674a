"""Makes a case's inputs on the device."""

import math

import torch

from .cases import DTYPES, Case


def input_count(items: int) -> int:
    """Rotating through about 2^27 items keeps all but the smallest cases out of the cache."""
    return min(max(2**27 // items, 2), 10)


def make_input(case: Case, device: torch.device, seed: int) -> torch.Tensor:
    dtype = getattr(torch, DTYPES[case.dtype].long_name)
    values = _draw(case, torch.Generator(device).manual_seed(seed))
    if not dtype.is_floating_point:
        # [-8, 8) spans the integer type.
        values = values.clamp(-8, 7.9) * 2.0 ** (8 * dtype.itemsize - 4)
    storage = torch.empty(case.offset + case.items, dtype=dtype, device=device)
    return storage[case.offset :].view(case.outer, case.n, case.inner).copy_(values)


def _draw(case: Case, generator: torch.Generator) -> torch.Tensor:
    real = torch.float64 if DTYPES[case.dtype].size == 8 else torch.float32
    x = torch.empty((case.outer, case.n, case.inner), dtype=real, device=generator.device)

    def positions() -> torch.Tensor:
        return torch.arange(case.n, device=x.device).view(1, -1, 1)

    match case.data:
        case "normal":
            return x.normal_(generator=generator)
        case "ascending" | "descending":
            return x.normal_(generator=generator).sort(dim=1, descending=case.data == "descending").values
        case "equal":
            return x.fill_(1)
        case "narrow":
            return x.uniform_(1, 1 + 2**-12, generator=generator)
        case "masked":
            hidden = x.uniform_(generator=generator) >= 0.00004
            return x.normal_(generator=generator).masked_fill_(hidden, -math.inf)
        case "sawtooth":
            period = min(max(case.n // 4, 2), 1021)
            return x.copy_(positions() % period).div_(period)
        case "few":
            return x.random_(0, 8, generator=generator)
        case "zipf":
            return x.log_normal_(0, 1, generator=generator).div_(positions() + 1)
        case "zipf-shuffled":
            return x.uniform_(1, case.n + 1, generator=generator).reciprocal_()
        case "logits":
            return x.normal_(0, 2, generator=generator).sub_(positions().log1p())
        case "crowded":
            return x.normal_(generator=generator).sub_(2 * positions().log1p())
    raise ValueError(f"no such kind of data: {case.data}")
