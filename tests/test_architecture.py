"""The shape that docs/architecture.md describes."""

import ast
import graphlib
from inspect import get_annotations

import pytest
from helpers import ROOT
from small_targets import WALKS, job_for

from dmcmc_cli.inference.model import Model
from dmcmc_cli.inference.walk import Walk

PACKAGE = ROOT / "dmcmc_cli"
LAYERS = [
    "arrays errors limits timing",
    "files",
    "schema",
    "compiled",
    "diagnostics",
    "inference",
    "models",
    "config",
    "commands",
    "report",
    "cli",
    "__main__",
]


def imports():
    """Each module's imports of our own, wherever they stand: in functions and for types too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{name} has a relative import"
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {module if module in paths else node.module for module in inner}
    return {name: found & paths.keys() for name, found in graph.items()}


def test_there_is_no_import_cycle():
    graph = imports()
    assert "dmcmc_cli.commands.sweep" in graph["dmcmc_cli.commands.api"]  # inside a function
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 100


def test_imports_point_down_the_layers():
    heights = {part: height for height, layer in enumerate(LAYERS) for part in layer.split()}

    def height(module):
        return heights[module.split(".")[1]] if "." in module else -1

    graph = imports()
    assert [(a, b) for a in graph for b in graph[a] if height(b) > height(a)] == []


def test_the_contracts_are_small():
    def public(names):
        return {name for name in names if name[0] != "_"}

    assert len(public([*vars(Model), *get_annotations(Model)])) <= 11
    assert len(public(dir(Walk)) - public(dir(tuple)) - set(Walk._fields)) <= 12


@pytest.mark.parametrize(("name", "neighborhood"), WALKS, ids=str)
def test_a_model_cannot_be_changed(name, neighborhood):
    with pytest.raises(AttributeError, match="cannot change"):
        job_for(name, neighborhood).model.notes = []
