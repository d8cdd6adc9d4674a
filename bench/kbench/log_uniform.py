"""Sizes for the benchmarks that draw their work at random."""

import math
import random


def log_uniform(source: random.Random, least: int, most: int) -> int:
    """A whole number whose logarithm is uniform, so that small sizes are drawn as often as large ones."""
    return int(math.exp(source.uniform(math.log(least), math.log(most + 1))))
