"""Checks kernels against two rules of the PTX manual, whose breach a run would seldom show.

Usage: ptx_rules.py BUILD [SOURCE...]

It compiles the library's CUDA files for sm_90a, or those whose paths end as given, and follows every branch.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "source"
GLOBAL_ACCESS = re.compile(r"(ld|st|atom|red|cp\.async)\.\S*global")
# A kernel ends a load's line with this comment to promise that no kernel in flight writes there.
SETTLED_LOAD = re.compile(r"(@\S+\s+)?(ld|cp\.async)\.[^;]*;\s*// settled")


class Kernel:
    def __init__(self, text):
        self.name = text.partition("(")[0].strip()
        self.lines = [line.strip() for line in text.splitlines()]
        self.labels = {line.partition(":")[0]: i for i, line in enumerate(self.lines) if line.startswith("$")}

    def places_of(self, instruction):
        return [i for i, line in enumerate(self.lines) if instruction in line]

    def successors(self, place):
        line = self.lines[place]
        if jump := re.search(r"\bbrx\.idx\S*\s+\S+,\s*(\S+);", line):
            table = " ".join(self.lines[self.labels[jump[1]] :]).partition(";")[0]
            return [self.labels[label] for label in re.findall(r"\$\w+", table)[1:]]
        jump = re.search(r"\bbra(?:\.uni)?\s+(\S+);", line)
        goes_on = line.startswith("@") or not (jump or re.match(r"(ret|exit|trap);", line))
        return ([self.labels[jump[1]]] if jump else []) + ([place + 1] if goes_on else [])

    def reachable(self, start, barriers=()):
        """The lines that can run after `start`, up to the barriers."""
        seen, open_places = set(), [start]
        while open_places:
            place = open_places.pop()
            if place not in seen and place not in barriers and place < len(self.lines):
                seen.add(place)
                open_places += self.successors(place)
        return [self.lines[place] for place in sorted(seen)]

    def breaches(self):
        # A kernel that starts early sees its predecessor's writes only after the wait.
        if waits := self.places_of("griddepcontrol.wait"):
            for line in filter(GLOBAL_ACCESS.search, self.reachable(0, set(waits))):
                if not SETTLED_LOAD.fullmatch(line):
                    yield f"{self.name}: before griddepcontrol.wait: {line}"
        # Nothing says that a store to another block survives the exit of its own.
        for store in self.places_of("st.async"):
            if not any("barrier.cluster.wait" in line for line in self.reachable(store)):
                yield f"{self.name}: no cluster barrier after: {self.lines[store]}"


def kernels_of(entry):
    compiler, *words = shlex.split(entry["command"])
    flags = [
        word for word in words if word.startswith(("-I", "-D", "-std", "--expt", "--extended", "-ccbin"))
    ]
    with tempfile.NamedTemporaryFile("r", suffix=".ptx") as output:
        command = [compiler, *flags, "-arch=compute_90a", "-ptx", entry["file"], "-o", output.name]
        subprocess.run(command, cwd=entry["directory"], check=True)
        ptx = Path(output.name).read_text()
    return [Kernel(text) for text in ptx.split(".entry")[1:]]


def files_of(entry):
    """The file that it compiles, or those that its batch includes."""
    file = Path(entry["file"])
    is_batch = re.fullmatch(r"kernels_\d+\.cu", file.name)
    return [SOURCES / name for name in re.findall(r'"(.*)"', file.read_text())] if is_batch else [file]


def main(build, *endings):
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    chosen = {
        file: entry | {"file": file}
        for entry in entries
        for file in files_of(entry)
        if file.resolve().is_relative_to(SOURCES) and str(file).endswith(endings or ".cu")
    }
    with ThreadPoolExecutor(cpu_count()) as pool:
        kernels = [kernel for some in pool.map(kernels_of, chosen.values()) for kernel in some]
    breaches = [breach for kernel in kernels for breach in kernel.breaches()]
    waiting = sum(bool(kernel.places_of("griddepcontrol.wait")) for kernel in kernels)
    storing = sum(bool(kernel.places_of("st.async")) for kernel in kernels)
    print(
        *breaches, f"{len(kernels)} kernels: {waiting} start early, {storing} store to other blocks", sep="\n"
    )
    return 0 if waiting and storing and not breaches else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
