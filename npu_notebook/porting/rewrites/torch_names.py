"""Names in torch that the rule table has something to say about."""

import ast
import functools
import re
from collections.abc import Iterator

from npu_notebook.catalog.chips import CAPABILITY_WITH_BFLOAT16, CAPABILITY_WITHOUT_BFLOAT16
from npu_notebook.catalog.devices import ASCEND_WORDS
from npu_notebook.catalog.rules import Rule, rule_for
from npu_notebook.catalog.rules.rule import Porting
from npu_notebook.porting.edits import Edit
from npu_notebook.porting.findings import Need, ScanFinding
from npu_notebook.porting.parsing.index import argument, unpacks
from npu_notebook.porting.parsing.torch_uses import Use
from npu_notebook.porting.program import Program
from npu_notebook.porting.rewrites.call_edits import (
    EMPTY_BLOCK,
    by_position,
    first_argument,
    holds_cuda,
    one_more_argument,
    with_hf32,
    without_marker,
)

_NAMES_CUDA = re.compile(r"(?<!torch\.)cuda|\.cuh?\b|torch\.cuda\.\w+Tensor")


def find(program: Program) -> Iterator[ScanFinding]:
    imports = [node for node in program.nodes(ast.ImportFrom) if _is_mirrored(program, node)]
    for node in imports:
        start = program.code(node).text.index("torch.cuda", program.span(node)[0])
        edit = Edit(start, start + len("torch.cuda"), "torch_npu.npu")
        rules = filter(None, (rule_for(f"{node.module}.{alias.name}") for alias in node.names))
        note = " ".join(rule.porting.import_note for rule in rules if rule.porting.import_note)
        yield program.finding(node, str(node.module), "approximate" if note else "exact", note, [edit])
    rewritten = {alias for node in imports for alias in node.names}
    for use in program.torch_uses.where(_may_have_a_rule):
        if use.binding in rewritten:
            yield from _call_of_imported(program, use)
        elif (found := _ruled(use)) and not program.guards.has_npu_branch(use.node):
            yield from _apply(program, *found)
        elif use.api == "torch.cuda" and not _is_aliased(program, use) and not program.guards.has_npu_branch(use.node):
            yield _whole_module(program, use)


def _call_of_imported(program: Program, use: Use) -> Iterator[ScanFinding]:
    """Its import is rewritten, which leaves the arguments."""
    rule = rule_for(use.api)
    if rule and rule.target and (edits := by_position(program, rule, program.call_of(use.node), rule.target)):
        yield program.finding(use.node, rule.api, rule.status, rule.note, edits)


def _is_aliased(program: Program, use: Use) -> bool:
    """After `cuda = torch.cuda`, each use of the new name is rewritten."""
    statement = program.parents[use.node]
    return isinstance(statement, ast.Assign) and all(isinstance(target, ast.Name) for target in statement.targets)


def _whole_module(program: Program, use: Use) -> ScanFinding:
    module = f"get_device_module({program.accelerator})" if program.portable else "npu"
    note = "The scan could not follow how this module is used. torch.npu has most of torch.cuda's names."
    edit = program.replace(use.node, f"{program.torch}.{module}")
    return program.finding(use.node, use.api, "approximate", note, [edit], needs=("torch", *program.device_needs))


def _is_mirrored(program: Program, node: ast.ImportFrom) -> bool:
    """Whether torch_npu has all that `from torch.cuda… import …` imports, under the same names."""
    if program.portable or node.level or not f"{node.module}.".startswith("torch.cuda."):
        return False
    apis = [f"{node.module}.{alias.name}" for alias in node.names]
    targets = [getattr(rule_for(api), "target", None) for api in apis]
    mirrored = targets == [api.replace("cuda", "npu", 1) for api in apis]
    return mirrored and "torch.cuda" in program.text(node) and not program.guards.has_npu_branch(node)


@functools.lru_cache(maxsize=4096)
def _may_have_a_rule(api: str) -> bool:
    parts = api.split(".")
    starts = tuple(".".join(parts[:length]) for length in range(1, len(parts) + 1))
    return api == "torch.cuda" or any(_rule_of(starts[skipped:]) for skipped in range(len(starts)))


def _ruled(use: Use) -> tuple[Use, Rule] | None:
    found = _rule_of(use.names)
    return found and (use.cut(found[0]), found[1])


@functools.lru_cache(maxsize=4096)
def _rule_of(names: tuple[str, ...]) -> tuple[int, Rule] | None:
    """The longest start of the name that has a rule. None also where that rule asks nothing of a port."""
    for length in range(len(names), 0, -1):
        if rule := rule_for(names[length - 1]):
            is_plain = rule.status == "exact" and rule.porting == Porting() and not rule.target
            is_silent = rule.action == "keep" or not rule.names_cuda
            implies_cuda = any(parameter.implied for parameter in rule.parameters)
            return None if is_plain and is_silent and not implies_cuda else (length, rule)
    if names[-1].startswith(("torch.cuda.", "torch._C._cuda")):
        return len(names), Rule(names[-1], "keep", "approximate", "No rule covers this name. Look for it in torch.npu.")
    return None


