"""The shape of the package, as docs/architecture.md gives it."""

import re
from graphlib import TopologicalSorter

import pytest
from commands import ROOT

# A part may import its own row and those below it.
LAYERS = [
    "__main__ scaling",
    "predict",
    "run report explore convert sbatch estimators __init__",
    "command",
    "explorer",
    "reporting",
    "tables",
    "formats",
    "pipeline storage",
    "methods",
    "clusters",
    "neighbours",
    "domain",
    "points",
    "parallel",
    "base",
    "errors",
]
DEPTH = {part: depth for depth, row in enumerate(LAYERS) for part in row.split()}
IMPORT = re.compile(r"^ *(?:from ([\w.]+) c?import (\([^)]*\)|.*)|c?import ([\w.]+))", re.MULTILINE)


def sources():
    found = {}
    for path in (ROOT / "mpi_cluster").rglob("*.py"):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        found[name] = path.read_text()
    for path in (ROOT / "pyx").glob("*/*.p*"):
        name = f"mpi_cluster.kernels.{path.parent.name}.{path.stem}"
        found[name] = found.get(name, "") + path.read_text()
    return found


@pytest.fixture(scope="module")
def imports():
    """What each module imports, at its top or inside a function."""
    modules, graph = sources(), {}
    for name, text in modules.items():
        graph[name] = set()
        for package, members, plain in IMPORT.findall(text):
            inner = {f"{package}.{member}" for member in re.findall(r"\w+", members)} & set(modules)
            graph[name] |= (inner or {package or plain}) - {name}
    return graph


def part(module):
    """A kernel is in the layer of the folder that its own mirrors."""
    _, name, folder, *_ = *module.split("."), "__init__", "base"
    if name != "kernels":
        return name
    if (ROOT / "mpi_cluster" / "methods" / folder).is_dir():
        return "methods"
    return {"simd": "points", "wide": "neighbours", "__init__": "base"}.get(folder, folder)


def test_imports_run_one_way(imports):
    assert len(list(TopologicalSorter(imports).static_order())) > 100  # raises on a cycle
    upward = [
        (module, imported)
        for module, found in imports.items()
        for imported in found
        if imported.startswith("mpi_cluster") and DEPTH[part(imported)] < DEPTH[part(module)]
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("library", "home"),
    [
        ("mpi4py", "mpi_cluster.parallel.comm"),
        ("h5py", ("mpi_cluster.storage", "mpi_cluster.formats.hdf5")),
        ("sklearn", "mpi_cluster.estimators"),
        ("matplotlib", ("mpi_cluster.reporting", "mpi_cluster.scaling.plots")),
    ],
)
def test_each_library_has_one_home(imports, library, home):
    users = [m for m, found in imports.items() if library in {i.split(".")[0] for i in found}]
    assert users and [module for module in users if not module.startswith(home)] == []
