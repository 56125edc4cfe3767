"""Under `check`: each distinct launch goes to the compiler once, in whichever process comes to it first."""

import contextlib
import hashlib
import inspect
import linecache
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from npu_notebook.calllog.sites import is_user_file, locate, locate_line, shown, user_frame
from npu_notebook.catalog.chips import CHIPS
from npu_notebook.diagnostics.kernels import compiler
from npu_notebook.import_hooks import when_imported
from npu_notebook.journal import Journal
from npu_notebook.places import Site
from npu_notebook.records.channel import outbox
from npu_notebook.records.kinds import Kernel
from npu_notebook.records.orders import orders
from npu_notebook.state import state

if TYPE_CHECKING:
    from npu_notebook.patching.kernels.launching import Launch

_BUFFERS = {"ub": "unified buffer", "cbuf": "L1 buffer", "cc": "L0C buffer"}
_NOT_INSTALLED = "Huawei's compiler is not installed. Run `npu-notebook doctor --install-triton`."


class WholeProcess:
    """For `jobs.reporting`. It sends its records itself."""

    def __init__(self) -> None:
        given = orders()
        assert given is not None
        self._folder, self._seen, self._compiler = given.folder, set[Any](), compiler.Compiler(given.folder)
        when_imported(Journal(), "npu_notebook.patching.kernels.launching", lambda it: it.watchers.append(self._launch))

    def result(self, ended: bool, error: BaseException | None, rank: int | None) -> None:
        return None

    def after_fork(self) -> None:
        self._compiler = compiler.Compiler(self._folder)

    def _launch(self, choices: list["Launch"], run: Callable[[], None] | None) -> None:
        __tracebackhide__ = True
        from npu_notebook.diagnostics.kernels import blocks

        answers = self._answers(choices) if self._is_new(choices[0]) else []
        too_large = next((launch for launch, answer in answers if answer["kind"] == "overflow"), None)
        passes = any(answer["kind"] == "passed" for _, answer in answers)
        values = blocks.Values(too_large) if too_large and run and not passes else None
        has_run = False
        try:
            if run:
                run()
                has_run = True
        finally:
            if answers:
                self._tell(answers, too_large, values if has_run else None)

    def _tell(self, answers: list[tuple["Launch", dict[str, Any]]], too_large: "Launch | None", values: Any) -> None:
        from npu_notebook.diagnostics.kernels import blocks

        first, passes = answers[0][0], answers[-1][1]["kind"] == "passed"
        name, answer = (
            first.kernel.fn.__name__,
            next((each for launch, each in answers if launch is too_large), answers[0][1]),
        )
        site = _site(first.kernel.fn, answer.get("line", 1))
        if passes:
            outbox().send(Kernel("passed", site, name))
        elif too_large:
            buffer, needs, has = _BUFFERS.get(answer["buffer"], answer["buffer"]), answer["needs"], answer["has"]
            what = f"It needs {needs / 1024:,.0f} KiB of the {buffer}, which has {has / 1024:,.0f} KiB."
            fix = blocks.advice(too_large, lambda each: self._answer(each)["kind"] == "passed", values)
            outbox().send(Kernel("overflow", site, name, what, fix))
        else:
            outbox().send(Kernel(answer["kind"], site, name, shown(answer["text"])))

    def _is_new(self, launch: "Launch") -> bool:
        from npu_notebook.diagnostics.kernels.packing import CannotPack, constants_of, packed, signature_of

        key = f"{launch.kernel.src} {signature_of(launch)} {constants_of(launch)}"
        if (launch.kernel.fn, key) in self._seen:
            return False
        self._seen.add((launch.kernel.fn, key))
        with contextlib.suppress(CannotPack):  # it also has the constants and the functions that the kernel reads
            key = str(packed(launch, ""))
        try:
            (self._folder / f"kernel-{hashlib.sha256(key.encode()).hexdigest()}").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _answers(self, choices: list["Launch"]) -> list[tuple["Launch", dict[str, Any]]]:
        """triton-ascend's autotuner skips a configuration that does not compile, so one is enough."""
        answers = []
        for launch in choices:
            answers.append((launch, answer := self._answer(launch)))
            if answer["kind"] == "passed":
                return answers
        return [each for each in answers if each[1]["kind"] == "unknown"] or answers

    def _answer(self, launch: "Launch") -> dict[str, Any]:
        from npu_notebook.diagnostics.kernels.packing import CannotPack, packed

        assert state.backend is not None
        if CHIPS[chip := state.backend.settings.chip].generation not in ("A2", "A3"):
            return {"kind": "unknown", "text": "Kernels are compiled only for A2 and A3 chips."}
        if not compiler.folder().exists():
            return {"kind": "unknown", "text": _NOT_INSTALLED}
        try:
            return self._compiler.ask(packed(launch, chip))
        except (CannotPack, OSError) as error:
            return {"kind": "unknown", "text": f"It could not be handed to the compiler. {error}"}


def _site(function: Any, line: int) -> Site:
    """`line` counts from the `def`. A library's kernel stands at the user's line that launched it."""
    file = function.__code__.co_filename
    if not is_user_file(file) and (frame := user_frame(sys._getframe())):
        return locate(frame)
    lines, first = inspect.getsourcelines(function)
    line += first - 1 + next(index for index, text in enumerate(lines) if text.lstrip().startswith("def "))
    return Site(locate_line(file, line), shown(linecache.getline(file, line).strip()))
