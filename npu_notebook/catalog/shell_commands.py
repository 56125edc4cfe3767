"""Finds `pip install` and `nvidia-smi` in shell text. The transfer and the porter both read lines this way."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from npu_notebook.catalog.ignore_mark import has_ignore_mark
from npu_notebook.errors import InputError
from npu_notebook.redaction import redact

NVIDIA_SMI_ADVICE = "On Ascend, run `npu-smi info`. Its options and its output differ."

_QUOTED = r"""'[^'\n]*'|"(?:\\.|[^"\\\n])*\""""
_COMMENT = r"(?<!\S)#[^\n]*"
_COMMAND_START = r"(?:^|(?<=[!;&|(\n]))[ \t]*"
# Arguments end at the next command, a redirection, a comment, or a quote that they did not open.
_ARGUMENTS = rf"""(?:\\\r?\n|\\.|{_QUOTED}|(?<=\S)#|\$\([^()\n]*\)|(?! \d>)[^;&|#'"\\\r\n{{}}])*"""
_AFTER_NAME = r"""['"]?\s+(?:-\S+\s+)*"""
_PIP = rf"pip[0-9.]*{_AFTER_NAME}"
_PIP_INSTALL, _PACKAGE_COMMAND = (
    re.compile(
        rf"{_COMMENT}|{_COMMAND_START}echo\s{_ARGUMENTS.format('')}"
        rf"|(?P<name>\b(?:{name}))(?=\s)(?P<arguments>{_ARGUMENTS.format(ends)})"
    )
    for name, ends in (
        (f"{_PIP}install", ""),
        (
            rf"(?:uv\s+(?:-\S+\s+)*)?{_PIP}(?:install|uninstall|sync)"
            rf"|(?:conda|mamba|micromamba){_AFTER_NAME}(?:install|uninstall|remove|update|upgrade)",
            ")",
        ),
    )
)
_NVIDIA_SMI = re.compile(
    rf"{_COMMENT}|{_QUOTED}"
    rf"|{_COMMAND_START}(?P<name>(?:[\w/.-]*/)?nvidia-smi)\b(?![-.])(?P<arguments>{_ARGUMENTS.format(')<>')})"
)


@dataclass(frozen=True)
class Command:
    start: int
    name_end: int
    end: int
    arguments: str
    line: str
    """The whole line that it stands in, with the lines that continue it."""
    ends_at_quote: bool

    @property
    def is_ignored(self) -> bool:
        return has_ignore_mark(self.line)

    def words(self) -> list[str]:
        """Its arguments. Raises InputError if the shell could not read the line either."""
        try:
            if self.ends_at_quote:  # which is correct in `bash -c "pip install torch"`
                shlex.split(self.line, comments=True)
            return shlex.split(re.sub(r"\\\r?\n", " ", self.arguments))
        except ValueError as error:
            raise InputError(
                f"This line cannot be read ({error}). Check its quotes: {redact(self.line.strip())}"
            ) from None


def pip_installs(text: str, start: int = 0, end: int | None = None) -> Iterator[Command]:
    """Behind any launcher, such as `sudo` or `python -m`. A comment, or the text of an `echo`, is not a command."""
    return _commands(_PIP_INSTALL, text, start, end)


def package_commands(text: str) -> Iterator[Command]:
    """As `pip_installs`, and also the other commands of pip, uv and conda that change what is installed."""
    return _commands(_PACKAGE_COMMAND, text, 0, None)


def nvidia_smi_calls(text: str, start: int = 0, end: int | None = None) -> Iterator[Command]:
    """Only where it is the command itself, with or without its folder."""
    return _commands(_NVIDIA_SMI, text, start, end)


def requirement_words(line: str) -> list[str]:
    """A line of a requirements file, as the arguments of `pip install` that mean the same."""
    wanted = re.sub(r"(?:^|\s)#.*", "", line).strip().removesuffix("\\").strip()
    if not wanted or has_ignore_mark(line):
        return []
    return wanted.split() if wanted.startswith("-") else [re.split(r"\s+--", wanted)[0]]  # without its --hash


def _commands(pattern: re.Pattern[str], text: str, start: int, end: int | None) -> Iterator[Command]:
    text = text[:end]
    for found in pattern.finditer(text, start):
        if found["name"]:
            before = text[start : found.start("name")].rpartition("\n")[2]
            after = text[found.end() :].partition("\n")[0]
            line = before + found["name"] + found["arguments"] + after
            yield Command(*found.span("name"), found.end(), found["arguments"], line, after.startswith(("'", '"')))