def _apply(program: Program, use: Use, rule: Rule) -> Iterator[ScanFinding]:
    node, call, porting = use.node, program.call_of(use.node), rule.porting
    if not _is_reported(program, rule, call or node):
        return
    if porting.checks_for_cuda and (extension := program.guards.extension_behind(node, indirectly=False)):
        yield program.guarding(node, rule.api, extension)
    elif edits := _edits(program, use, rule, call):
        yield program.finding(node, rule.api, rule.status, rule.note, edits, needs=_needs(program, use, rule, edits))
    elif (porting.harmless and not rule.target) or (rule.status == "ignored" and porting.edit != "remove"):
        yield program.finding(node, rule.api, rule.status, rule.note, action="none")
    elif rule.status != "exact":
        yield program.finding(node, rule.api, rule.status, rule.note)
    elif rule.action != "keep" and (rule.names_cuda or rule.target):
        yield program.finding(node, rule.api, "approximate", f"Change this by hand. {rule.note}".strip())


def _is_reported(program: Program, rule: Rule, node: ast.expr) -> bool:
    if rule.porting.edit == "hf32" and "allow_hf32" in program.code(node).lines[node.lineno - 1]:
        return False
    match rule.porting.reported:
        case "if_call_names_cuda":
            return bool(_NAMES_CUDA.search(program.text(node)))
        case "if_file_names_cuda":
            return bool(_NAMES_CUDA.search(program.source))
    return rule.porting.reported == "always"


def _needs(program: Program, use: Use, rule: Rule, edits: list[Edit]) -> list[Need]:
    if rule.porting.edit == "remove":
        return ["contextlib"] if edits[0].text == EMPTY_BLOCK else []
    keeps_root = use.names[0] == "torch" or all(edit.start > program.span(use.node)[0] for edit in edits)
    needs: list[Need] = [] if keeps_root else ["torch"]
    if not program.portable or any(program.accelerator in edit.text for edit in edits):
        needs += program.device_needs
    return needs


def _edits(program: Program, use: Use, rule: Rule, call: ast.Call | None) -> list[Edit]:
    torch = program.text(use.chain[0]) if use.names[0] == "torch" else program.torch
    match rule.porting.edit:
        case "none":
            return []
        case "remove":
            return [] if program.portable and rule.porting.matters_on_cuda else without_marker(program, call)
        case "hf32":
            return with_hf32(program, call, torch)
        case "backend":
            portable = f"{torch}.distributed.get_default_backend_for_device({program.accelerator})"
            ascend = program.quoted(ASCEND_WORDS["nccl"], use.node)
            return [program.replace(use.node, portable if program.portable else ascend)]
        case "capability" if call and not program.portable and not holds_cuda(program, call):
            answer = f"{CAPABILITY_WITH_BFLOAT16} if {torch}.npu.is_bf16_supported() else {CAPABILITY_WITHOUT_BFLOAT16}"
            return [program.replace(call, f"({answer})")]
        case "device_first" if call:
            function = torch + rule.porting.function.removeprefix("torch")
            return [program.replace(use.node, function), first_argument(program, call)]
        case "device_if_no_arguments" if call and not (call.args or call.keywords):
            return [one_more_argument(program, call, program.device_type(call))]
    if rule.target and rule.action != "keep":
        target = _portable_target(program, rule) if program.portable else rule.target
        return [*_renamed(program, use, target, torch), *by_position(program, rule, call, target)] if target else []
    if call and not unpacks(call):
        for parameter in rule.parameters:
            if parameter.implied and argument(call, parameter.position, parameter.name) is None:
                return [one_more_argument(program, call, f"{parameter.name}={program.device_type(call)}")]
    return []


def _portable_target(program: Program, rule: Rule) -> str | None:
    if rule.portable or rule.target != rule.api.replace("torch.cuda.", "torch.npu.") or "cuda" not in rule.api:
        return rule.portable
    return rule.api.replace("torch.cuda", f"torch.get_device_module({program.accelerator})")


def _renamed(program: Program, use: Use, target: str, torch: str) -> list[Edit]:
    """Only the words that differ, where there are as many; else the whole name."""
    old, new = use.api.split("."), target.split(".")
    hidden = len(old) - len(use.chain) + 1  # the words that the first name stands for
    if len(old) == len(new) and old[:hidden] == new[:hidden]:
        words = zip(use.chain[1:], new[hidden:], strict=True)
        return [program.rename(node, word) for node, word in words if node.attr != word]
    return [program.replace(use.node, ".".join([torch, *new[1:]]))]
