"""Where the value of one expression goes next: by the syntax around it, or by the call that it is passed to."""

import ast
import builtins
import re
import sys
from collections.abc import Iterator
from typing import Any

from npu_notebook.catalog.cuda_libraries import CUDA_OPTIONS, OWN_CUDA
from npu_notebook.catalog.device_checks import DERIVING_METHODS, SEEKING_METHODS
from npu_notebook.catalog.packages import CUDA_ONLY, NATIVE
from npu_notebook.catalog.rules import RULES, rule_for
from npu_notebook.porting.dataflow.objects import Objects
from npu_notebook.porting.dataflow.slots import LOOKUPS, OPTIONS, keyed_slot, option_names
from npu_notebook.porting.dataflow.steps import ARGV, Argument, Comparison, Destination, Keys, Returned, Slot, Step
from npu_notebook.porting.dataflow.words import OUTPUT, names_a_backend, names_a_device
from npu_notebook.porting.parsing.index import argument, last_name, string
from npu_notebook.porting.parsing.names import FUNCTIONS

PATTERN_METHODS = {"match", "search", "fullmatch", "findall", "finditer", "sub"}

_WRAPPERS = set(
    """str repr list tuple set frozenset sorted reversed enumerate zip iter next cast copy deepcopy choice product
    field Field Choice Option Argument""".split()
)
_ASSERTIONS = {"assertEqual", "assertIn", "assertNotEqual", "assertNotIn", "eq", "ne", "fnmatch"}
_PATHS = {"open", "Path", "makedirs", "mkdir", "joinpath"}
_RUNS_ITS_FIRST_ARGUMENT = {"partial", "submit", "checkpoint"}
_DERIVING = {*DERIVING_METHODS, "removeprefix", "removesuffix", "values", "items", "copy", "decode", "__str__"}
"""What they return is still the device, or a part of it. `values` is that of a dict of devices."""
_FLAG_AT_THE_END = re.compile(r"(?:^|\s)(--?[\w-]+)[ =]$")
_PATH = re.compile(r"\S*(?:/|\.(?:pt|pth|ckpt|bin|json|ya?ml|csv|txt|log|npy|pkl|safetensors|onnx|png)\b)\S*")
_NAME = re.compile(r"[\w{}.-]*(?:\w[_.-]\{\}|\{\}[_.-][a-z])[\w{}.-]*")
_DEVICE_WITH_INDEX = re.compile(r"\{\w*\}:?(?:\d*|\{\w*\})")
_ANY_DEVICE = re.compile(r"(?:cuda|cpu|mps|xpu|npu|meta|auto|nccl|gloo|hccl)\b")


class Known:
    """What these rules may ask about the project."""

    def __init__(self, objects: Objects) -> None:
        self.objects, self.slots, self.project = objects, objects.slots, objects.project
        self._of_devices: dict[ast.Dict, bool] = {}
        self._positions: dict[int, dict[ast.AST, int]] = {}

    def position(self, items: list[Any], item: ast.AST) -> int:
        """Like `index`, without a search for each item of a long list. -1 if it is not there."""
        if id(items) not in self._positions:
            self._positions[id(items)] = {each: number for number, each in enumerate(items)}
        return self._positions[id(items)].get(item, -1)

    def holds_only_devices(self, table: ast.Dict) -> bool:
        """Otherwise it is a record, whose values are followed by key alone: the whole may reach any code."""
        if table not in self._of_devices:
            texts = [string(value) for value in table.values]
            is_by_device = any(_ANY_DEVICE.match(string(key) or "") for key in table.keys)
            self._of_devices[table] = is_by_device or all(_ANY_DEVICE.match(text or "") for text in texts)
        return self._of_devices[table]


