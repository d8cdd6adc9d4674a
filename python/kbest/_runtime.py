"""Devices, streams, memory and threads."""

import os

from kbest import _native
from kbest._frameworks import SupportsDLPack, framework_of

with_cuda: bool = _native.with_cuda

# A forked child would wait for ever for GNU OpenMP's workers, which it lacks. Ended ones restart on demand.
os.register_at_fork(before=_native.end_threads)


def gpu_count() -> int:
    """The GPUs that kbest can use: none without a driver, or in a build without CUDA."""
    return _native.gpu_count()


def why_no_gpu() -> str:
    """Why gpu_count() is 0, or "" if it is not."""
    return _native.why_no_gpu()


def synchronize(like: SupportsDLPack) -> None:
    """Waits for the current stream of this array's framework and device.

    Raises ValueError if earlier calls on that stream, or replayed graphs, met bad data that only the GPU
    could see, such as a NaN logit. On the CPU and with JAX, the call that meets it raises instead.
    """
    framework = framework_of(like)
    _native.synchronize(framework, framework.like(like))


def empty_cache(like: SupportsDLPack) -> None:
    """Returns the unused memory of kbest's own pool on this array's device to the system."""
    framework = framework_of(like)
    _native.empty_cache(framework, framework.like(like))
