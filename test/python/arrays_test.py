"""How arrays get in and out: views, read-only memory, gradients, and what is refused."""

import tracemalloc

import kbest
import numpy as np
import pytest
from backends import assert_selects, normal, stable_topk, tied

VIEWS = {
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[1::2, 3::3],
    "column": lambda x: x[:, 5],
}


@pytest.mark.on("numpy", "torch", "cupy")
@pytest.mark.parametrize("view", VIEWS)
def test_strided_views(xp, view):
    host = tied(40, 300)
    assert_selects(xp, kbest.topk(VIEWS[view](xp.put(host)), 8), stable_topk(VIEWS[view](host), 8))


@pytest.mark.on("numpy", "cupy")
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_negative_strides(xp, dtype):
    host = tied(40, 300, dtype=dtype)
    assert_selects(xp, kbest.topk(xp.put(host)[::-1, ::-2], 8), stable_topk(host[::-1, ::-2], 8))


@pytest.mark.on("numpy", "torch", "cupy")
def test_broadcast_rows(xp):
    host = tied(300)
    x = xp.module.broadcast_to(xp.put(host), (4, 300))
    assert_selects(xp, kbest.topk(x, 8), stable_topk(np.broadcast_to(host, (4, 300)), 8))


@pytest.mark.on("numpy", "torch", "cupy")
def test_outputs_too_large_for_memory(xp):
    x = xp.module.broadcast_to(xp.put(normal(2)), (2**47, 2))
    with pytest.raises(MemoryError):
        kbest.topk(x, 2)


def test_a_read_only_file_is_not_copied(tmp_path):
    host = normal(64, 40000)
    np.save(tmp_path / "x.npy", host)
    view = np.load(tmp_path / "x.npy", mmap_mode="r")[:, ::-2]
    tracemalloc.start()
    result = kbest.topk(view, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < view.nbytes / 100
    np.testing.assert_array_equal(result.indices[:, 0], view.argmax(-1))


def test_results_are_writable_and_own_their_memory():
    for array in kbest.topk(normal(4, 8), 2):
        assert array.flags.writeable and array.flags.owndata


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        ([1.0, 2.0], TypeError, "takes NumPy, PyTorch, CuPy and JAX arrays, not list"),
        (None, TypeError, "not NoneType"),
        (np.array(["a", "b"]), TypeError, "has dtype <U1"),
        (np.array([None, None]), TypeError, "has dtype object"),
        (np.zeros(4, np.dtype("f4").newbyteorder()), TypeError, "native byte order"),
        (np.zeros(4, "f4,i1")["f0"], TypeError, r"byte strides \(5,\) .* whole elements"),
        (np.zeros(17, "i1")[1:].view("f4"), ValueError, "alignment of float32"),
        (np.ma.array([1.0, 2.0], mask=[False, True]), TypeError, "masked array"),
    ],
)
def test_refused_inputs(x, error, message):
    with pytest.raises(error, match=message):
        kbest.topk(x, 1)


@pytest.mark.on("torch", "cupy", "jax")
def test_kinds_do_not_mix(xp):
    with pytest.raises(TypeError, match=r"lengths is of type numpy\.ndarray"):
        kbest.topk(xp.put(normal(2, 4)), 1, lengths=np.array([1, 2]))


@pytest.mark.on("torch-gpu")
def test_devices_do_not_mix(xp):
    with pytest.raises(ValueError, match="is on the CPU"):
        kbest.topk(xp.put(normal(2, 4)), 1, lengths=xp.module.tensor([1, 2]))


@pytest.mark.on("torch-cpu")
def test_tensors_whose_memory_is_not_their_values(xp):
    x = xp.put(normal(2, 4))
    for tensor in (x.to_sparse(), x.to("meta")):
        with pytest.raises(TypeError, match="DLPack"):
            kbest.topk(tensor, 1)
    with pytest.raises(ValueError, match="resolve_neg"):
        kbest.topk(xp.module.complex(x, x).conj().imag, 1)


def wrap(torch, tensor):
    """As the tensors of torch.distributed do, it has a shape and strides, and leaves the data to another."""

    class Wrapper(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        @staticmethod
        def __new__(cls, inner):
            layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
            wrapper = cls._make_wrapper_subclass(
                cls, inner.shape, dtype=inner.dtype, device=inner.device, **layout
            )
            wrapper.inner = inner
            return wrapper

        @classmethod
        def __torch_dispatch__(cls, function, types, args, kwargs=None):
            return cls(function(args[0].inner, *args[1:], **(kwargs or {})))

    return Wrapper(tensor)


@pytest.mark.on("torch")
def test_a_tensor_with_no_storage_is_refused(xp):
    x = xp.put(normal(4, 3, 8))
    wrapper = wrap(xp.module, x)
    # The view starts at an offset, so its address is not 0 although it points at nothing.
    for tensor in (wrapper, wrapper[:, -1]):
        with pytest.raises(TypeError, match=r"^topk: x .*no storage"):
            kbest.topk(tensor, 2)
    with pytest.raises(TypeError, match=r"status .*no storage"):
        kbest.sample(x[0], status=wrap(xp.module, xp.new_status(4))[1:])
    with pytest.raises(TypeError, match="no storage"):
        kbest.BeamSearch(4, 8, like=x, beams=1).step(wrapper[:, -1])
    with pytest.raises(TypeError, match="no storage"):
        kbest.BeamSearch(4, 8, like=wrapper)


@pytest.mark.on("torch")
def test_a_view_of_a_freed_storage_is_refused(xp):
    x = xp.put(normal(4, 8)).clone()
    view = x[1:]
    x.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="no storage"):
        kbest.topk(view, 2)


