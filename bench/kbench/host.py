"""Facts about the CPU that a run is on."""

import os
import platform
import re
from pathlib import Path


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


def default_threads() -> list[int]:
    return sorted({1, min(16, len(os.sched_getaffinity(0)))})
