"""PyTorch may rename any of its private names. kbest then takes a slower path to the same results."""

import ast
import re
from pathlib import Path

import kbest
import pytest
from processes import run_python

PACKAGE = Path(kbest.__file__).parent
PRIVATE = PACKAGE / "_interop/torch_private.py"
# With each, the modules that lead to it.
NAMES = sorted(
    {
        ".".join(parts[: end + 1])
        for path in re.findall(r'\(torch, "([\w.]+)"\)', PRIVATE.read_text())
        for parts in [path.split(".")]
        for end in range(len(parts))
        if end > 0 and parts[end].startswith("_")
    }
    | {"Tensor.__dlpack_c_exchange_api__"}
)

# After a rename PyTorch itself still works. So a name is gone only while kbest looks for it.
PROGRAM = """
import functools, os, sys, traceback
import kbest, torch, torch._dynamo
from torch.fx.experimental.proxy_tensor import make_fx

def check(name):
    *path, last = name.split(".")
    owner = functools.reduce(getattr, path, torch)
    kept = vars(owner).get(last)
    if kept is not None:
        delattr(owner, last)
    from kbest import torch_ops
    kbest.empty_cache(torch.zeros(1))
    if kept is not None:
        setattr(owner, last, kept)

    close = torch.testing.assert_close
    with torch.cuda.stream(torch.cuda.Stream() if DEVICE == "cuda" else None):
        x, other = torch.randn(2, 4, 30, device=DEVICE)
        close(tuple(kbest.topk(x, 3)), tuple(x.topk(3)))
        close(kbest.project(x, other), x @ other.T, atol=1e-4, rtol=1e-4)
        assert torch.equal(kbest.sample(x, temperature=0).tokens, x.argmax(-1))
        search = kbest.BeamSearch(4, 30, like=x, beams=1)
        search.step(x)
        assert torch.equal(search.tokens.flatten(), x.argmax(-1)) and not search.is_done()

        ours, theirs = (lambda x: kbest.softmax(x)), (lambda x: x.softmax(-1))
        leaf = x.clone().requires_grad_()
        close(*(torch.autograd.grad(call(leaf), leaf, other) for call in (ours, theirs)))
        close(torch.func.jvp(ours, (x,), (other,)), torch.func.jvp(theirs, (x,), (other,)))
        close(*(torch.func.linearize(call, x)[1](other) for call in (ours, theirs)))
        sums = kbest.cumsum(leaf), leaf.cumsum(-1)
        close(*(torch.autograd.grad(one, leaf, other[None], is_grads_batched=True) for one in sums))
        close(torch.vmap(ours)(x), theirs(x))
        close(make_fx(ours)(x)(other), theirs(other))
        if hasattr(torch.jit, "trace"):
            close(torch.jit.trace(ours, x)(other), theirs(other))
        close(torch.compile(ours, fullgraph=True, backend="eager")(x), theirs(x))
        kbest.synchronize(x)

for name in NAMES:
    if os.fork() == 0:
        try:
            check(name)
            print(name, flush=True)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.wait()
"""


@pytest.mark.processes
@pytest.mark.on("torch")
def test_each_private_name_may_be_missing(xp):
    assert "_C._dynamo.guards._empty_strided_cpu" in NAMES
    settings = f"NAMES, DEVICE = {NAMES}, {'cuda' if xp.on_gpu else 'cpu'!r}"
    # The parent must not touch CUDA, or its children could not.
    assert run_python(settings + PROGRAM, PYTORCH_NVML_BASED_CUDA_CHECK="1").split() == NAMES


def test_only_one_file_uses_private_names():
    def is_ours(owner):
        return isinstance(owner, ast.Name) and owner.id in ("self", "torch_ops")

    for path in {*PACKAGE.glob("*.py"), *PACKAGE.glob("_interop/*.py")} - {PRIVATE}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr):
                assert is_ours(node.value), f"{path.name}: {ast.unparse(node)}"
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert not re.search(r"\btorch\b(?<!\.torch).*[. ]_", ast.unparse(node)), path.name
