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


def test_no_gradient_is_dropped_in_silence(xp, torch):
    x = xp.put(FIRST)
    with pytest.raises(ValueError, match="sample: logits requires grad"):
        torch.func.grad(lambda x: kbest.sample(x, seed=1).log_probs.sum())(x)
    with pytest.raises(ValueError, match="sample: logits requires grad"):
        torch.func.jvp(lambda x: kbest.sample(x, seed=1).log_probs, (x,), (x,))
    with pytest.raises(ValueError, match="only in reverse mode"):
        torch.func.jvp(kbest.softmax, (x,), (x,))
