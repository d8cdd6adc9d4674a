"""The folders of source/ include each other in one direction only. The build keeps the layers apart."""

import graphlib
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2] / "source"


def included_folders(folder):
    texts = (path.read_text() for path in folder.rglob("*") if path.suffix in (".h", ".cpp", ".cuh", ".cu"))
    return {name for text in texts for name in re.findall(r'^#include "(\w+)/', text, re.MULTILINE)} - {
        folder.name
    }


def test_no_folders_of_the_operators_include_each_other_in_a_circle():
    graph = {folder.name: included_folders(folder) for folder in SOURCE.iterdir() if folder.is_dir()}
    assert "topk" in graph["sort"]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))
