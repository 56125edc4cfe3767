"""Judges each operator's results, and keeps the worst for each line."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from npu_notebook.calllog.findings import backward_step
from npu_notebook.catalog.chips import CHIPS, Chip
from npu_notebook.diagnostics.compare.allowances import Difference, reconsider
from npu_notebook.diagnostics.compare.measures import (
    UNMEASURED,
    Judgement,
    Thresholds,
    dtype_name,
    measure,
    measure_finite,
)
from npu_notebook.diagnostics.compare.modules import ModulePaths
from npu_notebook.diagnostics.compare.ranges import Ranges, judge_integer_cast, overflow
from npu_notebook.diagnostics.compare.replay import FROM_DATA, Replay, plan_of
from npu_notebook.diagnostics.compare.result import Comparison, Row
from npu_notebook.diagnostics.watching import Watcher, is_on_npu, on_chip, tensors_in
from npu_notebook.places import Site
from npu_notebook.state import state

_RANDOM = Judgement("pass", UNMEASURED, "This operator is random, so it is checked only for NaN and Inf.")
_SCRATCH_ELEMENTS = 1 << 22
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Checker(Watcher):
    def __init__(self, result: Comparison, thresholds: Thresholds, chip: Chip | None) -> None:
        super().__init__()
        self.result = result
        self.worst: dict[tuple[Site, str, str, str], tuple[Row, Judgement]] = {}
        self._thresholds, self._chip = thresholds, chip
        self._modules = ModulePaths()
        self._ranges = Ranges(chip)
        self._scratch: torch.Tensor | None = None

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        with torch.inference_mode(False):
            self._scratch = torch.empty(2, _SCRATCH_ELEMENTS, dtype=torch.float32, device="cpu")
        try:
            with self._modules.following(), self.watching():
                yield
        finally:
            self._scratch = None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs, module, plan = kwargs or {}, self._modules.current(), plan_of(op)
        given = (*args, *kwargs.values())
        inputs = tensors_in(given)
        if not (plan.computes and (any(map(is_on_npu, inputs)) or any(map(_names_npu, given)))):
            return op(*args, **kwargs)
        if not all(map(_is_dense, inputs)):
            self._could_not_check(plan.name)
            return op(*args, **kwargs)
        replay = Replay(op, args, kwargs)
        returned = op(*args, **kwargs)
        if plan.casts and returned is args[0] and not plan.written:
            return returned
        replay.results = plan.results(returned, replay.arguments)
        with torch._C.DisableTorchFunction():  # a default device must not reach the copies
            for dtype, judgement in self._judge_all(replay).items():
                self._keep((self.site()[0], plan.name, dtype_name(dtype), module), judgement)
        return returned

    def _keep(self, key: tuple[Site, str, str, str], judgement: Judgement) -> None:
        site, op, dtype, module = key
        row, worst = self.worst.get(key) or (Row(*site.columns, op, dtype, module=module), None)
        row.count += 1
        if worst is None or judgement.badness > worst.badness:
            recorded = self.result.recorded
            if worst is not None and judgement.verdict != worst.verdict:
                recorded[:] = [other for other in recorded if other is not row]
            if worst is None or judgement.verdict != worst.verdict:
                recorded.append(row)
            self.worst[key] = row, judgement
            row.max_abs_error, row.max_rel_error, row.cosine = judgement.errors
            row.verdict, row.note = judgement.verdict, (backward_step() + judgement.note).strip()
            if judgement.first_not_finite:
                row.note += " It is the first NaN or Inf."

    def _could_not_check(self, op: str) -> None:
        if op not in self.result.unchecked:
            self.result.unchecked = sorted([*self.result.unchecked, op])

    def _judge_all(self, replay: Replay) -> dict[torch.dtype, Judgement]:
        """The worst result of each dtype."""
        results = {index: got for index, got in enumerate(replay.results) if _has_values(got)}
        wanted = self._reference(replay) if results and replay.plan.name != FROM_DATA else []
        worst: dict[torch.dtype, Judgement] = {}
        for index, got in results.items():
            judgement = self._judge_result(replay, index, wanted)
            if judgement and (got.dtype not in worst or judgement.badness > worst[got.dtype].badness):
                worst[got.dtype] = judgement
        return worst

    def _reference(self, replay: Replay) -> list[Any]:
        for precisely in (True, False):
            with contextlib.suppress(Exception):  # the CPU lacks the operator, or lacks it for this dtype
                return replay.on_cpu(precisely)
        if not replay.draws:
            self._could_not_check(replay.plan.name)
        return []

    def _judge_result(self, replay: Replay, index: int, wanted: list[Any]) -> Judgement | None:
        got = replay.results[index]
        if replay.plan.name == FROM_DATA:
            return self._ranges.judge_data(got)
        if not wanted:
            # With no reference, nothing tells a result from scratch memory that was never written.
            flagged = self._ranges.judge(replay, got, got) if index == 0 else None
            return flagged or (_RANDOM if replay.draws else None)
        want = wanted[index] if index < len(wanted) else None
        if not isinstance(want, torch.Tensor):
            return None
        if want.shape == got.shape or (index > 0 and want.numel() == got.numel()):
            return self._judge(replay, index, got, want.reshape(got.shape))
        if index > 0:  # a chip keeps something else there for backward, such as max pooling's bit mask
            return None
        return Judgement(
            "fail", UNMEASURED, f"The shape is {tuple(got.shape)}, but on the CPU it is {tuple(want.shape)}."
        )

    def _judge(self, replay: Replay, index: int, got: torch.Tensor, want: torch.Tensor) -> Judgement:
        if replay.plan.casts and (judgement := judge_integer_cast(replay, got.dtype)):
            return judgement
        dtype, errors = dtype_name(got.dtype), measure(got, want, self._scratch)
        if errors is not None and errors.max_rel == 0:
            return Judgement("pass", errors)
        # Where the device saturates, an overflow leaves every value finite.
        if errors is None or (dtype.startswith(("float16", "float8")) and overflow(got.dtype, want)):
            if judgement := self._ranges.judge(replay, got, want):
                return judgement if judgement.verdict == "fail" else self._with_errors(judgement, dtype)
            errors = measure_finite(got.cpu(), want)
        verdict = self._thresholds.verdict(dtype, errors.max_rel)
        if verdict == "pass" or dtype in self._thresholds.given:
            return Judgement(verdict, errors)
        return reconsider(Difference(replay, index, got, want, errors, verdict), self._chip)

    def _with_errors(self, warning: Judgement, dtype: str) -> Judgement:
        """A NaN that passes through must not hide that the finite results are wrong."""
        wrong = self._thresholds.verdict(dtype, warning.errors.max_rel) == "fail"
        return warning._replace(verdict="fail") if wrong else warning


class WholeProcess:
    """For `jobs.reporting`."""

    def __init__(self) -> None:
        """Unlike `compare`, it does not ask the device for its name: the program may yet choose devices, or fork."""
        chip = CHIPS.get(state.backend.settings.chip) if state.backend else None
        self._checker = Checker(Comparison(emulated=not on_chip()), Thresholds(None), chip)
        self._open = contextlib.ExitStack()
        self._open.enter_context(self._checker.checking())

    def result(self, ended: bool, error: BaseException | None, rank: int | None) -> Comparison | None:
        if ended:
            self._open.close()
        found = self._checker.result
        rows = [replace(row, rank=rank) for row in found.recorded]
        return replace(found, recorded=rows, finished=ended) if rows or found.unchecked else None

    def after_fork(self) -> None:
        self._checker.worst.clear()
        self._checker.result = Comparison(emulated=self._checker.result.emulated)


def _names_npu(value: Any) -> bool:
    return isinstance(value, torch.device) and value.type == "npu"


def _has_values(result: Any) -> bool:
    return isinstance(result, torch.Tensor) and is_on_npu(result) and _is_dense(result) and result.numel() > 0


def _is_dense(tensor: torch.Tensor) -> bool:
    return type(tensor) in _PLAIN and tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
