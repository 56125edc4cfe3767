"""Fingerprints what a process computes on the NPU: outputs, losses, gradients, weights, and what is read back."""

import functools
import multiprocessing
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch.utils._pytree import tree_leaves

from npu_notebook.backends.emulator.runtime import runtime
from npu_notebook.calllog.sites import locate, user_frame
from npu_notebook.diagnostics.jobs import training
from npu_notebook.diagnostics.profile import tally
from npu_notebook.diagnostics.results.numbers import Fingerprint, Kind, Numbers, ProcessNumbers, Values
from npu_notebook.diagnostics.results.sketching import readable, values_of, zeros_like
from npu_notebook.diagnostics.watching import on_chip
from npu_notebook.places import Site

STEPS = 3
"""So many have their gradients and weights kept."""
CALLS_IN_DEPTH, CALLS = 6, 100
"""Of each model, in training and in evaluation: with its modules' outputs, and with only its own."""
_READS_OF_A_LINE, _TENSORS_OF_A_CALL, _MOST = 100, 4, 100_000
_PASSING_ON = re.compile(
    r"npu_notebook\.(?:patching|diagnostics)\..*|torch\.(?:_tensor|_ops|_?library.*|utils\._device)"
)
_POOLED = re.compile(r"PoolWorker|PoolExecutor|LokyProcess")
"""Which of these gets which task is by chance."""
_DEVICE_WORDS = re.compile(r"cuda|npu|\s")


class _Thread:
    def __init__(self) -> None:
        self.fingerprints: list[Fingerprint] = []
        self.modules: list[torch.nn.Module] = []
        self.names: dict[int, str] = {}
        """Of the modules of the model that is running."""
        self.call = 0
        self.is_busy = False
        self.models: WeakValueDictionary[int, torch.nn.Module] = WeakValueDictionary()
        self.counts: Counter[Any] = Counter()
        self.backwards = 0
        self.order: dict[int, int] = {}
        """By a module's id: how many fingerprints there were when it last ran."""


