"""The `xp` fixture runs a test with every framework on every device. Select with -m: "torch and not gpu"."""

import functools
import importlib
import os

import kbest
import numpy as np
import pytest
from backends import make_backend
from shouting_model import write_shouting_folder

# By default JAX takes most of a GPU's memory, and the other frameworks share the card here.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

BACKENDS = {
    "numpy": [],
    "torch-cpu": [pytest.mark.torch],
    "torch-gpu": [pytest.mark.torch, pytest.mark.gpu],
    "cupy-gpu": [pytest.mark.cupy, pytest.mark.gpu],
    "jax-cpu": [pytest.mark.jax],
    "jax-gpu": [pytest.mark.jax, pytest.mark.gpu],
}


def pytest_generate_tests(metafunc):
    if "xp" not in metafunc.fixturenames:
        return
    only = metafunc.definition.get_closest_marker("on")
    names = [name for name in BACKENDS if only is None or any(word in name for word in only.args)]
    metafunc.parametrize("xp", [pytest.param(name, marks=BACKENDS[name]) for name in names], indirect=True)


def skip_unless_required(reason):
    (pytest.fail if os.environ.get("KBEST_REQUIRE_GPU") == "1" else pytest.skip)(reason)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def where(request):
    """Each device of a Translator, which needs no framework."""
    if request.param == "cuda" and kbest.gpu_count() == 0:
        skip_unless_required(f"no GPU: {kbest.why_no_gpu()}")
    return request.param


@pytest.fixture
def xp(request):
    backend = make_backend(request.param)
    if isinstance(backend, str):
        skip_unless_required(backend)
    yield backend
    # Bad data that nobody heard of fails the test that met it, and not some later one.
    if backend.is_asynchronous:
        kbest.synchronize(backend.put(np.zeros(1, np.float32)))


@pytest.fixture
def device(xp):
    """PyTorch's name for the device of `xp`."""
    return "cuda" if xp.on_gpu else "cpu"


@pytest.fixture
def compare(caplog):
    """See hf_compare.py, which needs Transformers."""
    caplog.set_level("INFO", "kbest.hf")
    return functools.partial(importlib.import_module("hf_compare").compare, caplog)


@pytest.fixture(scope="session")
def shouting_folder(tmp_path_factory):
    return write_shouting_folder(tmp_path_factory.mktemp("shouting"))


@pytest.fixture(scope="session")
def shouter(shouting_folder):
    """See shouting_model.py."""
    return kbest.Translator(shouting_folder, device="cpu", threads=1)
