"""Operators that the chip refuses for a dtype that the code spells out. Most dtypes show only in a run."""

import ast
import functools
from collections.abc import Iterator
from typing import NamedTuple

from npu_notebook.catalog.conditions import CONDITIONS
from npu_notebook.catalog.conditions.ruling import Ruling, from_condition, from_limit
from npu_notebook.catalog.operators.limits import limits_for, swept
from npu_notebook.porting.findings import ScanFinding
from npu_notebook.porting.parsing.index import argument, last_name, string
from npu_notebook.porting.program import Program
from npu_notebook.porting.rewrites.workarounds import needing

# No other operand can promote these to a dtype that the chip takes, so one known operand is enough.
_DTYPES = {
    **dict.fromkeys(("torch.float64", "torch.double"), "float64"),
    **dict.fromkeys(("torch.complex64", "torch.cfloat"), "complex64"),
    **dict.fromkeys(("torch.complex128", "torch.cdouble"), "complex128"),
}
_KEEPS_DTYPE = frozenset(
    """clone contiguous cos detach exp expand flatten permute reshape sin squeeze t transpose unsqueeze view""".split()
)
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
_MAX_STEPS = 8
_FACTORIES = {"arange": "arange.start_out", "eye": "eye.m_out", "linspace": "linspace.out", "logspace": "logspace.out"}
"""Each with the overload that fills its result."""
_FOURIER = {"rfft": "_fft_r2c", "irfft": "_fft_c2r", "fft": "_fft_c2c", "ifft": "_fft_c2c"}


class _Tensor(NamedTuple):
    dtype: str
    on_device: bool


def find(program: Program) -> Iterator[ScanFinding]:
    if program.torch_uses.apis.isdisjoint(_DTYPES):
        return
    for node, name, operand in _operations(program):
        limits = refusals(program.chip.generation).get(name, {})
        tensor = _tensor(program, operand, _MAX_STEPS) if limits else None
        if tensor and tensor.on_device and (limit := limits.get(tensor.dtype)):
            note = f"{program.chip.name} refuses {name} on {tensor.dtype}, according to {limit.rests_on}."
            yield needing(program, node, "refused-dtype", note, ("*", tensor.dtype))


def _operations(program: Program) -> Iterator[tuple[ast.AST, str, ast.expr]]:
    """Each with its operator's name and its first operand."""
    for call in program.nodes(ast.Call):
        if (api := program.names.api(call.func)) is None:
            if isinstance(call.func, ast.Attribute):
                yield call, call.func.attr, call.func.value
        elif api.startswith("torch.") and (name := last_name(call.func)) in _FACTORIES:
            yield call, name, call
        elif api.startswith("torch.") and call.args:
            yield call, _operator_of(api, last_name(call.func)), call.args[0]
    for subscript in program.nodes(ast.Subscript):
        if isinstance(subscript.ctx, ast.Load) and _picks_elements(program, subscript.slice):
            yield subscript, "index", subscript.value
    for product in program.nodes(ast.BinOp):
        if isinstance(product.op, ast.MatMult):
            yield product, "matmul", product.left


def _operator_of(api: str, name: str) -> str:
    if ".fft." in api:
        return _FOURIER.get(name.rstrip("2n"), f"fft_{name}")
    return f"linalg_{name}" if ".linalg." in api else name


def _picks_elements(program: Program, index: ast.expr | None) -> bool:
    """Whether an index is plainly a list or a tensor. A number or a slice only makes a view."""
    if isinstance(index, ast.Tuple):
        return any(_picks_elements(program, part) for part in index.elts)
    if isinstance(index, ast.Name):
        index = program.names.assigned(program.names.binding(index))
    if isinstance(index, ast.Call):
        return program.names.api(index.func) in ("torch.arange", "torch.randperm") or (
            program.names.api(index.func) == "torch.tensor" and isinstance(argument(index, 0, "data"), ast.List)
        )
    return isinstance(index, ast.List)


@functools.cache
def refusals(family: str) -> dict[str, dict[str, Ruling]]:
    """By operator and dtype."""
    found = _of_the_table(family)
    for name, overload in _FACTORIES.items():
        for limit in limits_for(family).get(overload, ()):
            if limit.verdict == "refused":
                found.setdefault(name, {}).update({dtype: from_limit(limit, dtype, family) for dtype in limit.dtypes})
    for row in CONDITIONS:
        if (
            row.effect == "refused"
            and row.test is None
            and not row.sparse
            and family in row.families
            and not row.fixed_in
        ):
            for name in row.operators:
                found.setdefault(name, {}).update({dtype: from_condition(row, name, dtype) for dtype in row.dtypes})
    return found


def _of_the_table(family: str) -> dict[str, dict[str, Ruling]]:
    """The text does not show the overload, so every one that was swept must refuse."""
    by_name: dict[str, list[dict[str, Ruling]]] = {}
    for overload in sorted(swept()):
        limits = limits_for(family).get(overload, ())
        on_the_first = [limit for limit in limits if limit.arguments[:1] in (("self",), ("input",), ("A",))]
        if overload.endswith("out") or (limits and not on_the_first):  # no call that `_operations` finds
            continue
        certain = [limit for limit in on_the_first if limit.verdict == "refused" and not limit.when]
        refused = {dtype: from_limit(limit, dtype, family) for limit in certain for dtype in limit.dtypes}
        by_name.setdefault(overload.partition(".")[0], []).append(refused)
    return {
        name: {dtype: limit for dtype, limit in first.items() if all(dtype in other for other in others)}
        for name, (first, *others) in by_name.items()
    }


def _tensor(program: Program, node: ast.expr | None, steps: int) -> _Tensor | None:
    """What the text shows of an expression's value, following assignments."""
    if steps == 0:
        return None
    if isinstance(node, ast.Name):
        binding = program.names.binding(node)
        if isinstance(binding, ast.Name) and program.statement(binding) is program.statement(node):
            binding = program.names.binding(binding)  # in `x = x.cos()`, the one before the statement's own target
        return _tensor(program, program.names.assigned(binding), steps - 1)
    if isinstance(node, ast.BinOp) and isinstance(node.op, _ARITHMETIC):
        return _tensor(program, node.left, steps - 1) or _tensor(program, node.right, steps - 1)
    if not isinstance(node, ast.Call):
        return None
    if (program.names.api(node.func) or "").startswith("torch."):
        dtype = _DTYPES.get(program.names.api(argument(node, None, "dtype") or node) or "")
        return _Tensor(dtype, _is_accelerator(program, argument(node, None, "device"))) if dtype else None
    if not isinstance(node.func, ast.Attribute) or not (tensor := _tensor(program, node.func.value, steps - 1)):
        return None
    given = [*node.args, *(keyword.value for keyword in node.keywords)]
    moves = node.func.attr == "to" and len(given) == 1 and _is_accelerator(program, given[0])
    if moves or node.func.attr in ("cuda", "npu"):
        return tensor._replace(on_device=True)
    return tensor if node.func.attr in _KEEPS_DTYPE else None


def _is_accelerator(program: Program, device: ast.expr | None) -> bool:
    if device is None:
        return False
    if (text := string(device)) is not None:
        return text.startswith(("cuda", "npu"))
    return program.project.strings.names_the_npu(device) and "cpu" not in program.text(device).lower()
