"""Imports point down the layers, and never go round in a circle."""

import ast
import graphlib
import importlib.util
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each row may import from itself and from the rows below it.
ROWS = """
    cli ui
    checking
    switch
    launch
    diagnostics
    records
    patching
    substitutes
    calllog backends porting error_search
    shell
    folders handover state backend settings
    catalog
    import_hooks cache journal progress redaction processes files reports places platforms errors
"""
LAYERS = {name: number for number, row in enumerate(ROWS.splitlines()) for name in row.split()}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "npu_notebook").rglob("*.py")
}


def imports_of(path):
    """The dotted names that a file imports, in functions and for types too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = ".".join(path.parent.relative_to(ROOT).parts)
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{module}.{alias.name}"
                yield submodule if submodule in MODULES else module


IMPORTS = {module: set(imports_of(path)) for module, path in MODULES.items()}


def layer_of(module):
    """None for another package, and for the package's own `__init__` and `__main__`."""
    package, _, rest = module.partition(".")
    if package != "npu_notebook" or not rest or rest == "__main__":
        return None
    return rest.partition(".")[0]


def test_imports_point_down():
    pairs = [
        (module, name) for module, names in IMPORTS.items() for name in names if layer_of(module) and layer_of(name)
    ]
    upward = [pair for pair in pairs if LAYERS[layer_of(pair[1])] < LAYERS[layer_of(pair[0])]]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    try:
        graphlib.TopologicalSorter({module: names - {module} for module, names in IMPORTS.items()}).prepare()
    except graphlib.CycleError as error:
        raise AssertionError(" imports ".join(reversed(error.args[1]))) from None


def test_porting_and_the_catalogue_never_import_torch():
    modules = [module for module in IMPORTS if layer_of(module) in ("porting", "shell", "catalog")]
    assert [module for module in modules for name in IMPORTS[module] if name.partition(".")[0] == "torch"] == []
