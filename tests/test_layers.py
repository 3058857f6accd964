"""Imports point down only, and slow libraries wait until they are needed."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import eegcomplete

PACKAGE = Path(eegcomplete.__file__).parent
LAYERS = {"tensor": 1, "signals": 2, "recordings": 3, "datasets": 3, "viz": 4, "apps": 5}
# The parts of `signals`. Each imports only those before it, and the plain files beside them.
STAGES = (
    "model",
    "scan",
    "solve",
    "robust",
    "learn",
    "faults",
    "dead",
    "lowrank",
    "pipeline",
    "online",
)


def imports(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_of(layer):
    """Yield (file, imported name), with the top-level names traced to where they are defined."""
    homes = {name.rpartition(".")[2]: name for name in imports(PACKAGE / "__init__.pyi")}
    files = [*(PACKAGE / layer).rglob("*.py"), *(PACKAGE / layer).rglob("*.pyi")]
    assert files
    for path in files:
        for name in imports(path):
            yield path.name, homes.get(name.removeprefix("eegcomplete."), name).split(".")


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    upward = [
        (file, name)
        for file, name in imports_of(layer)
        if name[0] == "eegcomplete" and LAYERS.get("".join(name[1:2]), 0) > LAYERS[layer]
    ]
    assert not upward


def test_imports_inside_signals_run_one_way():
    signals = PACKAGE / "signals"
    assert {path.parent.name for path in signals.glob("*/__init__.py")} < set(STAGES)
    stage = {name: number for number, name in enumerate(STAGES)}
    backward = [
        (path.name, name)
        for path in signals.rglob("*.py")
        for name in imports(path)
        if name.startswith("eegcomplete.signals.")
        and stage.get(name.split(".")[2], -1)
        > stage.get(path.relative_to(signals).with_suffix("").parts[0], -1)
    ]
    assert not backward


@pytest.mark.parametrize("layer", ["tensor", "signals"])
def test_the_mathematics_knows_neither_mne_nor_matplotlib(layer):
    assert not [
        (file, name) for file, name in imports_of(layer) if name[0] in ("mne", "matplotlib")
    ]


@pytest.mark.parametrize("arguments", [["-c", "import eegcomplete"], ["-m", "eegcomplete", "-h"]])
def test_starting_loads_no_slow_library(arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "eegcomplete" in loaded
    assert not loaded & {"numpy", "scipy", "mne", "matplotlib", "h5py"}
