"""Devices, streams and memory."""

from kbest import _native
from kbest._arrays import SupportsDLPack
from kbest._frameworks import framework_of

with_cuda: bool = _native.with_cuda


def gpu_count() -> int:
    """The GPUs that kbest can use: none without a driver, or in a build without CUDA."""
    return int(_native.gpu_count())


def why_no_gpu() -> str:
    """Why gpu_count() is 0, or "" if it is not."""
    return str(_native.why_no_gpu())


def synchronize(like: SupportsDLPack) -> None:
    """Waits for the current stream of this array's framework and device.

    Raises BadDataError if earlier calls on that stream, or graphs and their warm-up runs, met bad data that
    only the GPU could see, such as a NaN logit. On the CPU, and with JAX outside XLA, the call that meets it
    raises instead. A search, and a call with a `status`, report their own.
    """
    framework = framework_of(like)
    like = framework.like(like)
    _native.synchronize(framework, like)
    for stream in framework.hidden_streams(like):
        with stream:
            _native.synchronize(framework, like)


def empty_cache(like: SupportsDLPack) -> None:
    """Returns the unused memory of kbest's own pool on this array's device to the system."""
    framework = framework_of(like)
    _native.empty_cache(framework, framework.like(like))


def set_memory_cap(like: SupportsDLPack, size: int | None) -> None:
    """Limits kbest's own pool on this array's device to `size` bytes, or with None removes the limit.

    The pool holds searches, and scratch on the CPU. A call that needs more raises MemoryError.
    """
    framework = framework_of(like)
    _native.set_memory_cap(framework, framework.like(like), size)
