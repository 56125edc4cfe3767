"""Decides which calls are worked around: the emulator asks when it meets a limit, and a chip's kernels ask first."""

import functools
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from npu_notebook.backend import Backend
from npu_notebook.backends.backward import keep_backward_on_the_calling_thread
from npu_notebook.backends.limits import Checker, policy
from npu_notebook.backends.limits.on_chip import checker_for_this_chip
from npu_notebook.backends.support import support_of
from npu_notebook.catalog.conditions.condition import FAMILIES
from npu_notebook.catalog.conditions.ruling import Ruling
from npu_notebook.catalog.operators import advice, short_name, table_for
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.settings import Mode
from npu_notebook.substitutes.workarounds import engine, kernels
from npu_notebook.substitutes.workarounds.by_hand import NEEDED_IF
from npu_notebook.substitutes.workarounds.calls import Call, functional_form, has_kernel, operator_named
from npu_notebook.substitutes.workarounds.vision import VISION

_ALWAYS_ASKED = (engine.CAST, "aten::linalg_det", "aten::max_pool2d_with_indices_backward")
"""They have no limit of their own, but what follows from them has."""
_DOUBLES = ("float64", "complex128")
_QUIET_STEPS = 3


def install(journal: Journal, backend: Backend, mode: Mode) -> None:
    """Also with none of them on, so that those of a port are seen."""
    decider = _Decider(mode, table_for(backend.settings.torch_npu))
    journal.set(torch, engine.LISTENER, decider.report)
    if not (mode.workarounds or mode.fallback):
        return
    if backend.name == "emulator":
        journal.on_undo(lambda: policy.on_change())
        journal.set(policy, "detours", _OnTheEmulator(decider))
        policy.on_change()
    elif backend.name == "ascend":
        _OnAChip(journal, decider)


def is_slow_as_complex(finding: Ruling | None) -> bool:
    """The one slow path that is worked around: projects report the gain of real numbers for rotary tables."""
    return finding is not None and (finding.effect, finding.dtype) == ("slow", "complex64")


@functools.cache
def may_leave_some_chip(operator: str) -> bool:
    """Asking which chip this is would start CANN."""
    return any(each.rows(operator).may_leave_the_chip for each in _checkers())


@functools.cache
def _checkers() -> list[Checker]:
    return [Checker(family) for family in FAMILIES]


class _Decider:
    def __init__(self, mode: Mode, table: Any) -> None:
        self.mode, self._table = mode, table
        self._rulings: dict[tuple[Any, str], Ruling] = {}
        """The latest reason for each operator and signature."""

    def concerns(self, op: Any) -> bool:
        """Whether a call of it may get a route although no limit applies."""
        if op.name() in VISION:
            return self.mode.workarounds and not has_kernel(op, "PrivateUse1")
        return self.mode.workarounds and (op.name() in _ALWAYS_ASKED or self._falls_back_and_has_a_route(op))

    def narrows(self, op: Any) -> bool:
        """Whether its calls in double precision get a route although no limit applies."""
        return self.mode.float32 and torch.Tag.pointwise in op.tags and op.name() != "aten::clone"

    def route(self, call: Call, finding: Ruling | None) -> str | None:
        mode, operator = self.mode, call.op.name()
        if engine.thread.on_host or not (operator.startswith("aten::") or operator in VISION):
            return None
        is_refused = finding is not None and finding.effect == "refused" and finding.host_helps
        is_narrowed = (self.narrows(call.op) and not set(_DOUBLES).isdisjoint(call.signature.split())) or (
            mode.float32 and finding is not None and finding.effect != "sync" and finding.dtype in _DOUBLES
        )
        is_on_host = (finding is not None and finding.effect == "host") or (
            self.concerns(call.op) and engine.is_needed(call)
        )
        if not (is_refused or is_narrowed or is_on_host or is_slow_as_complex(finding)):
            return None
        route = engine.route_for(call, mode.float32) if mode.workarounds else engine.HOST
        if route in (engine.HOST, engine.APART) and not (is_refused and (mode.fallback or route == engine.APART)):
            return None
        if finding is not None:
            self._rulings[call.op, call.signature] = finding
        return route

    def report(self, call: Call, route: str) -> None:
        operator, signature = call.op.name(), call.signature
        finding = self._rulings.get((call.op, signature)) or _without_a_limit(operator, route == engine.SINGLE)
        twin = functional_form(call.op)
        name = (
            "options"
            if twin and twin.name() in NEEDED_IF and not finding.dtype and "9d" not in signature
            else finding.name
        )
        outcome: Any = {engine.HOST: "on_host", engine.SINGLE: "in_float32"}.get(route, "worked_around")
        policy.tell(replace(finding, operator=operator, effect="refused", name=name, dtype=signature), outcome)

    @functools.cache  # noqa: B019  there is one for each `on`
    def _falls_back_and_has_a_route(self, op: Any) -> bool:
        twin = functional_form(op) if op.namespace == "aten" else None
        return (
            twin is not None and twin.name() in engine.tested() and support_of(op.name(), self._table) == "cpu_fallback"
        )


