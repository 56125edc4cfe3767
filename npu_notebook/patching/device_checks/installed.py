"""Installed packages. One that is told that CUDA is there must find it in `device.type` too."""

import ast
import re
from types import CodeType
from typing import Any

from npu_notebook.catalog.device_checks import is_check, operands
from npu_notebook.patching.device_checks.flow import Flow
from npu_notebook.patching.device_checks.rewriter import rewrite
from npu_notebook.patching.device_checks.scopes import Survey
from npu_notebook.state import state

_NAMES_CUDA, _NAMES_THE_NPU = re.compile(rb"""["']cuda\b"""), re.compile(rb"""(?:["']|is_|torch\.)npu\b""")


def needs_rewriting(source: bytes) -> bool:
    checks_devices = b"cuda" in source and b"device" in source and _NAMES_CUDA.search(source)
    return bool(checks_devices) or knows_the_npu(source)


def knows_the_npu(source: bytes) -> bool:
    """It matters only in the reference run."""
    return state.is_reference and b"npu" in source and _NAMES_THE_NPU.search(source) is not None


def compile_installed(source: bytes, path: str) -> CodeType:
    """What it shows of devices stays in this file."""
    tree = without_the_npu(ast.parse(source, path))
    return compile(rewrite(tree, Flow(Survey(tree))), path, "exec", dont_inherit=True)


def without_the_npu(tree: Any) -> Any:
    """In the reference run, whose device is still named npu, changes the tree so that no question finds an NPU."""
    for node in ast.walk(tree) if state.is_reference else ():
        asked: Any = ()
        match node:
            case ast.Attribute(value=ast.Name(id="torch"), attr="npu"):
                node.attr = "no_npu"
            case ast.Call(func=ast.Name(id="getattr" | "hasattr")):
                asked = node.args
            case ast.Dict(keys=keys) if any(getattr(key, "value", None) == "cuda" for key in keys):
                asked = keys
            case ast.MatchValue(value=value):
                asked = [value]
            case _ if is_check(node) and not isinstance(node, ast.Subscript):
                asked = operands(node)
        for each in asked:
            if isinstance(each, ast.Constant) and re.fullmatch(r"(?:is_)?npu(?::\d*)?", str(each.value)):
                each.value = f"no_{each.value!s}"
    return tree