def following(known: Known, node: Any) -> Iterator[Step]:
    parents = known.project.parents
    if isinstance(node, ast.keyword):  # dict(cuda=…)
        yield Keys(parents[node])
        return
    match parent := parents[node]:
        case ast.keyword() if isinstance(parents[parent], ast.Call):
            yield from passed(known, parents[parent], parent.arg)
        case ast.Call() if node is not parent.func:
            yield from passed(known, parent, known.position(parent.args, node))
        case ast.Expr() if isinstance(node, ast.Call) and last_name(node.func) == "add_argument":
            yield from map(Slot.field, option_names(node)[:1])
        case ast.Attribute(attr=method) if isinstance(call := parents[parent], ast.Call) and call.func is parent:
            if method in _DERIVING or (method in ("get", "pop") and not string(argument(call, 0, "key"))):
                yield call
            if method in SEEKING_METHODS or method in PATTERN_METHODS or method == "partition":
                yield from map(Comparison, call.args[:1])
        case ast.Attribute(attr="type" | "value"):  # of a device, or of a member of an Enum
            yield parent
        case ast.IfExp(test=test) if node is not test:
            yield parent
        case ast.Tuple() | ast.List():
            yield from _in_row(known, parent, known.position(parent.elts, node))
        case ast.BoolOp() | ast.Set() | ast.Starred() | ast.Await() | ast.MatchValue() | ast.MatchOr():
            yield parent
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.MatchSequence() | ast.MatchAs():
            yield parent
        case ast.FormattedValue():
            whole = parents[parent]
            position = known.position(whole.values, parent)
            if position and (flag := _FLAG_AT_THE_END.search(string(whole.values[position - 1]) or "")):
                yield Slot.given(flag[1])
            yield from _in_text(whole, "".join(string(piece) or "{}" for piece in whole.values), not position)
        case ast.BinOp():
            yield from _in_operation(known, node, parent)
        case ast.Subscript(value=value, slice=item) if node is value:
            if not string(item):
                yield parent
        case ast.Subscript(value=value) if last_name(value) == "Literal":
            yield parent
        case ast.Subscript(value=table):
            yield Comparison(Keys(table))
            if isinstance(parent.ctx, ast.Store) and (slot := known.slots.slot(table)):
                yield Keys(slot)
        case ast.Dict(keys=keys, values=values) if (position := known.position(values, node)) >= 0:
            if key := string(keys[position]):
                yield Slot.given(key)
            if not key or known.holds_only_devices(parent):
                yield parent
        case ast.DictComp(value=value) if node is value:
            yield parent
        case ast.Dict() | ast.DictComp():
            yield Keys(parent)
        case ast.Assign(targets=targets):
            yield from (slot for target in targets for slot in known.slots.targets(target))
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target) | ast.For(target=target):
            yield from known.slots.targets(target)
        case ast.comprehension(target=target, iter=iterated) if node is iterated:
            yield from known.slots.targets(target)
        case ast.NamedExpr(target=target):
            yield from known.slots.targets(target)
            yield parent
        case ast.arg():
            yield from known.slots.targets(parent)
        case ast.arguments():
            yield from known.slots.targets(_defaulted(parent, node))
        case ast.Return() | ast.Yield():
            function = _function_around(known, node)
            name = getattr(function, "name", "")
            yield Destination.UNSEEN if known.slots.definitions.is_ambiguous(name) else Slot.result(name)
            if getattr(function, "decorator_list", None):  # a property, or a fixture
                yield Slot.given(name)
        case ast.Lambda():
            name = known.project.program(parent).name_given_to(parent)
            yield from (parent, Slot.result(name)) if name and name != "default_factory" else [parent]
        case ast.Compare(left=left, comparators=rest):
            yield from (Comparison(other) for other in (left, *rest) if other is not node)
            if node is left and isinstance(parent.ops[0], ast.In | ast.NotIn):
                yield Comparison(Keys(rest[0]))
        case ast.match_case() if node is parent.pattern:
            yield Comparison(parents[parent].subject)


