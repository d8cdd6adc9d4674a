"""The weights and random numbers that a seed stands for: "What a seed means" in docs/decoding.md.

They are part of the API and never change. The kernels compute them inside a draw, where a sharded draw cannot
reach them, and a test compares the two.
"""

import torch
from torch import Tensor

BEST_WEIGHT = 1 << 31

_HALVING_SHIFT = 20
_ZERO_DEPTH = 32 << _HALVING_SHIFT
_DEPTH_SCALE = float.fromhex("0x1.715476p20")
# Fitted to 2^-fraction, with the highest power first.
_POLYNOMIAL = [
    float.fromhex(term)
    for term in ("-0x1.ef7292p-11", "0x1.2da97ep-7", "-0x1.c4ff4ap-5", "0x1.ebe398p-3", "-0x1.62e3bcp-1", "1")
]
_QUARTER_BITS = 0x3E800000  # of the float 0.25
_LOW_HALF = (1 << 32) - 1


def weights(x: Tensor, maximum: Tensor, temperature: Tensor) -> Tensor:
    """An int64 for each logit. Every operation on floats stands alone, so that none is fused."""
    scale = (torch.full_like(temperature, _DEPTH_SCALE) / temperature).clamp(
        max=torch.finfo(torch.float32).max
    )
    depth = ((maximum - x) * scale).clamp_(max=_ZERO_DEPTH).int()
    fraction = (depth & (1 << _HALVING_SHIFT) - 1).float().mul_(2.0**-_HALVING_SHIFT)
    power = torch.full_like(fraction, _POLYNOMIAL[0])
    for term in _POLYNOMIAL[1:]:
        power.mul_(fraction).add_(term)
    whole = (power.view(torch.int32) - _QUARTER_BITS).long() << 7
    halvings = depth >> _HALVING_SHIFT
    return ((whole + (1 << halvings.long() >> 1)) >> halvings).masked_fill_(depth == _ZERO_DEPTH, 0)


def random_number(seed: int, offset: int, row: int) -> int:
    """The first 64 bits of Philox4x32-10. The arguments are taken modulo 2^64."""
    a, b, c, d, low_key, high_key = (
        number >> shift & _LOW_HALF for number in (offset, row, seed) for shift in (0, 32)
    )
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (
            second >> 32 ^ b ^ low_key,
            second & _LOW_HALF,
            first >> 32 ^ d ^ high_key,
            first & _LOW_HALF,
        )
        low_key, high_key = low_key + 0x9E3779B9 & _LOW_HALF, high_key + 0xBB67AE85 & _LOW_HALF
    return b << 32 | a