@pytest.mark.on("torch")
def test_a_subclass_with_storage_is_read(xp):
    host = normal(4, 8)
    x = xp.module.nn.Parameter(xp.put(host), requires_grad=False)
    assert_selects(xp, kbest.topk(x, 2), stable_topk(host, 2))


def test_byte_swapped_bfloat16_is_refused():
    native = np.array([1, 5, 3, 300, -2, 4], pytest.importorskip("ml_dtypes").bfloat16)
    assert kbest.topk(native, 2).values.tolist() == [300, 5]
    with pytest.raises(TypeError, match="native byte order"):
        kbest.topk(native.byteswap().view(native.dtype.newbyteorder()), 2)


@pytest.mark.on("torch")
def test_the_gradient_reaches_the_chosen_items(xp):
    x = xp.put(np.array([[1, 5, 3, 4], [9, 2, 8, 7]], np.float32)).requires_grad_()
    weights = xp.put(np.array([10, 20], np.float32))
    (kbest.topk(x, 2, index_dtype="int32").values * weights).sum().backward()
    np.testing.assert_array_equal(xp.get(x.grad), [[0, 10, 0, 20], [10, 0, 20, 0]])

    x.grad = None
    values = kbest.topk(x, 2, lengths=xp.put(np.array([1, 2]))).values
    np.testing.assert_array_equal(xp.get(values), [[1, -np.inf], [9, 2]])
    values.backward(weights.expand(2, 2))
    np.testing.assert_array_equal(xp.get(x.grad), [[10, 0, 0, 0], [10, 20, 0, 0]])

    with xp.module.no_grad():
        assert not kbest.topk(x, 2).values.requires_grad


@pytest.mark.on("torch-cpu")
def test_a_forward_tangent_is_carried(xp):
    forward = xp.module.autograd.forward_ad
    with forward.dual_level():
        x = xp.module._make_dual(xp.put(np.float32([1, 5, 3])), xp.put(np.float32([10, 20, 30])), level=0)
        assert forward.unpack_dual(kbest.topk(x, 2).values).tangent.tolist() == [20, 30]


@pytest.mark.on("torch")
def test_results_are_tensors_like_any_other(xp):
    torch, x = xp.module, xp.put(normal(2, 4))
    values = kbest.topk(x, 2).values
    assert values.is_contiguous() and values.untyped_storage().resizable() and not values.is_inference()
    with torch.inference_mode():
        assert kbest.topk(x, 2).values.is_inference()


@pytest.mark.on("jax-cpu")
def test_jax_refusals(xp):
    x = xp.put(normal(8))
    with pytest.raises(ValueError, match="jax_enable_x64"):
        kbest.topk(x, 1, index_dtype="int64")
    x.delete()
    with pytest.raises(ValueError, match="deleted"):
        kbest.topk(x, 1)


@pytest.mark.on("jax")
def test_jax_inputs_are_awaited_and_results_are_apart(xp):
    host = normal(4, 32000)
    x = xp.put(host)
    first, second = kbest.topk(-x, 8), kbest.topk(x, 8)
    assert_selects(xp, first, stable_topk(-host, 8))
    assert_selects(xp, second, stable_topk(host, 8))
    np.testing.assert_array_equal(xp.get(-first.values), stable_topk(host, 8, largest=False)[0])
    # JAX must not hand out one cached constant for two outputs.
    singles = [kbest.topk(xp.put(np.int32(row)), 1) for row in ([5, 7], [9, 3])]
    assert [[xp.get(part).item() for part in result] for result in singles] == [[7, 1], [9, 0]]


@pytest.mark.on("jax")
@pytest.mark.parametrize("is_committed", [False, True])
def test_jax_results_are_committed_as_its_own_are(xp, is_committed):
    jax, host = xp.module, normal(4, 30)
    with jax.default_device(xp.device):
        x = xp.put(host) if is_committed else jax.numpy.asarray(host)
        assert jax.lax.top_k(x, 2)[0].committed == is_committed
        selection = kbest.topk(x, 2)
        for array in (*selection, *kbest.sample(x), kbest.BeamSearch(1, 30, like=x).tokens):
            assert (array.committed, array.device) == (is_committed, xp.device)
    assert_selects(xp, selection, stable_topk(host, 2))
