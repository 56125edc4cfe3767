"""Magics, and the commands in `!` lines and launchers."""

import re
from collections.abc import Iterator
from pathlib import Path

from npu_notebook.catalog.launchers import LAUNCHER_RULES, NVIDIA_SMI_ADVICE
from npu_notebook.errors import InputError
from npu_notebook.porting.edits import Edit
from npu_notebook.porting.files import documents
from npu_notebook.porting.files.kinds import kind_of
from npu_notebook.porting.findings import Action, ScanFinding
from npu_notebook.porting.parsing.magics import Magic
from npu_notebook.porting.parsing.syntax import Code, Spot
from npu_notebook.porting.program import Program
from npu_notebook.porting.rewrites.packages import KERNEL
from npu_notebook.porting.rewrites.requirements import problems_of_install
from npu_notebook.porting.settings.reading import is_commented
from npu_notebook.shell.calls import nvidia_smi_calls, package_commands

_NOT_NEEDED = "Ported code runs without npu_notebook."
_SOURCED = re.compile(r"(?:(?<![^\n;&(])[ \t]*\.|\bsource)[ \t]+(?:\$\([^()\n]*\)|\"\$\([^()\n]*\)|[^\s;&|)\0])+")
_NOT_READ = "This file names CUDA, but its kind is not read. Port it by hand, or give it the suffix .sh."


def magics(program: Program) -> Iterator[ScanFinding]:
    emulates = any(magic.name == "npu_emulate" for code in program.codes for magic in code.magics)
    for code in program.codes:
        for magic in code.magics:
            spot = Spot(code, magic.start, magic.end)
            if magic.name.startswith("npu_") or (magic.name.endswith("load_ext") and _loads_us(magic)):
                yield from _ours(program, spot, magic, emulates)
            elif magic.name in ("cu", "cuda") or magic.written_file.endswith((".cu", ".cuh")):
                yield program.finding(spot, "cuda-kernel", "unsupported", KERNEL)


def commands(program: Program) -> Iterator[ScanFinding]:
    if program.kind == "json":  # it is more often data that quotes a command
        return
    for spot in program.project.readings[program].shell:
        for rewrite in (_pip_installs, _nvidia_smi, _launcher_rules):
            yield from rewrite(program, spot.code, spot.start, spot.end)


def sourced_files(program: Program) -> Iterator[ScanFinding]:
    for spot in program.project.readings[program].shell if program.kind == "shell" else ():
        for found in _SOURCED.finditer(spot.code.text, spot.start, spot.end):
            # A variable or a command at the start most often gives the script's own folder.
            name = re.sub(r".*\$[^/]*/", "", re.sub(r"[\"']", "", found[0].split(maxsplit=1)[1]))
            folder = Path(program.path).parent
            if not is_commented(spot, found.end()) and any(map(_hides_cuda, (folder / name, folder.parent / name))):
                yield program.finding(Spot(spot.code, *found.span()), "sourced-file", "approximate", _NOT_READ)


def _hides_cuda(path: Path) -> bool:
    try:
        return not kind_of(path) and bool(re.search(rb"(?i)cuda|nccl", documents.read_bytes(path, documents.MIB)))
    except InputError:
        return False


def _loads_us(magic: Magic) -> bool:
    return magic.arguments.split()[:1] == ["npu_notebook"]


def _ours(program: Program, spot: Spot, magic: Magic, emulates: bool) -> Iterator[ScanFinding]:
    rule = f"%{magic.name}"
    if magic.name == "npu_distributed":
        yield program.finding(
            spot, rule, "approximate", "Without npu_notebook, save this cell as a script, and run it with torchrun."
        )
    elif magic.assigned:
        yield program.finding(
            spot, rule, "approximate", f"{_NOT_NEEDED} Remove this line, and the code that uses its value."
        )
    elif emulates and magic.name != "npu_transfer":
        if magic.name == "npu_emulate":
            note = "On a chip, remove this line and npu_notebook's other magics."
            yield program.finding(spot, rule, "ignored", note, action="none")
    else:
        yield program.finding(spot, rule, "exact", _NOT_NEEDED, [spot.code.removal(spot.start, spot.end)], after="")


def _pip_installs(program: Program, code: Code, start: int, end: int) -> Iterator[ScanFinding]:
    for command in package_commands(code.text, start, end, in_any_quotes=True):
        # The mark may stand on a later line of the command.
        if (command.tool, command.verb) != ("pip", "install") or command.is_ignored:
            continue
        spot = Spot(code, command.start, command.end)
        try:
            for rule, note in problems_of_install(command.words()):
                yield program.finding(spot, rule, "unsupported", note)
        except InputError as error:
            yield program.finding(spot, "pip install", "unsupported", str(error))


def _nvidia_smi(program: Program, code: Code, start: int, end: int) -> Iterator[ScanFinding]:
    for command in nvidia_smi_calls(code.text, start, end):
        is_parsed = command.command.ending in ("|", ")", "`") or code.text.endswith("= !", 0, command.start)
        plain = not (command.arguments or program.portable or is_parsed)
        edits = [Edit(command.start, command.name[0].end(), "npu-smi info")] if plain else []
        spot = Spot(code, command.start, command.name[0].end())
        yield program.finding(spot, "nvidia-smi", "approximate", NVIDIA_SMI_ADVICE, edits)


def _launcher_rules(program: Program, code: Code, start: int, end: int) -> Iterator[ScanFinding]:
    for rule in LAUNCHER_RULES:
        found = (match.span() for match in rule.pattern.finditer(code.text, start, end))
        lines = {code.line_at(span[0]): span for span in found if not is_commented(Spot(code, start, end), span[0])}
        for span in lines.values():
            action: Action = "none" if rule.status == "ignored" else "review"
            yield program.finding(Spot(code, *span), rule.name, rule.status, rule.advice, action=action)