@functools.cache
def _without_a_limit(operator: str, is_narrowed: bool) -> Ruling:
    if is_narrowed:
        return Ruling(operator, "refused", "float64", "This is in double precision.", advice.FOR_SPEED, ("wheel",))
    if operator == engine.CAST:
        return Ruling(operator, "refused", "float64", "torch_npu would give float32.", advice.FOR_SPEED, ("wheel",))
    what = f"torch_npu would refuse this call of {short_name(operator)}, or compute it on the CPU."
    return Ruling(operator, "refused", "fallback", what, advice.FALLBACK, ("wheel",))


class _OnTheEmulator:
    """The device asks about a call, and then hands it to the kernel under `KEY`. So other calls cost nothing."""

    KEY = "TESTING_ONLY_GenericMode"
    _served: dict[Any, torch.library.Library] = {}  # noqa: RUF012  for good
    _next = threading.local()

    def __init__(self, decider: _Decider) -> None:
        self._decider = decider

    def concerns(self, op: Any, dtypes: Iterable[str]) -> bool:
        return self._decider.concerns(op) or (self._decider.narrows(op) and not set(_DOUBLES).isdisjoint(dtypes))

    def takes(self, op: Any, values: list[Any], finding: Ruling | None) -> bool:
        call = Call(op, dict(zip((each.name for each in op._schema.arguments), values, strict=True)))
        if isinstance(name := call.named.get("dtype"), str):
            call.named["dtype"] = getattr(torch, name)
        if (route := self._decider.route(call, finding)) is None:
            return False
        if op.name() == engine.CAST:  # which the device sees to itself
            self._decider.report(call, route)
        else:
            self._serve(op)
            self._next.route = route
        return True

    @classmethod
    def _serve(cls, op: Any) -> None:
        def detour(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return engine.run(Call.of(op, args, kwargs), cls._next.route)

        if op not in cls._served:
            cls._served[op] = torch.library.Library(op.namespace, "IMPL")
            kernels.hide_from_dynamo(detour)
            cls._served[op].impl(op, detour, cls.KEY)


class _OnAChip:
    """Asking first costs a call some microseconds. So once a few training steps have needed no workaround, their
    operators no longer ask. They ask again for good at the first workaround, and after `train()` or `eval()`."""

    def __init__(self, journal: Journal, decider: _Decider) -> None:
        self._decider, self._calls = decider, Counter[Any]()
        self._steps, self._was_needed = 0, False
        self._quiet: list[Any] = []
        self._ours = kernels.install(self._operators(), self._decide)
        journal.on_undo(lambda: kernels.remove(self._ours))
        when_imported(journal, "torchvision", self._add_torchvision)
        keep_backward_on_the_calling_thread(journal)
        kernels.hide_from_dynamo(_OnAChip._after_step)
        journal.on_undo(register_optimizer_step_post_hook(self._after_step).remove)
        train = torch.nn.Module.train

        @functools.wraps(train)
        def train_and_ask_again(module: Any, mode: bool = True) -> Any:
            if not torch.compiler.is_compiling() and module.training != mode:
                self._ask_again()
            return train(module, mode)

        journal.set(torch.nn.Module, "train", train_and_ask_again)

    def _operators(self) -> Iterator[Any]:
        own = {
            name
            for key in ("PrivateUse1", "AutogradPrivateUse1")
            for name in torch._C._dispatch_get_registrations_for_dispatch_key(key)
        }
        for name in torch._C._dispatch_get_all_op_names():
            op = operator_named(name) if name.startswith("aten::") else None
            if op is None or (op.is_view and name != engine.CAST):
                continue
            if self._decider.concerns(op) or (name in own and (self._decider.narrows(op) or may_leave_some_chip(name))):
                yield op

    def _add_torchvision(self, _: Any) -> None:
        self._ours += kernels.install(filter(None, map(operator_named, VISION)), self._decide)

    def _decide(self, call: Call) -> str | None:
        self._calls[call.op] += 1
        route = self._decider.route(call, checker_for_this_chip().check(call.op, (), call.named))
        if route and not self._was_needed:
            self._was_needed = True
            self._ask_again()
        return route

    def _after_step(self, *_: Any) -> None:
        if not torch.compiler.is_compiling() and not self._was_needed:
            self._steps += 1
            if self._steps == _QUIET_STEPS:
                self._quiet = [
                    op for op, count in self._calls.items() if count >= _QUIET_STEPS - 1 and op.name() != engine.CAST
                ]
                kernels.remove(self._quiet)

    def _ask_again(self) -> None:
        kernels.install(self._quiet, self._decide)
        self._steps, self._quiet = 0, []
        self._calls.clear()
