"""Decides which strings are devices or backends. Strings that can meet in a comparison get the same verdict."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator
from typing import Literal

from npu_notebook.catalog.devices import spells_device
from npu_notebook.porting.dataflow.candidates import BACKEND, DEVICE, Candidate, Kind, candidates_in
from npu_notebook.porting.dataflow.flow import Flow
from npu_notebook.porting.dataflow.outside import Outside
from npu_notebook.porting.dataflow.steps import Destination, Keys, Slot, Step, closure, nearby
from npu_notebook.porting.dataflow.words import names_text
from npu_notebook.porting.parsing.index import last_name, string
from npu_notebook.porting.parsing.source import Source

Verdict = Literal["certain", "likely", "no", "unsure", "foreign"]
"""The first two are rewritten. `likely` rests on a name, or on code that was not scanned."""


class Strings:
    def __init__(self, flow: Flow, outside: Outside) -> None:
        project = self.project = flow.project
        self.flow, self.slots, self._outside = flow, flow.slots, outside
        self.candidates = {
            program: list(candidates_in(program, project.settings[program])) for program in project.programs
        }
        self._all = [candidate for found in self.candidates.values() for candidate in found]
        self.flow.explore(candidate.step for candidate in self._all)
        self._spelled = set(self.flow.forward)
        """Every step that a string of the scanned files gets to."""
        self._reaching = {each: closure([each], self.flow.backward) for each in Destination}
        self._into_text = self._into(names_text)
        self._arriving: dict[Destination, dict[Source, list[ast.AST]]] = {}
        self._certain, self._holding = functools.cache(self._find_certain), functools.cache(self._find_holding)

    def verdict(self, candidate: Candidate) -> Verdict:
        step, kind = candidate.step, candidate.kind
        if self._is_foreign(candidate):
            return "foreign"
        if self._is_used(candidate) or step in self._certain(kind):
            return "certain"
        if step in self._holding(kind):
            return "likely"
        if candidate.is_loose or step in self._into_text:
            return "no"
        return "unsure" if step in self._reaching[Destination.UNSEEN] or step in self._doubted else "no"

    def names_the_npu(self, step: Step) -> bool:
        """Whether this may be a device, or its name, in the ported code."""
        return step in self._holding(DEVICE)

    def is_near_a_device(self, step: Step) -> bool:
        """As `names_the_npu`, but a few statements from its source. Attributes are matched by name, so values stray."""
        near = nearby([step], self.flow.backward) if self.names_the_npu(step) else set()
        return any(map(self._is_named_a_device, near)) or any(each.step in near for each in self._all)

    def is_spelled(self, step: Step) -> bool:
        """Whether a CUDA string of the scanned files gets here."""
        return step in self._spelled

    @functools.cached_property
    def unseen_devices(self) -> dict[Source, list[ast.AST]]:
        """Where a device or a backend enters that no scanned file gives."""
        return self.project.by_program(node for node in self._outside.entering_devices if not self.is_spelled(node))

    def leaves_as_a_key(self, step: Step) -> bool:
        """Whether it is the key of a table that goes where the scanned files do not show."""
        return step in self._unseen_keys

    def arriving_at(self, destination: Destination) -> dict[Source, list[ast.AST]]:
        """The expressions that take a rewritten string there."""
        if destination not in self._arriving:
            steps = (step for step in self.flow.backward.get(destination, ()) if step in self.rewritten)
            if destination is Destination.PATH:
                near = nearby((each.step for each in self._all if each.step in self.rewritten), self.flow.forward)
                steps = (step for step in steps if step in near or self._is_named_a_device(step))
            self._arriving[destination] = self.project.by_program(steps)
        return self._arriving[destination]

    @functools.cached_property
    def rewritten(self) -> set[Step]:
        """The steps whose value the port changes."""
        starts = [each.step for each in self._all if self.verdict(each) in ("certain", "likely")]
        return closure(starts, self.flow.forward)

    def _is_named_a_device(self, step: Step) -> bool:
        return isinstance(step, ast.AST) and any(DEVICE.is_named(last_name(node)) for node in ast.walk(step))

    def _find_certain(self, kind: Kind) -> set[Step]:
        """The steps that will hold Ascend's word, because torch takes or gives their value."""
        from_torch = list(self._from_torch(kind))
        self.flow.explore(from_torch)
        return self._spread([*(each.step for each in self._of(kind) if self._is_used(each)), *from_torch], kind)

    def _find_holding(self, kind: Kind) -> set[Step]:
        """Those, and the steps whose name says that they are devices."""
        named, by_name = self._into(kind.is_named), list(self._named_slots(kind))
        hinted = [e.step for e in self._of(kind) if not e.is_loose and (e.step in named or self._is_hinted(e))]
        self.flow.explore(by_name)
        return self._spread([*self._certain(kind), *hinted, *by_name], kind)

    def _of(self, kind: Kind) -> list[Candidate]:
        return [each for each in self._all if each.kind is kind and not self._is_foreign(each)]

    def _is_used(self, candidate: Candidate) -> bool:
        is_passed_on = candidate.kind.destination not in self.flow.forward[candidate.step]  # "CUDA".lower()
        is_whole = not candidate.is_loose or (is_passed_on and spells_device(candidate.text.lower()))
        return is_whole and candidate.step in self._reaching[candidate.kind.destination]

    def _spread(self, starts: list[Step], kind: Kind) -> set[Step]:
        """A value that changes takes along each string that it is compared with, and that string's other uses."""
        flow, strings = self.flow, {each.step for each in self._of(kind)}
        holding: set[Step] = set()
        needed: set[Step] = set()
        while starts:
            step = starts.pop()
            if step in holding or isinstance(step, Destination):
                continue
            holding.add(step)
            starts += flow.forward.get(step, ())
            others = list(flow.compared.get(step, ()))
            for other in others:
                if other not in needed:
                    needed.add(other)
                    others += flow.backward.get(other, ())
                    if other in strings:
                        starts.append(other)
        return holding

    def _from_torch(self, kind: Kind) -> Iterator[Step]:
        """What torch itself will spell in Ascend's way."""
        yield from (
            call for call in self.project.calls(*kind.made_by) if kind is BACKEND or not (call.args or call.keywords)
        )
        if kind is DEVICE:
            yield from self.project.calls("device")
            yield from (node for node in self.slots.other_reads.get("device", ()) if type(node) is ast.Attribute)

    def _named_slots(self, kind: Kind) -> Iterator[Slot]:
        for name in filter(kind.is_named, {*self.project.names_read, *self.slots.other_reads}):
            yield from filter(None, self.slots.slots_named(name))

    def _into(self, is_named: Callable[[str], bool]) -> set[Step]:
        slots = [step for step in self._spelled if type(step) is Slot and is_named(step.name)]
        return closure(slots, self.flow.backward)

    def _is_foreign(self, candidate: Candidate) -> bool:
        step, reaching = candidate.step, self._reaching
        is_torchs = step in reaching[candidate.kind.destination]
        return step in reaching[Destination.FOREIGN] and not is_torchs and not candidate.is_loose

    def _is_hinted(self, candidate: Candidate) -> bool:
        """Whether it is most likely a device, although its use was not seen."""
        step = candidate.step
        if candidate.kind is DEVICE and step in self._reaching[Destination.LIBRARY]:
            return True
        if step in self._into_text or not (step in self._reaching[Destination.UNSEEN] or step in self._doubted):
            return False
        return candidate.text != "cuda" or self._is_chosen_over_cpu(step)

    @functools.cached_property
    def _doubted(self) -> set[Step]:
        """The steps that are compared with a value whose source is not known."""
        pairs = [
            (step, other)
            for step in self._spelled
            for other in self.flow.compared.get(step, ())
            if other not in self._spelled and (slot := self.slots.slot(other)) and self._is_unknown(slot)
        ]
        unknown = [step for step, other in pairs if not self._outside.may_give(other)]
        return closure(unknown, self.flow.backward)

    def _is_unknown(self, slot: Slot) -> bool:
        """An option or a setting is known: unless it is used as a device, it goes on saying what it said."""
        is_given = slot.scope == "field" and (slot.name in self.slots.options or slot.name in self.project.given)
        return not (is_given or (names_text(slot.name) and slot.name != "name"))

    @functools.cached_property
    def _unseen_keys(self) -> set[Step]:
        return closure([Keys(Destination.UNSEEN)], self.flow.backward)

    def _is_chosen_over_cpu(self, step: Step) -> bool:
        """As in `"cuda" if torch.cuda.is_available() else "cpu"`."""
        for above in self.project.program(step).ancestors(step) if isinstance(step, ast.AST) else ():
            if isinstance(above, ast.IfExp):
                return "cpu" in (string(above.body), string(above.orelse))
            if isinstance(above, ast.If):
                return "cpu" in (string(getattr(line, "value", None)) for line in (*above.body, *above.orelse))
        return False
