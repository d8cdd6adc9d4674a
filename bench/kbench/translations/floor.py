"""A floor under a translation's time, from the model's sizes and the machine's measured ceilings."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from transformers import PretrainedConfig

from ..contenders import InPython
from ..timing import Machine
from . import BEAMS

# The products and attentions of a layer, each of which needs the result of the one before.
_ENCODER_PHASES = 5
_DECODER_PHASES = 8
_SEARCH_PHASES = 2  # the logits, and the choice among them


class Ceilings(NamedTuple):
    bytes_per_second: float
    operations_per_second: float
    link_seconds: float  # of one kernel in a chain on a GPU, and 0 on the CPU

    def __str__(self) -> str:
        rates = f"{self.bytes_per_second / 1e9:.0f} GB/s, {self.operations_per_second / 1e12:.2f} TOP/s"
        return rates + (f", {1e6 * self.link_seconds:.2f} µs a link" if self.link_seconds else "")


def _layer_weights(config: PretrainedConfig, side: str, squares: int) -> int:
    width = config.d_model
    return int(
        getattr(config, f"{side}_layers") * width * (squares * width + 2 * getattr(config, f"{side}_ffn_dim"))
    )


def _step_weights(config: PretrainedConfig) -> int:
    return _layer_weights(config, "decoder", 6) + int(config.vocab_size * config.d_model)


def measure(machine: Machine, config: PretrainedConfig, compute_type: str) -> Ceilings:
    """The best that torch reaches here."""
    dtype, device, on_gpu = getattr(torch, compute_type), machine.device, machine.device.type == "cuda"

    def seconds(call: Callable[[], object]) -> float:
        call()
        return machine.time(InPython(lambda _: call()), 1) / 1e6

    def read_rate(size: int) -> float:
        data = torch.ones(size // 4, device=device)
        return size / min(seconds(data.sum), seconds(data.max))

    def product_rate(kind: torch.dtype) -> float:
        n = 4_096 if on_gpu else 768
        a, b = (torch.randn(n, n, device=device).to(kind) for _ in range(2))
        multiply = torch._int_mm if kind == torch.int8 else torch.mm
        times = [seconds(lambda: multiply(a, b.T))]
        if kind == torch.float32 and not on_gpu and torch.backends.mkldnn.is_available():
            # MKL, which serves mm, takes a slower path on AMD's processors than oneDNN does.
            x, weight = a.to_mkldnn(), b.to_mkldnn()
            times.append(seconds(lambda: torch.nn.functional.linear(x, weight)))
        return 2 * n**3 / min(times)

    # A step's weights may partly stay in a cache, but a GPU needs a longer read to reach its full rate.
    sizes = [_step_weights(config) * dtype.itemsize, *[1 << 30] * on_gpu]
    # Where torch has no fast product in a narrow type, widening to float32 is the better way.
    kinds = {dtype} if on_gpu else {dtype, torch.float32}
    one = torch.zeros(1, device=device)
    link = seconds(lambda: [one.add_(1) for _ in range(50)]) / 50 if on_gpu else 0
    return Ceilings(max(map(read_rate, sizes)), max(map(product_rate, kinds)), link)


def seconds(
    ceilings: Ceilings, config: PretrainedConfig, compute_type: str, sentences: int, source: int, target: int
) -> float:
    """For sentences of these lengths. Each pass is bound by its reads, its products or its chain."""
    size, width, layers = getattr(torch, compute_type).itemsize, config.d_model, config.decoder_layers

    def one_pass(weights: int, rows: int, cached: int, phases: int) -> float:
        return max(
            float(size * (weights + cached)) / ceilings.bytes_per_second,
            2 * weights * rows / ceilings.operations_per_second,
            phases * ceilings.link_seconds,
        )

    # The encoder's pass also makes the keys and values that the decoder attends to.
    encoder = _layer_weights(config, "encoder", 4) + layers * 2 * width * width
    total = one_pass(encoder, sentences * source, 0, _ENCODER_PHASES * config.encoder_layers + 1)
    for step in range(target):
        # At best a sentence's beams share all their keys and values, and the first step has one beam.
        cached = sentences * (source + step) * layers * 2 * width
        rows = sentences * (BEAMS if step else 1)
        total += one_pass(_step_weights(config), rows, cached, _DECODER_PHASES * layers + _SEARCH_PHASES)
    return total
