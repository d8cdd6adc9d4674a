"""Sibling folders of source/ include each other in one direction only. The build keeps the layers apart."""

import graphlib
import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "source"


def included_siblings(folder):
    prefix = "".join(f"{part}/" for part in folder.parent.relative_to(SOURCE).parts)
    texts = (path.read_text() for path in folder.rglob("*") if path.suffix in (".h", ".cpp", ".cuh", ".cu"))
    names = {name for text in texts for name in re.findall(rf'^#include "{prefix}(\w+)/', text, re.MULTILINE)}
    return names - {folder.name}


def test_no_folders_of_the_operators_include_each_other_in_a_circle():
    assert "topk" in included_siblings(SOURCE / "sort")
    assert "state" in included_siblings(SOURCE / "decode/beam_search/caches")
    for parent in (SOURCE, *filter(Path.is_dir, SOURCE.rglob("*"))):
        graph = {folder.name: included_siblings(folder) for folder in parent.iterdir() if folder.is_dir()}
        graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which names the folders
