"""The operators under torch.compile, torch.export, vmap and autograd give what eager calls give."""

import kbest
import numpy as np
import pytest
from backends import normal
from calls import CALLS, DIFFERENTIABLE
from processes import run_python

pytestmark = [pytest.mark.on("torch"), pytest.mark.filterwarnings("ignore::DeprecationWarning")]

FIRST, SECOND = normal(4, 30), normal(4, 30, seed=1)


@pytest.fixture
def torch(xp):
    xp.module.compiler.reset()
    return xp.module


def every_call(x):
    return [array for call in CALLS.values() for array in call(x)]


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(xp, torch, name):
    class Collect(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args, kwargs=None):
            if op.namespace == "kbest":
                seen.append((op, args))
            return op(*args, **(kwargs or {}))

    def as_leaf(value):
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.clone().requires_grad_(name in DIFFERENTIABLE) if is_float else value

    seen = []
    with Collect():
        CALLS[name](xp.put(FIRST))
    op, args = seen[-1]
    assert op.name() == f"kbest::{name.partition('-')[0]}"
    assert set(torch.library.opcheck(op, tuple(map(as_leaf, args))).values()) == {"SUCCESS"}


def test_a_full_graph_serves_every_width(xp, torch):
    def calls(x):
        return [*kbest.topk(x, x.shape[1] // 8), *every_call(x)]

    compiled = torch.compile(calls, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(xp.put(FIRST))
    with torch.compiler.set_stance("fail_on_recompile"):
        x = xp.put(normal(4, 46))
        torch.testing.assert_close(compiled(x), calls(x), rtol=0, atol=0)


def test_inductor_with_graphs(xp, torch):
    compiled = torch.compile(every_call, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):
        x = xp.put(normal(4, 30, seed=seed))
        torch.testing.assert_close(compiled(x), every_call(x), rtol=0, atol=0)


@pytest.mark.processes
@pytest.mark.on("torch-cpu")
def test_the_first_call_of_a_process_may_be_compiled(xp):
    printed = run_python("""
import kbest, torch
best = torch.compile(lambda x: kbest.topk(x, 2).indices, fullgraph=True, backend="eager")
print(best(torch.tensor([1., 5, 3])).tolist())
""")
    assert printed == "[1, 2]\n"


def test_a_compiled_call_writes_its_status_and_offsets(xp, torch):
    def draw(logits, status, offsets, seed):
        return kbest.sample(logits, seed=seed, offset=offsets, next_offsets=offsets, status=status).tokens

    compiled, spoilt = torch.compile(draw, fullgraph=True, backend="aot_eager"), FIRST.copy()
    spoilt[2, 5] = np.nan
    logits, status, offsets = xp.put(spoilt), xp.new_status(4), xp.put(np.arange(4))
    for seed in range(3):
        expected = draw(logits, xp.new_status(4), offsets.clone(), seed)
        assert torch.equal(compiled(logits, status, offsets, seed), expected)
    assert status.tolist() == [0, 0, kbest.FaultKind.SCORE, 0]
    assert offsets.tolist() == [3, 4, 5, 6]


@pytest.mark.parametrize("options", [{}, {"offset": 3}], ids=str)
def test_compiled_draws_with_no_seed_differ(xp, torch, options):
    logits = xp.put(np.zeros((8, 1000), np.float32))
    draw = torch.compile(lambda x: kbest.sample(x, **options).tokens, fullgraph=True, backend="aot_eager")
    assert draw(logits).tolist() != draw(logits).tolist()


def test_a_compiled_decoder_steps_each_search(xp, torch):
    table = xp.put(normal(30, 30))

    def step(search, cache):
        cache[:, 0] += search.tokens.flatten()
        search.step(table[search.tokens])
        search.reorder_caches([cache], 1, offset=1)
        return search.scores

    def decode(step):
        search = kbest.BeamSearch(2, 30, like=table, beams=3, max_length=5, prompts=[[1], [2]])
        cache = table.new_zeros(6, 1)
        scores = [step(search, cache).tolist() for _ in range(5)]
        return scores, cache.tolist(), search.results()

    compiled = torch.compile(step, fullgraph=True, mode="reduce-overhead")
    assert [decode(compiled) for _ in range(3)] == [decode(step)] * 3


def test_opcheck_of_a_step(xp, torch):
    from kbest import torch_ops  # noqa: F401

    logits = xp.put(FIRST)
    search = kbest.BeamSearch(1, 30, like=logits, max_length=100)
    arguments = (search._state.token.zero_(), search._state.number, logits)
    checked = torch.library.opcheck(torch.ops.kbest.search_step, arguments, {"status": xp.new_status(1)})
    assert set(checked.values()) == {"SUCCESS"}


@pytest.mark.parametrize("strict", [False, True])
def test_export(xp, torch, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return every_call(x)

    widths = [{1: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(Model(), (xp.put(FIRST),), dynamic_shapes=widths, strict=strict)
    x = xp.put(normal(4, 46))
    torch.testing.assert_close(program.run_decompositions().module()(x), every_call(x), rtol=0, atol=0)


@pytest.mark.parametrize("strict", [False, True])
def test_export_of_a_step(xp, torch, strict):
    search, twin = (kbest.BeamSearch(1, 30, like=xp.put(FIRST)) for _ in range(2))

    class Model(torch.nn.Module):
        def forward(self, logits):
            search.step(logits)
            return search.tokens

    exported = torch.export.export(Model(), (xp.put(FIRST),), strict=strict).module()
    for logits in map(xp.put, (FIRST, SECOND)):
        twin.step(logits)
        assert torch.equal(exported(logits), twin.tokens)


@pytest.mark.processes
@pytest.mark.on("torch-cpu")
def test_an_exported_program_loads_in_another_process(xp, torch, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return kbest.topk(x, 2).indices

    torch.export.save(torch.export.export(Model(), (torch.zeros(3),)), tmp_path / "best.pt2")
    printed = run_python(f"""
import kbest.torch_ops, torch
print(torch.export.load("{tmp_path}/best.pt2").module()(torch.tensor([1., 5, 3])).tolist())
""")
    assert printed == "[1, 2]\n"


@pytest.mark.parametrize("name", CALLS)
def test_vmap(xp, torch, name):
    batch = xp.put(normal(4, 3, 30))
    expected = [torch.stack(parts) for parts in zip(*map(CALLS[name], batch.unbind(1)), strict=True)]
    torch.testing.assert_close(list(torch.vmap(CALLS[name], in_dims=1)(batch)), expected)


def test_vmap_shares_weights_and_hides_its_axis(xp, torch):
    batch, weight = xp.put(normal(3, 2, 30)), xp.put(FIRST)
    torch.testing.assert_close(torch.vmap(lambda h: kbest.project(h, weight))(batch), batch @ weight.T)
    with pytest.raises(ValueError, match="dim is -3"):
        torch.vmap(lambda x: kbest.topk(x, 1, -3))(batch)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients(xp, torch, name):
    def finite(x):
        return DIFFERENTIABLE[name](x)[0].nan_to_num(neginf=0)

    x = xp.put(FIRST).double().requires_grad_()
    assert torch.autograd.gradcheck(finite, x, fast_mode=True, nondet_tol=1e-9)
    assert torch.autograd.gradgradcheck(finite, x, fast_mode=True, nondet_tol=1e-9)


def test_compiled_gradients(xp, torch):
    def loss(x):
        return sum(call(x)[0].nan_to_num(neginf=0).square().sum() for call in DIFFERENTIABLE.values())

    x, compiled = xp.put(FIRST).requires_grad_(), torch.compile(loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(torch.autograd.grad(compiled(x), x), torch.autograd.grad(loss(x), x))


def test_per_example_gradients(xp, torch):
    gradients = torch.vmap(torch.func.grad(lambda row: kbest.topk(row, 1).values.sum()))(xp.put(FIRST))
    np.testing.assert_array_equal(xp.get(gradients), np.eye(30)[FIRST.argmax(-1)])


def test_indices_need_no_detach(xp, torch):
    def best(row):
        return row.gather(0, kbest.topk_indices(row, 1)).sum()

    x, expected = xp.put(FIRST[0]).requires_grad_(), np.eye(30)[FIRST[0].argmax()]
    for call in (best, torch.compile(best, fullgraph=True, backend="aot_eager")):
        np.testing.assert_array_equal(xp.get(torch.autograd.grad(call(x), x)[0]), expected)
    np.testing.assert_array_equal(xp.get(torch.func.grad(best)(x)), expected)
    batched = torch.func.grad(lambda rows: torch.vmap(best)(rows).sum())(x[None])
    np.testing.assert_array_equal(xp.get(batched[0]), expected)


def test_no_gradient_is_dropped_in_silence(xp, torch):
    x = xp.put(FIRST)
    with pytest.raises(ValueError, match="sample: logits requires grad"):
        torch.func.grad(lambda x: kbest.sample(x, seed=1).log_probs.sum())(x)
    with pytest.raises(ValueError, match="sample: logits requires grad"):
        torch.func.jvp(lambda x: kbest.sample(x, seed=1).log_probs, (x,), (x,))


def transforms(torch):
    """Each maps a function with one array for its result to a function of the same input."""
    func = torch.func

    def total(call):
        return lambda x: call(x).sin().sum()

    def with_duals(call, x):
        forward = torch.autograd.forward_ad
        with forward.dual_level():
            return forward.unpack_dual(call(forward.make_dual(x, x.cos()))).tangent

    def along_x(call):
        return lambda x: func.jvp(call, (x,), (x.cos(),))[1]

    return {
        "grad": lambda call: func.grad(total(call)),
        "vjp": lambda call: lambda x: func.vjp(call, x)[1](call(x).cos()),
        "jacrev": func.jacrev,
        "jacfwd": func.jacfwd,
        "dual": lambda call: lambda x: with_duals(call, x),
        "vmap-grad": lambda call: lambda x: func.vmap(func.grad(total(call)))(torch.stack([x, -x])),
        "grad-vmap": lambda call: lambda x: func.grad(total(func.vmap(call)))(torch.stack([x, -x])),
        "jvp-vmap": lambda call: lambda x: along_x(func.vmap(call))(torch.stack([x, -x])),
        "jvp-grad": lambda call: along_x(func.grad(total(call))),
        "jvp-jvp": lambda call: along_x(along_x(call)),
        "grad-grad": lambda call: func.grad(total(func.grad(total(call)))),
    }


# The calls of DIFFERENTIABLE in PyTorch's own operators.
TORCHS_OWN = {
    "topk": lambda x: x.topk(3).values,
    "topk-lengths": lambda x: (
        x.masked_fill(x.new_tensor([0, 1, 2, 3])[:, None] >= (x[0] > 0) + 2, -np.inf).topk(3, 0).values
    ),
    "topk-scalar": lambda x: x[0, 0].topk(1).values,
    "sort": lambda x: x.sort(0, True).values,
    "kth_value": lambda x: x.kthvalue(5).values,
    "kth_value-keepdim": lambda x: x.kthvalue(3, 0, keepdim=True).values,
    "cumsum": lambda x: x.cumsum(0),
    "cumsum-exclusive": lambda x: x.cumsum(-1) - x,
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(0),
    "project": lambda x: x[:2] @ x[1:].T + x[0, :3],
    "project-tokens": lambda x: x @ (x * 2)[[3, 0, 3]].T,
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_every_transform_gives_torchs_own_derivatives(xp, torch, name):
    def finite(call):
        return lambda x: call(x).clamp(min=-1e3)

    x, ours = xp.put(FIRST).double(), finite(lambda x: DIFFERENTIABLE[name](x)[0])
    for label, transform in transforms(torch).items():
        expected = transform(finite(TORCHS_OWN[name]))(x)
        torch.testing.assert_close({label: transform(ours)(x)}, {label: expected})


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_transform_keeps_the_bits_of_the_result(xp, torch, name):
    x, call = xp.put(FIRST), DIFFERENTIABLE[name]
    for dtype in (torch.float32, torch.bfloat16):
        result = torch.func.vjp(lambda x: call(x)[0], x.to(dtype))[0]
        torch.testing.assert_close(result, call(x.to(dtype))[0], rtol=0, atol=0)


@pytest.mark.parametrize("call", [kbest.softmax, kbest.log_softmax])
def test_masked_items_give_no_nan_under_a_transform(xp, torch, call):
    x = xp.put(np.float32([[0, -np.inf, 1], [-np.inf] * 3]))
    loss = lambda x: call(x).exp().square().sum()  # noqa: E731
    expected = torch.autograd.grad(loss(x.requires_grad_()), x)[0]
    torch.testing.assert_close(torch.func.grad(loss)(x.detach()), expected)
    assert expected.isfinite().all()


def test_a_transform_may_be_compiled(xp, torch):
    def loss(x):
        return sum(call(x)[0].clamp(min=-9).square().sum() for call in DIFFERENTIABLE.values())

    x, step = xp.put(FIRST), torch.func.grad_and_value(loss)
    torch.testing.assert_close(torch.compile(step, fullgraph=True, backend="aot_eager")(x), step(x))


# PyTorch's own softmax needs its result for the gradient, and refuses too.
@pytest.mark.parametrize("name", [name for name in DIFFERENTIABLE if "softmax" not in name])
def test_a_result_may_be_edited_in_place(xp, torch, name):
    def loss(call, x):
        result = call(x)
        result /= 2
        return result.clamp_(min=-9).sin().sum()

    x, ours = xp.put(FIRST).requires_grad_(), lambda x: DIFFERENTIABLE[name](x)[0]
    expected = torch.autograd.grad(loss(TORCHS_OWN[name], x), x)[0]
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for total in (loss(ours, x), loss(compiled, x)):
        torch.testing.assert_close(torch.autograd.grad(total, x)[0], expected)
    torch.testing.assert_close(torch.func.grad(lambda x: loss(ours, x))(x), expected)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_result_from_no_grad_may_gain_a_gradient_in_place(xp, torch, name):
    with torch.no_grad():
        result = DIFFERENTIABLE[name](xp.put(FIRST))[0]
    bias = result.new_zeros((), requires_grad=True)
    result += bias
    assert torch.autograd.grad(result.sum(), bias)[0] == result.numel()


def test_an_edited_softmax_gives_no_wrong_gradient(xp, torch):
    probabilities = kbest.softmax(xp.put(FIRST).requires_grad_())
    probabilities /= 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        probabilities.sum().backward()


def draw_with_numbers(x, share, count):
    floats = ("temperature", "top_p", "repetition_penalty", "presence_penalty", "frequency_penalty")
    options = dict.fromkeys(floats, share) | {"min_p": share / 9, "epsilon": share / 99}
    options |= dict.fromkeys(("top_k", "seed", "offset", "top_log_probs"), count)
    return kbest.sample(x, repeated_tokens=(x[:, :3] > 0).int(), **options)


def step_with_numbers(x, share, count):
    options = {"temperature": share, "repetition_penalty": 1 + share, "pad_token": count}
    arrays = {"repeated_tokens": (x[0, :3] > 0).int(), "finished": x[:2, :2] > 0}
    return kbest.beam_step(x.view(2, 2, 30), x[:2, :2], count, **options, **arrays)


def select_with_numbers(x, share, count):
    values, indices = kbest.topk(x, count)
    merged = kbest.topk_merge([values, values], [indices, indices], count, offsets=[0, count])
    limited = kbest.sample(x, top_k=indices[:, 0], max_top_k=count, seed=2**63 + count)
    logits = kbest.project(x, x.repeat(8, 1), tokens=[0, count])
    return *merged, *limited, logits, *kbest.kth_value(x, count), kbest.topk_indices(x, count)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize("call", [draw_with_numbers, step_with_numbers, select_with_numbers])
def test_numbers_may_change_between_compiled_calls(xp, torch, call, backend):
    options = {"mode": "reduce-overhead"} if backend == "inductor" else {"backend": backend}
    x, compiled = xp.put(FIRST), torch.compile(call, fullgraph=True, **options)
    for count in range(2, 15):
        # The second call shows the compiler which numbers change.
        with torch.compiler.set_stance("fail_on_recompile" if count > 3 else "default"):
            for share in [count / 15] * 3:  # enough for a CUDA graph to be captured and replayed
                torch.testing.assert_close(compiled(x, share, count), call(x, share, count), rtol=0, atol=0)


def test_changing_numbers_may_be_numpys(xp, torch):
    def draw(x, temperature, count):
        return *kbest.sample(x, temperature=temperature, seed=count), *kbest.topk(x, count)

    x, compiled = xp.put(FIRST), torch.compile(draw, fullgraph=True, backend="aot_eager")
    for numbers in zip(np.linspace(0.5, 2, 12), np.arange(2, 14), strict=True):
        torch.testing.assert_close(compiled(x, *numbers), draw(x, *numbers), rtol=0, atol=0)


def test_a_changing_number_is_still_checked(xp, torch):
    def draw(x, temperature):
        return kbest.sample(x, temperature=temperature, seed=1).tokens

    x, compiled = xp.put(FIRST), torch.compile(draw, fullgraph=True, dynamic=True, backend="aot_eager")
    assert compiled(x, 0.0).tolist() == FIRST.argmax(-1).tolist()
    with pytest.raises(ValueError, match="temperature is -1"):
        compiled(x, -1.0)


def test_the_numbers_of_a_search_may_change_between_compiled_steps(xp, torch):
    def step(search, logits, cache, slot, offset):
        search.step(logits, slots=[slot])
        search.reorder_caches([cache], 1, offset=offset, slots=[slot])

    def decode(step):
        search = kbest.BeamSearch(12, 30, like=xp.put(FIRST), beams=4)
        caches = [xp.put(normal(4, 20)) for _ in range(12)]
        for slot, cache in enumerate(caches):
            step(search, xp.put(normal(4, 30, seed=slot)), cache, slot, slot)
        return search.tokens, caches

    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(decode(compiled), decode(step), rtol=0, atol=0)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_batch_of_gradients_passes_at_once(xp, torch, name):
    x, jacobian = xp.put(FIRST), torch.autograd.functional.jacobian
    found = jacobian(lambda x: DIFFERENTIABLE[name](x)[0], x, vectorize=True)
    torch.testing.assert_close(found, jacobian(TORCHS_OWN[name], x, vectorize=True))


def test_an_empty_vocabulary_has_a_gradient(xp, torch):
    x = xp.put(FIRST).requires_grad_()
    assert not torch.autograd.grad(kbest.project(x, x[:0], x[0, :0]).sum(), x)[0].any()


def test_a_call_on_empty_rows_may_be_linearised(xp, torch):
    x = xp.put(FIRST)[:, :0]
    assert torch.func.linearize(kbest.softmax, x)[1](x).shape == (4, 0)


@pytest.mark.parametrize("items", [[1.7], [True], [np.float32(1)], [np.True_]], ids=repr)
def test_a_list_of_indices_takes_only_integers_when_watched(xp, torch, items):
    x = xp.put(FIRST)
    with pytest.raises(TypeError, match="project: an item of tokens is of type"):
        kbest.project(x.clone().requires_grad_(), x, tokens=items)
    search = kbest.BeamSearch(2, 30, like=x)
    with (
        torch.autograd.forward_ad.dual_level(),
        pytest.raises(TypeError, match="an item of slots is of type"),
    ):
        search.step(x, slots=items)
