"""`%npu_break`."""

import bdb
import re
import sys
import threading
from argparse import Namespace
from dataclasses import dataclass
from types import FrameType

from IPython.core.error import UsageError
from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument

from npu_notebook.calllog.log import Call, call_log
from npu_notebook.calllog.query import api_matches
from npu_notebook.catalog.rules import RULES, STATUSES
from npu_notebook.errors import InputError
from npu_notebook.state import state
from npu_notebook.ui.magic_base import NpuMagics, arguments, suggest
from npu_notebook.ui.markup import printable
from npu_notebook.ui.parts import change_text, plural
from npu_notebook.ui.tensors.magic import names_in, tensors_view

_DEVICE = r"(?:cuda|npu|cpu)(?::[0-9]+)?"


def _devices_of(call: Call) -> set[str]:
    """Each with and without its index, and `cuda` as `npu`. An argument with no index means the current device."""
    named = set(re.findall(rf"\b{_DEVICE}\b", f"{call.before} {call.after}".replace("cuda", "npu")))
    parameters = RULES[call.api].parameters if call.api in RULES else ()
    is_device = any(each.name == call.argument and each.holds != "device_type" for each in parameters)
    if is_device and state.backend and "npu" in named:
        named.add(f"npu:{state.backend.module.current_device()}")
    return named | {name.partition(":")[0] for name in named}


@dataclass(frozen=True)
class Breakpoint:
    api: str | None
    device: str | None
    status: str | None
    once: bool

    def matches(self, call: Call) -> bool:
        return (
            api_matches(call.api, self.api or "")
            and self.status in (None, call.status)
            and (self.device is None or self.device.replace("cuda", "npu") in _devices_of(call))
        )

    def __str__(self) -> str:
        tests = [f"{name} {value}" for name in ("api", "device", "status") if (value := getattr(self, name))]
        if self.once:
            tests.append("once")
        return ", ".join(tests)


@magics_class
class BreakMagics(NpuMagics):
    def attach(self) -> None:
        self._breakpoints: list[Breakpoint] = []
        self._stopped = False

    def detach(self) -> None:
        self._keep([])

    @line_magic
    @arguments(
        argument(
            "name",
            nargs="?",
            type=suggest(RULES.keys),
            metavar="API",
            help="the same as --api, but `off` or `clear` removes all breakpoints, also at the debugger's prompt",
        ),
        argument(
            "--api",
            type=suggest(RULES.keys),
            help="stop at calls of this API; give a word of its name, such as to or load, or a pattern with *",
        ),
        argument(
            "--device",
            help="stop at calls that use this device, such as cuda:1 or npu:1; a call with no index uses the current "
            "device",
        ),
        argument("--status", choices=STATUSES, help="stop at calls with this status"),
        argument("--once", action="store_true", help="stop at the first match only"),
        argument("--clear", "--off", action="store_true", help="remove every breakpoint"),
    )
    def npu_break(self, args: Namespace) -> None:
        """Open the debugger in your code, just before each intercepted call that matches.

        A call must meet all the conditions of one breakpoint. With no arguments, list the breakpoints.
        Only calls on the main thread stop.

        Example::

            %npu_break torch.load
            %npu_break --device cuda:1 --once
            %npu_break --status unsupported
            %npu_break off
        """
        if args.clear or args.name in ("off", "clear"):
            print(f"Removed {plural(len(self._breakpoints), 'breakpoint')}.")
            self._keep([])
            return
        if args.device is not None and not re.fullmatch(_DEVICE, args.device):
            raise InputError(f"{args.device!r} is not a device. Give cuda, npu or cpu, or one with an index: cuda:1.")
        point = Breakpoint(args.api or args.name, args.device, args.status, args.once)
        if point.api or point.device or point.status:
            self._keep(list(dict.fromkeys([*self._breakpoints, point])))
        lines = [f"Breakpoint {number}: {each}" for number, each in enumerate(self._breakpoints, 1)]
        if point.device and point.device.startswith("cpu"):
            lines.append("Calls that name only the CPU, such as x.cpu(), are not intercepted, so they do not stop.")
        if point.api and re.fullmatch(r"(?:cuda|npu):[0-9]+", point.api):
            lines.append(f"{point.api} is a device, not an API. Use --device {point.api}.")
        elif point.api and not any(api_matches(api, point.api) for api in RULES):
            lines.append(f"No rule is named like {point.api!r}. Tab completes the names.")
        if self._breakpoints and not state.translating:
            lines.append("The transfer is off, so no call will stop. Switch it on with %npu_transfer on.")
        print("\n".join(lines) or "No breakpoint is set. Give an API, --device or --status.")

    def _keep(self, breakpoints: list[Breakpoint]) -> None:
        """Calls pay for a watcher only while there is a breakpoint."""
        self._breakpoints = breakpoints
        watchers = call_log().watchers
        watchers[:] = [each for each in watchers if each != self._watch]
        if breakpoints:
            watchers.append(self._watch)

    def _watch(self, call: Call, frame: FrameType) -> None:
        if self._stopped or threading.current_thread() is not threading.main_thread():
            return
        if hit := [point for point in self._breakpoints if point.matches(call)]:
            self._keep([point for point in self._breakpoints if not (point.once and point in hit)])
            print(printable(f"Stopped before {call.api}: {change_text(call.before, call.after)} ({call.status})"))
            removing = " To remove the breakpoints, type %npu_break off, here or in a cell."
            print("Type c to continue." + (removing if self._breakpoints else ""))
            self._debug(frame)

    def _from_prompt(self, line: str) -> None:
        try:
            self.magics["line"]["npu_break"](line)
        except UsageError as error:
            print(error)

    def _tensors_at(self, frame: FrameType, line: str) -> None:
        """With no name, those of this frame."""
        names = names_in(line)
        variables = {**frame.f_globals, **frame.f_locals} if names else frame.f_locals
        try:
            print(tensors_view(names, {name: value for name, value in variables.items() if name not in ("In", "Out")}))
        except InputError as error:
            print(error)

    def _debug(self, frame: FrameType) -> None:
        """`set_trace` would stop at the next line to run, which is ours, or else after the call."""
        debugger = self.shell.InteractiveTB.debugger_cls()
        prepare, prompt, interrupts = debugger.precmd, debugger.cmdloop, []

        def prompt_until_stop() -> None:
            """The debugger would swallow an interrupt, and ask again."""
            try:
                prompt()
            except KeyboardInterrupt as interrupt:
                interrupts.append(interrupt)
                debugger.set_quit()

        # The debugger knows no magics, so these become commands of its own.
        debugger.precmd = lambda line: prepare(re.sub(r"^\s*%(?=npu_(?:break|tensors)\b)", "", line))
        debugger.do_npu_break, debugger.cmdloop = self._from_prompt, prompt_until_stop
        debugger.do_npu_tensors = lambda line: self._tensors_at(debugger.curframe, line)
        debugger.reset()
        outer: FrameType | None = frame
        while outer is not None:
            outer.f_trace, debugger.botframe, outer = debugger.trace_dispatch, outer, outer.f_back
        self._stopped = True
        try:
            debugger.interaction(frame, None)
        finally:
            self._stopped = False
        if debugger.quitting:
            raise KeyboardInterrupt if interrupts else bdb.BdbQuit
        if debugger.breaks or debugger.stoplineno != -1:  # a step, not `continue`
            sys.settrace(debugger.trace_dispatch)
