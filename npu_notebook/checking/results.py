"""Whether the original and the port compute what the reference does."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from npu_notebook.checking.crashes import of_ending, our_doing, source_at
from npu_notebook.checking.differences import Lines
from npu_notebook.checking.result import Finding, Results, Unchecked
from npu_notebook.checking.run import Run
from npu_notebook.diagnostics.results.matching import Difference, Key, Match, match, unstable_between
from npu_notebook.diagnostics.results.numbers import Fingerprint, Numbers, Values

_SUBJECTS = {
    "input": "The input of {}",
    "inner": "The output of {}",
    "output": "The output of {}",
    "loss": "The loss",
    "gradient": "The gradient of {}",
    "weight": "The weight {}",
    "read": "The value that this line reads",
}
_ON_THE_NPU = (
    "Look there for code that takes another path on an NPU, also in a library, and for a cast to float64. "
    "`run --compare FILE` checks each operator."
)
_IN_THE_PORT = "Look there for a CUDA check that the port did not change. `npu-notebook port` lists those for review."
_EDITED = "If the edit should have changed nothing, look there first."
_BY_THE_CLOCK = "The program takes its seed from the clock, so no two runs are alike. Give it a fixed seed."
_RESUMED = "One may have read what the other wrote. Check again without `--writable` and `--in-place`."
_ONLY_ONE_DREW = "Only one of them drew any there. Look for dropout or noise that depends on the device."
_CUTS = {
    "random numbers": "the runs drew other random numbers on the device",
    "rounding": "rounding had grown until the runs could part",
}


@dataclass(frozen=True)
class Compared:
    results: Results = "not compared"
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    port_differs: bool = False


def not_compared(why: str, needed: bool = False) -> Compared:
    return Compared(unchecked=(Unchecked("results", f"They were not compared. {why}", needed=needed),))


def why_unusable(reference: Run) -> str:
    causes = [each.what for each in of_ending(reference) if each.severity == "blocker"]
    causes += [each.what for each in [our_doing(reference)] if each]
    if not (causes or reference.failed) and reference.is_whole:
        return ""
    if "torch_npu" in reference.output[-1000:] or "no_npu" in reference.output[-1000:]:
        return "The program is written for the NPU, so CUDA gives no reference. Use `--against` with an earlier report."
    return f"The reference run, which stands for CUDA, failed. {''.join(causes[:1])}"


@dataclass(frozen=True)
class Judge:
    expected: Sequence[Numbers]
    is_earlier: bool
    """Whether those are from `--against`."""
    on_chip: bool
    repeat: Callable[[], tuple[Sequence[Numbers], Sequence[Numbers]]]
    """The numbers of two runs that should be the same."""
    files_changed: bool
    """Whether a run really wrote, so that a later one may have started from its checkpoint."""

    def of(self, original: Run, port: Run | None, paired: Lines) -> Compared:
        if any(each.seeded_by_the_clock for each in original.numbers):
            return not_compared(_BY_THE_CLOCK)
        runs = [original, *([port] if port and not port.failed else [])]
        matches, left_out = self._matches(runs, ()), []
        if any(each.difference for each in matches) and (unstable := unstable_between(*self.repeat())):
            first = next(iter(unstable.values()))
            why = f"{_subject(first)} is not the same in two runs of the same program."
            if self.files_changed:
                return not_compared(f"{why} {_RESUMED}", needed=True)
            if any(each.kind != "read" for each in unstable.values()):
                return not_compared(f"{why} Give the program fixed seeds, and data in a fixed order.")
            places = tuple(dict.fromkeys(original.place_of(each.site) for each in unstable.values()))
            left_out.append(Unchecked("results", "These lines read other values in every run.", places))
            matches = self._matches(runs, unstable)
        for run, found in zip(runs, matches, strict=True):
            if found.difference:
                finding = self._finding(found.difference, run, run is port)
                if run is port:
                    place = paired.of_port(finding.place)
                    finding = replace(finding, place=place, source=source_at(original, place))
                return Compared("differ", (finding,), tuple(left_out), run is port)
        return self._without_a_difference(original, matches[0], left_out)

    def _matches(self, runs: list[Run], unstable: Collection[Key]) -> list[Match]:
        """The port must draw the random numbers that the original does."""
        first = match(runs[0].numbers, self.expected, self.on_chip, unstable)
        may_differ = first.cut == "random numbers"
        return [first, *(match(run.numbers, self.expected, self.on_chip, unstable, may_differ) for run in runs[1:])]

    def _without_a_difference(self, run: Run, found: Match, left_out: list[Unchecked]) -> Compared:
        losses = [each for numbers in run.numbers for each in numbers.fingerprints if each.kind == "loss"]
        if losses and all(each.values.nans for each in losses):
            return not_compared(
                "Every loss is NaN, in the reference too. Give the program data that it can learn.", True
            )
        if found.cut and found.cut_at:
            why = f"From step {found.cut_at.step + 1} on, {_CUTS[found.cut]}"
            if (
                found.cut == "random numbers"
                and found.only_one_drew
                and not self.on_chip
                and not _drew_on_the_host(run)
            ):
                return not_compared(f"{why}. {_ONLY_ONE_DREW}", needed=True)
            if not found.compared or (found.cut == "random numbers" and not self.on_chip):
                return not_compared(f"{why}.")
            left_out.append(
                Unchecked("results", f"{why}, so the rest was left out.", (run.place_of(found.cut_at.site),))
            )
        if not found.compared:
            why = (
                "no value in common with the earlier report"
                if self.is_earlier
                else "no loss, no module, and reads no value"
            )
            return not_compared(
                "The values that the program reads are not the same in two runs."
                if left_out
                else f"The program has {why}."
            )
        if places := tuple(dict.fromkeys(run.place_of(each.site) for each in found.unpaired)):
            left_out.append(Unchecked("results", "These lines read values that the other run does not read.", places))
        notes = [
            Finding(
                "note",
                "result",
                run.place_of(each.site),
                each.site.source,
                f"The loss is NaN in step {each.step + 1}, in the reference too.",
                "",
            )
            for each in losses
            if each.values.nans
        ]
        return Compared("same", tuple(notes[:1]), tuple(left_out))

    def _finding(self, difference: Difference, run: Run, is_port: bool) -> Finding:
        found, expected = difference.found, difference.expected
        source = "the earlier report" if self.is_earlier else "the reference, which stands for CUDA"
        has, should_have = _described(found.values, expected.values), _described(expected.values, found.values)
        size = f", by about {_percent(difference.share)}" if difference.share < math.inf else ""
        when = f" in step {found.step + 1}" if found.step else ""
        what = (
            f"{'In the port: ' if is_port else ''}{_subject(found)} differs from {source}{size}{when}. "
            f"It has {has}, and should have {should_have}."
        )
        fix = _IN_THE_PORT if is_port else _EDITED if self.is_earlier else _ON_THE_NPU
        return Finding("blocker", "result", run.place_of(found.site), found.site.source, what, fix)


def _drew_on_the_host(run: Run) -> bool:
    """Whether it may have. The host has its own random numbers."""
    return any(row.placement in ("cpu_fallback", "workaround") for row in run.rows)


def _subject(fingerprint: Fingerprint) -> str:
    return _SUBJECTS[fingerprint.kind].format(f"`{fingerprint.name}`")


def _percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def _described(values: Values, other: Values) -> str:
    if values.shape != other.shape:
        return f"the shape {list(values.shape)}"
    if (values.nans, values.infinities) != (other.nans, other.infinities):
        return f"{values.nans:,} NaN and {values.infinities:,} infinite values"
    head = ", ".join(f"{each:.7g}" for each in values.head)
    if math.prod(values.shape) <= len(values.head):
        return f"the value {head}" if len(values.head) == 1 else f"the values [{head}]"
    return f"the norm {values.norm:.7g} and the values [{head}, …]"
