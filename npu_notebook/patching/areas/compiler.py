"""Keeps torch.compile working. All of this reaches into dynamo, which has no public way to do any of it."""

import builtins
import functools
import importlib.metadata
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from npu_notebook.calllog.record import note_call
from npu_notebook.catalog.rules import RULES, Rule
from npu_notebook.catalog.versions import numbers
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.patching.engine.callers import traced_by_native
from npu_notebook.patching.engine.specials import installs
from npu_notebook.patching.engine.stand_ins import pairs
from npu_notebook.patching.engine.tables import add_wrappers
from npu_notebook.patching.engine.wrapper_identity import without_binding
from npu_notebook.state import state


@installs("torch.compile")
def install_compile(journal: Journal, rule: Rule, owner: Any, name: str) -> None:
    run_eagerly_where_inductor_cannot(journal)


def run_eagerly_where_inductor_cannot(journal: Journal) -> None:
    inductor = torch._TorchCompileInductorWrapper
    compile_graph = inductor.__call__

    def __call__(self: Any, graph: Any, inputs: Any, **options: Any) -> Any:
        backend = state.backend
        if backend is None or not _uses(graph, inputs, backend.device_type) or _has_triton_for(backend.name):
            return compile_graph(self, graph, inputs, **options)
        if state.translating:
            note_call(("inductor",), None, RULES["torch.compile"], "backend", "inductor", "eager")
        return graph.forward

    journal.set(inductor, "__call__", __call__)
    if numbers(torch.__version__) < (2, 13):
        when_imported(journal, "torch._dynamo", functools.partial(_show_builtins, journal))


def _has_triton_for(backend: str) -> bool:
    return backend == "ascend" and any(importlib.metadata.distributions(name="triton-ascend"))


def _uses(graph: Any, inputs: Any, device_type: str) -> bool:
    values = [*inputs, *(node.meta.get("example_value") for node in graph.graph.nodes)]
    return any(isinstance(value, torch.Tensor) and value.device.type == device_type for value in values)


def keep_dynamo_working(journal: Journal) -> None:
    _forget_compiled_code()
    journal.on_undo(_forget_compiled_code)
    when_imported(journal, "torch._dynamo", functools.partial(_teach_dynamo, journal))


def _teach_dynamo(journal: Journal, dynamo: ModuleType) -> None:
    """Dynamo knows torch's functions by identity, and must take a stand-in for its original."""
    rules, functions = dynamo.trace_rules, dynamo.variables.torch
    for name in ("constant_fold_functions", "constant_fold_functions_need_guards", "supported_ctx_manager_classes"):
        add_wrappers(getattr(functions, name, {}))
    journal.set(rules, "get_torch_obj_rule_map", _with_wrappers(rules.get_torch_obj_rule_map))
    in_graph = functions.TorchInGraphFunctionVariable
    journal.set(in_graph, "_get_handlers", staticmethod(_with_wrappers(in_graph._get_handlers)))
    journal.on_undo(rules.get_tensor_method.cache_clear)

    # Dynamo reads a method from the class's dictionary, where a builtin's stand-in is wrapped so that it binds.
    sourced, sourceless = dynamo.variables.builder.VariableBuilder, dynamo.variables.builder.SourcelessBuilder
    build, create = sourced.__call__, sourceless.create
    journal.set(sourced, "__call__", lambda self, value: build(self, without_binding(value)))
    journal.set(sourceless, "create", staticmethod(lambda tx, value: create(tx, without_binding(value))))

    tensor = dynamo.variables.tensor.TensorVariable
    truth = tensor.method_attr_is_cuda

    def method_attr_is_cuda(self: Any, tx: Any) -> Any:
        on_device = state.backend is not None and getattr(self.device, "type", None) == state.backend.device_type
        if on_device and not traced_by_native(tx.output.current_tx):
            return dynamo.variables.ConstantVariable.create(True)
        return truth(self, tx)

    journal.set(tensor, "method_attr_is_cuda", method_attr_is_cuda)


def _show_builtins(journal: Journal, dynamo: ModuleType) -> None:
    """A rewritten device check reaches `builtins` as `__build_class__.__self__`, which older dynamo cannot follow."""
    function = dynamo.variables.functions.SkipFunctionVariable
    usual = function.var_getattr

    def var_getattr(self: Any, tx: Any, name: str) -> Any:
        if name == "__self__" and self.value is builtins.__build_class__ and self.source:
            return dynamo.variables.builder.VariableBuilder(tx, dynamo.source.AttrSource(self.source, name))(builtins)
        return usual(self, tx, name)

    journal.set(function, "var_getattr", var_getattr)


def _with_wrappers(cached_table: Any) -> Callable[[], Any]:
    done: list[Any] = [None, 0]

    @functools.wraps(cached_table)
    def table() -> Any:
        found, known = cached_table(), len(pairs())
        if done[0] is not found or done[1] != known:
            add_wrappers(found)
            done[:] = found, known
        return found

    table.cache_clear = cached_table.cache_clear  # type: ignore[attr-defined]
    return table


def _forget_compiled_code() -> None:
    """It has the answer to `is_available()` built in."""
    frames = sys.modules.get("torch._dynamo.convert_frame")
    if frames is not None and frames.input_codes.seen:
        torch._dynamo.reset_code_caches()
