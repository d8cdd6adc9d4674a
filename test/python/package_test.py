"""The package as a guest in a process: its imports, symbols and threads."""

import ast
import graphlib
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kbest
import numpy as np
import pytest
from backends import normal, stable_topk
from processes import run_python


def test_no_framework_is_imported():
    run_python("""
import sys, kbest
assert not {"numpy", "torch", "cupy", "jax"} & sys.modules.keys()
import numpy
kbest.topk(numpy.zeros(4), 1)
assert not {"torch", "cupy", "jax"} & sys.modules.keys()
""")


def imports_among(package):
    """For each file of a package, the others that it imports anywhere, even in a function or for types."""
    paths = [*package.rglob("*.py"), *package.rglob("*.pyi")]
    parts = {path: path.relative_to(package.parent).with_suffix("").parts for path in paths}
    modules = {".".join(parts[path]).removesuffix(".__init__"): path for path in paths}
    graph = {}
    for module, path in modules.items():
        names = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                above = parts[path][: -node.level] if node.level else ()
                source = ".".join(filter(None, (*above, node.module)))
                for alias in node.names:
                    names.add(f"{source}.{alias.name}" if f"{source}.{alias.name}" in modules else source)
        graph[module] = names & modules.keys()
    return graph


def test_no_imports_form_a_circle():
    graph = imports_among(Path(kbest.__file__).parent)
    assert "kbest.torch_ops" in graph["kbest._interop.torch_eager"]  # an import inside a function
    graphlib.TopologicalSorter(graph).prepare()  # its CycleError names the files


def test_a_circle_of_imports_would_be_found(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/first.py").write_text("from . import second")
    (tmp_path / "own/second.py").write_text("def late():\n    from own.first import name")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports_among(tmp_path / "own")).prepare()


def test_the_module_exports_one_symbol_and_needs_no_framework():
    path = kbest._native.__file__
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", path], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__native"]
    dynamic = subprocess.check_output(["readelf", "--dynamic", path], text=True)
    needed = " ".join(line for line in dynamic.splitlines() if "(NEEDED)" in line)
    assert "libc.so" in needed
    assert not any(name in needed for name in ("torch", "c10", "cudart", "libcuda", "cublas"))


@pytest.mark.torch
@pytest.mark.processes
@pytest.mark.parametrize("imports", ["kbest, torch", "torch, kbest"])
def test_beside_torch_in_either_order(imports):
    pytest.importorskip("torch")
    run_python(f"""
import {imports}
x = torch.randn(64, 2**16)
for _ in range(3):
    assert torch.equal(kbest.topk(x, 4).values, x.topk(4).values)
runtimes = {{line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}}
assert len(runtimes) == 1, runtimes
""")


@pytest.mark.processes
@pytest.mark.on("torch-gpu")
def test_one_cublas_serves_torch_and_kbest(xp):
    run_python("""
import kbest, torch
x = torch.randn(256, 256, device="cuda")
torch.testing.assert_close(kbest.project(x, x), x @ x.T, atol=1e-3, rtol=1e-3)
copies = {line.split()[-1] for line in open("/proc/self/maps") if "libcublas.so" in line}
assert len(copies) == 1, copies
""")


def test_the_gil_is_released():
    # With no forced switch, the other thread can run only while this one lets go of the GIL by itself.
    x = normal(2**20)
    gate, passed = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: passed.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.release()
        ran_meanwhile = any(kbest.topk(x, 1) and passed for _ in range(20000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_meanwhile


def test_threads_share_an_input():
    x = normal(4, 32000)
    expected = stable_topk(x, 64)[1]
    with ThreadPoolExecutor(4) as pool:
        for k, result in enumerate(pool.map(lambda k: kbest.topk(x, k), range(64))):
            np.testing.assert_array_equal(result.indices, expected[:, :k])


def test_a_call_keeps_no_reference():
    x, lengths = normal(2, 4), np.array([1, 2])
    before = sys.getrefcount(x), sys.getrefcount(lengths)
    kbest.topk(x, 1, lengths=lengths)
    with pytest.raises(ValueError, match="k is 5"):
        kbest.topk(x, 5, lengths=lengths)
    assert (sys.getrefcount(x), sys.getrefcount(lengths)) == before


def test_calls_go_on_after_empty_cache(xp):
    host = normal(4, 3000)
    x = xp.put(host)
    kbest.topk(x, 8)
    kbest.empty_cache(x)
    np.testing.assert_array_equal(xp.get(kbest.topk(x, 8).indices), stable_topk(host, 8)[1])


def test_gpus_are_counted_or_explained():
    assert (kbest.gpu_count() == 0) == bool(kbest.why_no_gpu())
    assert kbest.with_cuda or kbest.gpu_count() == 0


def test_the_example_in_the_guide_runs():
    guide = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    names = {}
    exec(guide.split("```python")[1].split("```")[0], names)
    assert names["indices"].shape == (2, 4, 8)
    assert len(names["best"]) == 5


def test_the_package_carries_its_types():
    files = {path.name for path in Path(kbest.__file__).parent.iterdir()}
    assert {"py.typed", "_native.pyi"} <= files
    stub = ast.parse((Path(kbest.__file__).parent / "_native.pyi").read_text())
    declared = {node.name for node in stub.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    assert declared == {*kbest._native.fields, "Glossary"} | {
        name for name, value in vars(kbest._native).items() if callable(value) and name[0] != "_"
    }


def test_options_show_in_signatures_and_docstrings():
    parameters = inspect.signature(kbest.beam_step).parameters
    assert list(parameters)[:4] == ["logits", "beam_scores", "k", "is_log_probs"]
    assert (parameters["temperature"].default, parameters["finished"].default) == (1.0, None)
    assert inspect.signature(kbest.BeamSearch).parameters["stop_rule"].default == "exact"
    assert "top_p: The share" in kbest.sample.__doc__


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="topk: got an unexpected keyword argument 'length'"):
        kbest.topk(np.zeros(3), 1, length=2)