class WholeProcess:
    """For `jobs.reporting`."""

    def __init__(self) -> None:
        self._draws = int if on_chip() else runtime.native.npu_draws
        self._sites: dict[tuple[Any, int], Site] = {}
        self._local = threading.local()
        self.after_fork()
        training.around_modules(self._enter, self._leave)
        training.after_backward(self._after_backward)
        training.after_step(self._after_step)
        tally.read_listeners.append(self._read)
        self._watch_printing()

    def after_fork(self) -> None:
        self._threads: dict[str, _Thread] = {}
        vars(self._local).clear()
        self._process, self._by_the_clock = "", False

    def result(self, ended: bool, error: BaseException | None, rank: int | None) -> ProcessNumbers | None:
        found = [
            Numbers(f"{self._process}, rank {rank or 0}, {name}", thread.fingerprints, self._by_the_clock)
            for name, thread in list(self._threads.items())
            if ended and thread.fingerprints and not _POOLED.search(self._process + name)
        ]
        return ProcessNumbers(found) if found else None

    @property
    def _thread(self) -> _Thread:
        if not hasattr(self._local, "thread"):
            current = threading.current_thread()
            in_a_pool = type(current).__module__ == "multiprocessing.dummy"
            self._local.thread = self._threads.setdefault("PoolWorker " * in_a_pool + current.name, _Thread())
        return self._local.thread

    def _enter(self, module: torch.nn.Module, inputs: Any) -> None:
        thread = self._thread
        if not thread.modules:
            thread.call = CALLS if _in_backward() else self._count((type(module), module.training))
            if thread.call < CALLS:
                thread.names = self._names_in(module)
                self._keep_all("input", thread.names[id(module)], inputs)
        thread.modules.append(module)

    def _leave(self, module: torch.nn.Module, output: Any) -> None:
        thread = self._thread
        if thread.modules and thread.modules[-1] is module:
            thread.modules.pop()
            if thread.call < (CALLS_IN_DEPTH if thread.modules else CALLS):
                thread.order[id(module)] = len(thread.fingerprints)
                name = thread.names.get(id(module), type(module).__name__)
                self._keep_all("inner" if thread.modules else "output", name, output)

    def _names_in(self, model: torch.nn.Module) -> dict[int, str]:
        self._thread.models[id(model)] = model
        return {
            id(inner): f"{type(model).__name__}.{path} ({type(inner).__name__})" if path else type(model).__name__
            for path, inner in model.named_modules()
        }

    def _after_backward(self, losses: list[torch.Tensor]) -> None:
        self._keep_all("loss", "", losses)
        if self._thread.backwards < STEPS:
            weights = list(self._weights(_leaves(losses)))
            for name, weight in reversed(weights):  # as backward meets them
                if (values := self._values(weight)) is not None:
                    self._keep("weight", name, values)
                    if weight.grad is None or readable(weight.grad) is not None:
                        self._keep("gradient", name, self._values(weight.grad) or zeros_like(values))
        self._thread.backwards += 1

    def _after_step(self, optimizer: Any) -> None:
        if self._count(id(optimizer)) < STEPS:
            own = {id(each): each for group in optimizer.param_groups for each in group["params"]}
            for name, weight in self._weights(own):
                if id(weight) in own:
                    self._keep("weight", name, self._values(weight))

    def _weights(self, others: dict[int, torch.Tensor]) -> Iterator[tuple[str, torch.Tensor]]:
        """Those of the models, in the order in which their modules ran, then the others."""
        seen: set[int] = set()
        for model in list(self._thread.models.values()):
            modules = model.named_modules(prefix=type(model).__name__)
            for path, module in sorted(modules, key=lambda each: self._thread.order.get(id(each[1]), 0)):
                for name, weight in module.named_parameters(path, recurse=False):
                    if weight.requires_grad and id(weight) not in seen:
                        seen.add(id(weight))
                        yield name, weight
        yield from ((f"a tensor of shape {list(each.shape)}", each) for key, each in others.items() if key not in seen)

    def _read(self, tensor: torch.Tensor) -> None:
        """Only by the user's own line: what a library reads may differ with its path."""
        frame: Any = sys._getframe(1)
        while frame.f_back and _PASSING_ON.fullmatch(frame.f_globals.get("__name__", "")):
            frame = frame.f_back
        if not self._thread.is_busy and (user := user_frame(frame)) and user is frame:
            site = self._site(user)
            if self._count(site) < _READS_OF_A_LINE:
                self._keep("read", _DEVICE_WORDS.sub("", site.source), self._values(tensor))

    def _watch_printing(self) -> None:
        show, read = torch._tensor_str._str, training.untraced(self._read)

        @functools.wraps(show)
        def read_and_show(tensor: Any, **options: Any) -> Any:
            read(tensor)
            return show(tensor, **options)

        torch._tensor_str._str = read_and_show  # type: ignore[assignment]

    def _keep_all(self, kind: Kind, name: str, value: Any) -> None:
        leaves = [value] if isinstance(value, torch.Tensor) else tree_leaves(value)
        for number, tensor in enumerate(
            [each for each in leaves if isinstance(each, torch.Tensor)][:_TENSORS_OF_A_CALL]
        ):
            self._keep(kind, f"{name}[{number}]" if number else name, self._values(tensor))

    def _values(self, value: Any) -> Values | None:
        thread = self._thread
        if len(thread.fingerprints) >= _MOST or torch.jit.is_tracing():
            return None
        thread.is_busy = True
        try:
            with torch._C.DisableTorchFunction():
                tensor = readable(value)
            is_readable = tensor is not None and not torch.get_device_module("npu").is_current_stream_capturing()
            return values_of(tensor) if is_readable and tensor is not None else None
        finally:
            thread.is_busy = False

    def _keep(self, kind: Kind, name: str, values: Values | None) -> None:
        if values is None:
            return
        if not self._process:
            self._process = multiprocessing.current_process().name
            self._by_the_clock = abs(torch.initial_seed() - time.time()) < 24 * 3600
        site = self._site(frame) if (frame := user_frame(sys._getframe(1))) else Site()
        self._thread.fingerprints.append(Fingerprint(kind, name, self._thread.backwards, values, self._draws(), site))

    def _site(self, frame: FrameType) -> Site:
        if (key := (frame.f_code, frame.f_lineno)) not in self._sites:
            self._sites[key] = locate(frame)
        return self._sites[key]

    def _count(self, key: Any) -> int:
        """How often it was asked before."""
        self._thread.counts[key] += 1
        return self._thread.counts[key] - 1


def _in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def _leaves(losses: list[torch.Tensor]) -> dict[int, torch.Tensor]:
    """The tensors that got gradients from these, by their ids."""
    found, seen = {}, set()
    nodes: list[Any] = [loss.grad_fn for loss in losses]
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
            if type(node).__name__ == "AccumulateGrad":
                found[id(node.variable)] = node.variable
    return found