def _in_row(known: Known, row: ast.Tuple | ast.List, position: int) -> Iterator[Step]:
    owner = known.project.parents[row]
    loop = known.project.parents.get(owner) if isinstance(owner, ast.List | ast.Tuple) else None
    target = owner.targets[0] if isinstance(owner, ast.Assign) else getattr(loop, "target", None)
    flag = string(row.elts[position - 1]) or "" if position else ""
    if isinstance(target, ast.Tuple | ast.List) and len(target.elts) == len(row.elts):  # a, b = x, y
        yield from known.slots.targets(target.elts[position])
    elif re.fullmatch(r"--?[a-zA-Z][\w-]*", flag):  # ["--device", "cuda"]
        yield Slot.given(flag)
    elif flag.endswith(".py"):
        yield ARGV
    elif isinstance(owner, ast.Return) and isinstance(row, ast.Tuple):
        yield Returned(getattr(_function_around(known, row), "name", ""), position)
    elif isinstance(owner, ast.keyword) and owner.arg == "args" and (started := _started(known, owner, position)):
        yield from started
    else:
        yield row


def _started(known: Known, keyword: ast.keyword, position: int) -> list[Argument]:
    """For `Thread(target=f, args=…)`, and for `spawn(f, args=…)`, which puts the rank first."""
    call = known.project.parents[keyword]
    function = argument(call, None, "target") or argument(call, 0, "fn")
    position += last_name(call.func) in ("spawn", "start_processes")
    return [Argument(callee, position) for callee in known.slots.definitions.callees(function)] if function else []


def _in_operation(known: Known, node: ast.expr, whole: ast.BinOp) -> Iterator[Step]:
    is_left = node is whole.left
    other = string(whole.right if is_left else whole.left)
    if isinstance(whole.op, ast.Div):
        yield Destination.PATH
    elif not isinstance(whole.op, ast.Add | ast.Mod | ast.Mult | ast.BitOr):
        return
    elif other is None or (is_left and isinstance(whole.op, ast.Mod)):
        yield whole
    elif isinstance(whole.op, ast.Mod):
        yield from _in_text(whole, re.sub("%[sd]", "{}", other), other.startswith("%s"))
    elif not is_left and (flag := _FLAG_AT_THE_END.search(other)):
        yield Slot.given(flag[1])
    else:
        yield from _in_text(whole, "{}" + other if is_left else other + "{}", is_left)


def _function_around(known: Known, node: ast.AST) -> ast.AST | None:
    return next((above for above in known.project.program(node).ancestors(node) if isinstance(above, FUNCTIONS)), None)


def _defaulted(parameters: ast.arguments, default: ast.expr) -> ast.arg:
    if default in parameters.defaults:
        positional = [*parameters.posonlyargs, *parameters.args]
        return positional[parameters.defaults.index(default) - len(parameters.defaults)]
    return parameters.kwonlyargs[parameters.kw_defaults.index(default)]


def _in_text(whole: ast.AST, template: str, is_first: bool) -> Iterator[Step]:
    """A device stays one only at the start of a string that goes on with an index. `{}` stands for each field."""
    if (is_first and _DEVICE_WITH_INDEX.fullmatch(template)) or template.startswith("torch.{}"):
        yield whole
    elif len(template) < 300 and (_PATH.fullmatch(template) or _NAME.fullmatch(template)):
        yield Destination.PATH


def passed(known: Known, call: ast.Call, where: int | str | None) -> Iterator[Step]:
    """`where` is the argument's position or keyword."""
    if where is None:
        return
    program = known.project.program(call)
    function, api = last_name(call.func), program.names.api(call.func) or ""
    package = "" if known.project.imports.is_scanned(program, api) else api.partition(".")[0]
    receiver = call.func.value if isinstance(call.func, ast.Attribute) and not api else None
    own = [Argument(callee, where) for callee in known.slots.definitions.callees(call.func)]
    yield from own
    if api and not own and known.project.imports.is_left_out(program, api):
        yield Destination.NEIGHBOUR
    if _is_foreign(package or known.objects.package_of(receiver)) or (where in CUDA_OPTIONS and not own):
        yield Destination.FOREIGN
    elif api == "torch.device" or api.startswith("torch.npu.") or (receiver and function in ("cuda", "npu")):
        yield Destination.DEVICE
        if api == "torch.device":
            yield call
    elif destination := _declared(api or (f"torch.Tensor.{function}" if receiver else ""), where):
        yield destination
    elif meant := list(_by_meaning(known, call, where, api, receiver)):
        yield from meant
    elif own or (function in OPTIONS and where in ("help", "metavar", 0)):
        return
    elif isinstance(where, str):
        yield _by_keyword(where, package)
    elif function in _PATHS or api.startswith("os.path.") or (function, where) in (("load", 0), ("save", 1)):
        yield Destination.PATH
    elif names_a_device(function):  # select_device("cuda")
        yield Destination.LIBRARY
    elif package == "operator" or not (
        function in OUTPUT or package in sys.stdlib_module_names or (not receiver and hasattr(builtins, function))
    ):
        yield Destination.UNSEEN


