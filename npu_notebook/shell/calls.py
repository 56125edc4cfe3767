"""Finds the calls of package managers and of `nvidia-smi` in shell text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from npu_notebook.catalog.ignore_mark import has_ignore_mark
from npu_notebook.errors import InputError
from npu_notebook.redaction import redact
from npu_notebook.shell.lexer import PREFIXES, Command, Word, commands, name_of, quoted_text, value_of

_MANAGER = re.compile(r"m?pip[0-9.]*|conda|mamba|micromamba")
_VERBS = ("install", "uninstall", "sync", "remove", "update", "upgrade", "run", "download")
_SHELL = re.compile(r"(?:ba|da|z)?sh|eval")
_ONLY_TEXT = ("echo", "grep", "man", "printf")
_MAX_DEPTH = 3


@dataclass(frozen=True)
class Invocation:
    command: Command
    name: list[Word]
    """Such as `pip -q install`."""
    arguments: list[Word]
    launcher: list[str]
    """The names before it, such as `sudo` or `uv`."""

    @property
    def start(self) -> int:
        return self.name[0].start() + len(self.name[0][0]) - len(self.name[0][0].lstrip(PREFIXES))

    @property
    def end(self) -> int:
        return (self.arguments or self.name)[-1].end()

    @property
    def tool(self) -> str:
        return "pip" if "pip" in name_of(self.name[0]) else "conda"

    @property
    def verb(self) -> str:
        return name_of(self.name[-1])

    @property
    def is_ignored(self) -> bool:
        return has_ignore_mark(self.command.line)

    def words(self) -> list[str]:
        """Its arguments. Raises InputError if the shell could not read them either."""
        try:
            return list(map(value_of, self.arguments))
        except ValueError as error:
            line = redact(self.command.line.strip())
            raise InputError(f"This line cannot be read ({error}). Check its quotes: {line}") from None


def package_commands(
    text: str, start: int = 0, end: int | None = None, in_any_quotes: bool = False
) -> Iterator[Invocation]:
    """Of pip, uv and conda, behind any launcher. In quotes, only a shell runs a command, unless `in_any_quotes`."""

    def search(start: int, end: int | None, before: list[str], depth: int) -> Iterator[Invocation]:
        for command in commands(text, start, end):
            names = list(map(name_of, command.words))
            if names[_first(command)] in _ONLY_TEXT:
                continue
            for position, word in enumerate(command.words):
                launcher = before + names[:position]
                if _MANAGER.fullmatch(names[position]):
                    verb = next((n for n in range(position + 1, len(names)) if command.words[n][0][0] != "-"), 0)
                    if verb and names[verb] in _VERBS:
                        yield Invocation(
                            command, command.words[position : verb + 1], command.arguments(verb + 1), launcher
                        )
                elif (
                    (inside := quoted_text(word))
                    and depth < _MAX_DEPTH
                    and (in_any_quotes or any(map(_SHELL.fullmatch, launcher)))
                ):
                    yield from search(*inside, launcher, depth + 1)

    return search(start, end, [], 0) if _MANAGER.search(text, start, len(text) if end is None else end) else iter(())


def nvidia_smi_calls(text: str, start: int = 0, end: int | None = None) -> Iterator[Invocation]:
    """Only where it is the command itself, with or without its folder."""
    for command in commands(text, start, end) if "nvidia-smi" in text else ():
        first = _first(command)
        if name_of(command.words[first]) == "nvidia-smi" and "=" not in command.words[first][0]:
            yield Invocation(command, command.words[first : first + 1], command.arguments(first + 1), [])


def _first(command: Command) -> int:
    """The position of the program's name."""
    return next((n for n, word in enumerate(command.words) if word[0] not in ("!", "!!", "do", "if", "then")), 0)
