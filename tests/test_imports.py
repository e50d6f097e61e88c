"""No module imports itself, by any path, at its top or inside a function."""

import ast
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

import fewdims

PACKAGE = Path(fewdims.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
# A result offers these as methods, and imports them only when they are called.
CONVENIENCES = {"fewdims.analysis.result": "fewdims.views.", "fewdims.model.model": "fewdims.model.storage"}


def imports(node: ast.AST, deferred: bool = False) -> Iterator[tuple[str, bool]]:
    """Each name that is imported at run time, and whether that waits for a call."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, deferred) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "Imports are absolute."
        for alias in node.names:
            inner = f"{node.module}.{alias.name}"
            yield inner if inner in MODULES else str(node.module), deferred
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child, deferred or isinstance(node, ast.FunctionDef))


def test_no_import_circle():
    graph = {
        module: {
            name
            for name, deferred in imports(ast.parse(path.read_bytes()))
            if name in MODULES and not (deferred and name.startswith(CONVENIENCES.get(module, ())))
        }
        for module, path in MODULES.items()
    }
    order = list(TopologicalSorter(graph).static_order())  # its CycleError names the circle
    assert order.index("fewdims.data.protocol") < order.index("fewdims.fitting.steps")
