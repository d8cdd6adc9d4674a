"""Holds the contenders on a CPU to one instruction set."""

import os
from pathlib import Path

from ..native import Library, UnsupportedError, load_package


def hold_peers(name: str) -> None:
    """CTranslate2, torch and their libraries read these once, and child processes inherit them."""
    os.environ["ATEN_CPU_CAPABILITY"] = name
    for variable in ("CT2_FORCE_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA"):
        os.environ[variable] = name.upper()


def hold_kbest(name: str, build: Path) -> None:
    """The choice is Highway's, so the package follows the benchmark's library only if they share that."""
    load_package()
    if "/libhwy.so" not in Path("/proc/self/maps").read_text(encoding="utf-8"):
        raise UnsupportedError("--vectors needs a Python package that links Highway as a shared library")
    Library("operators", [build / "contenders"]).use_vectors(name)
