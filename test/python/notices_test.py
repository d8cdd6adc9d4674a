"""scripts/notices.py, on made-up installations."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/notices.py"

SYSTEM = {
    "share/doc/libcli11-dev/copyright": "cli11's",
    "share/doc/libfmt-dev/copyright": "fmt's",
    "share/doc/libgomp1/copyright": "See /usr/share/common-licenses/GPL-3.",
    "share/doc/libhwy-dev/copyright": "Highway's",
    "share/doc/libicu-dev/copyright": "ICU's",
    "share/doc/libsentencepiece-dev/copyright": "SentencePiece's",
    "share/doc/libspdlog-dev/copyright": "spdlog's",
    "share/doc/nlohmann-json3-dev/copyright": "JSON's",
    "share/common-licenses/GPL-3": "the GPL",
    "share/common-licenses/Apache-2.0": "Apache's",
    "site/nanobind-9.dist-info/METADATA": "Name: nanobind",
    "site/nanobind-9.dist-info/RECORD": "nanobind-9.dist-info/licenses/LICENSE,,\nnanobind/tsl/robin_map.h,,",
    "site/nanobind-9.dist-info/licenses/LICENSE": "nanobind's",
    "site/nanobind/tsl/robin_map.h": "/* Copyright Robin */\nint map;",
    "cuda/EULA.txt": "the toolkit's",
    "cuda/include/cccl/cub/one.cuh": "/* Copyright Cub */\n// What it does.\nint one; // Copyright Nobody",
    "cuda/include/cccl/cub/two.cuh": "/* Copyright Cub */\nint two;",
    "cuda/include/cccl/cuda/std/limits": "// Copyright Std\n// SPDX-License-Identifier: Apache-2.0\nint n;",
    "cuda/include/nvtx3/ranges.h": "/* Copyright Ranges */",
}
NOTICES = {
    "cccl": "/* Copyright Cub */\n\n// Copyright Std\n// SPDX-License-Identifier: Apache-2.0\n\n",
    "cli11": "cli11's",
    "common-licenses/Apache-2.0": "Apache's",
    "common-licenses/GPL-3": "the GPL",
    "cuda": "the toolkit's",
    "libfmt": "fmt's",
    "libgomp": "See /usr/share/common-licenses/GPL-3.",
    "libhwy": "Highway's",
    "libicu": "ICU's",
    "libsentencepiece": "SentencePiece's",
    "libspdlog": "spdlog's",
    "nanobind": "nanobind's",
    "nlohmann_json": "JSON's",
    "nvtx": "/* Copyright Ranges */\n\n",
    "robin_map": "/* Copyright Robin */\n\n",
}
WHEEL = {
    "kbest/_native.abi3.so": (
        "nanobind N3CLI3AppE N3cub6KernelE cudaErrorInvalidValue NVTX_INJECTION64_PATH [json.exception."
    ),
    **{f"kbest.libs/lib{name}.so.1": "" for name in ("fmt-1a", "gomp", "hwy_contrib-2b", "spdlog-3c")},
    **{f"kbest.libs/lib{name}-5e.so.72": "" for name in ("icudata", "icui18n", "icuuc", "sentencepiece")},
    **{f"kbest.libs/notices/{name}": text for name, text in NOTICES.items()},
}


def write(root, files, without=None):
    for name, text in files.items():
        if without is None or not name.startswith(without):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)


def missing_after(root, *arguments, own=""):
    """The names that the script fails for."""
    environment = {**os.environ, "PYTHONPATH": str(root / "site"), "KBEST_NOTICES": own}
    command = [sys.executable, "-S", SCRIPT, *arguments]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert (done.returncode == 0) == (done.stderr == "")
    return done.stderr and done.stderr.split("missing from the wheel: ")[1].split(". Install")[0]


def collect(root, own=""):
    options = ["--share", "share", "--cli11", "--translate", "--cuda", "cuda", "cuda/include"]
    return missing_after(root, "collect", "out", *options, own=own)


def collected(root):
    files = filter(Path.is_file, (root / "out").rglob("*"))
    return {str(path.relative_to(root / "out")): path.read_text() for path in files}


@pytest.mark.parametrize(
    "move",
    [
        ("", ""),
        ("include/cccl/", "include/"),
        ("EULA.txt", "dist-info/nvidia_cuda_runtime-13.0.dist-info/licenses/License.txt"),
        ("cuda/EULA.txt", "share/doc/cuda-cudart-13-0/copyright"),
    ],
    ids=["installer", "cuda-12", "pip", "apt"],
)
def test_every_notice_is_collected(tmp_path, move):
    write(tmp_path, {name.replace(*move): text for name, text in SYSTEM.items()})
    assert collect(tmp_path) == ""
    assert collected(tmp_path) == NOTICES


def test_a_build_needs_no_notices_for_the_parts_that_it_lacks(tmp_path):
    write(tmp_path, SYSTEM, without="cuda")
    assert missing_after(tmp_path, "collect", "out", "--share", "share", "--cli11") == ""
    assert NOTICES.keys() - collected(tmp_path).keys() == {
        "cccl",
        "common-licenses/Apache-2.0",
        "cuda",
        "libicu",
        "libsentencepiece",
        "nlohmann_json",
        "nvtx",
    }


@pytest.mark.parametrize(
    ("absent", "name"),
    [
        ("share/doc/libhwy-dev", "libhwy"),
        ("share/doc/nlohmann-json3-dev", "nlohmann_json"),
        ("share/common-licenses/GPL-3", "common-licenses/GPL-3"),
        ("site/nanobind-9.dist-info/licenses", "nanobind"),
        ("site/nanobind/tsl", "robin_map"),
        ("cuda/EULA.txt", "cuda"),
        ("cuda/include/cccl/cub", "cccl"),
        ("cuda/include/nvtx3", "nvtx"),
    ],
)
def test_a_missing_notice_fails_until_it_is_supplied(tmp_path, absent, name):
    write(tmp_path, SYSTEM, without=absent)
    assert collect(tmp_path) == name
    write(tmp_path, {f"own/{name}": NOTICES[name]})
    assert collect(tmp_path, own="own") == ""
    assert collected(tmp_path) == NOTICES


@pytest.mark.parametrize("name", NOTICES)
def test_the_check_needs_each_notice(tmp_path, name):
    write(tmp_path, WHEEL, without=f"kbest.libs/notices/{name}")
    assert missing_after(tmp_path, "check", ".") == name


def test_the_check_finds_a_library_that_nobody_listed(tmp_path):
    write(tmp_path, WHEEL)
    assert missing_after(tmp_path, "check", ".") == ""
    write(tmp_path, {"kbest.libs/libomp-4d.so.5": ""})
    assert missing_after(tmp_path, "check", ".") == "libomp"