def _by_meaning(known: Known, call: ast.Call, where: int | str, api: str, receiver: ast.expr | None) -> Iterator[Step]:
    """For the functions of Python and of common libraries whose effect on a string is known."""
    function = last_name(call.func)
    if function == "getattr" and where == 1 and not string(call.args[1]):
        yield Comparison(Keys(call.args[0]))
    elif function in LOOKUPS and where == LOOKUPS[function]:
        yield Comparison(Keys(receiver or call.args[0]))
    elif function in LOOKUPS:
        yield from filter(None, (keyed_slot(call), call))
    elif function in OPTIONS:
        if where in ("default", "choices", "const", "type", "flag_value") or (isinstance(where, int) and where > 0):
            yield keyed_slot(call) or Destination.UNSEEN
            if function == "option":  # click passes it as an argument of that name
                yield from map(Slot.given, option_names(call)[:1])
    elif (function in _WRAPPERS or api == "re.compile") and where not in ("help", "description", "metadata"):
        yield call
    elif function in ("dict", "OrderedDict", "fromkeys") and where == 0:
        yield Keys(call)
    elif function == "dict" and isinstance(where, str):
        yield Slot.given(where)
    elif receiver and function == "format" and (string(receiver) or "").partition("}")[0] in ("{", "{0"):
        yield from _in_text(call, string(receiver) or "", is_first=where == 0)
    elif receiver and function == "format" and not isinstance(known.project.parents[call], ast.Expr):
        yield from _in_text(call, string(receiver) or "", is_first=False)
    elif (receiver and function == "join" and string(receiver) in (":", ",")) or (
        receiver and function == "replace" and where == 1
    ):
        yield call
    elif receiver and (function in SEEKING_METHODS or function in PATTERN_METHODS or function == "partition"):
        yield Comparison(receiver)
    elif (api.startswith("re.") and function in (*PATTERN_METHODS, "split")) or function in _ASSERTIONS:
        yield from (Comparison(other) for position, other in enumerate(call.args[:3]) if position != where)
    elif receiver and function in ("append", "add", "extend", "insert") and (slot := known.slots.slot(receiver)):
        yield slot
    elif function in _RUNS_ITS_FIRST_ARGUMENT and call.args and where != 0:
        callees = known.slots.definitions.callees(call.args[0])
        yield from (Argument(callee, where - 1 if isinstance(where, int) else where) for callee in callees)
        if not callees and isinstance(where, int):
            yield Destination.UNSEEN


def _is_foreign(package: str) -> bool:
    """A substituted package takes torch's devices."""
    return package in OWN_CUDA or (package in CUDA_ONLY and not CUDA_ONLY[package].substitute)


def _by_keyword(keyword: str, package: str) -> Step:
    if names_a_device(keyword):
        return Destination.DEVICE if package in NATIVE else Destination.LIBRARY
    if names_a_backend(keyword):
        return Destination.BACKEND
    return Slot.field(keyword)


def _declared(api: str, where: int | str) -> Destination | None:
    """What the rule table says of this argument."""
    rule = (rule_for(api) if api else None) or RULES.get(api.replace(".Tensor.", ".nn.Module."))
    for parameter in rule.parameters if rule else ():
        if where in (parameter.position, parameter.name):
            return Destination.BACKEND if parameter.holds == "backend" else Destination.DEVICE
    return None
