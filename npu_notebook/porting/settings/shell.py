"""Finds the values that shell text gives to options and variables. It also serves Dockerfiles and Makefiles."""

import itertools
import re

from npu_notebook.porting.dataflow.steps import ARGV, Comparison, Slot, Step
from npu_notebook.porting.parsing.syntax import Code
from npu_notebook.porting.settings.values import Reading, variable
from npu_notebook.shell.lexer import Word, commands

_ASSIGNMENT = re.compile(r"""["'\[]*(?:--?|\+{1,2})?(?:[\w/-]+\.)*(?P<name>[a-zA-Z_][\w-]*)[:?+]?=""")
_FLAG = re.compile(r"--?(?:[\w-]+\.)*(?P<name>[a-zA-Z][\w-]*)")
_VARIABLE = re.compile(r"\$[{(]?(\w+)")
_SENTENCE = re.compile(r"""(["']).*\s.*\1""", re.DOTALL)
_TAKES_NO_DEVICE = set(
    """apt apt-get cat cd cmake conda cp dnf echo egrep FROM git grep ln ls mamba mkdir ml module mv pip pip3 printf
    rm sed spack tar touch uv wget which yum""".split()
)
_BEFORE_A_COMMAND = {"RUN", "sudo", "then", "do", "else", "if", "elif", "while", "time"}
_MAX_DEPTH = 4


def read_shell(reading: Reading, code: Code, start: int, end: int, depth: int = 0) -> None:
    subject = ""
    for command in commands(code.text, start, end):
        if not (words := list(itertools.dropwhile(lambda word: word[0] in _BEFORE_A_COMMAND, command.words))):
            continue
        first = words[0][0].lstrip("!%@")
        if first == "case" and len(words) > 1 and (found := _VARIABLE.search(words[1][0])):
            subject, words = found[1], words[3:]
        elif first == "esac":
            subject = ""
        if subject and len(words) == 1 and command.ending in (")", "|"):
            pattern = words[0][0].rstrip("*")
            reading.add(code, words[0].start(), words[0].start() + len(pattern), Comparison(variable(subject)))
        elif first not in _TAKES_NO_DEVICE or _passes_values_on(first, [word[0] for word in words]):
            _read_command(reading, code, words, depth)


def _passes_values_on(command: str, words: list[str]) -> bool:
    """`uv run`, and an `echo` that writes a file."""
    return (command == "uv" and "run" in words) or (command in ("echo", "printf") and bool({">", ">>"} & set(words)))


def _read_command(reading: Reading, code: Code, words: list[Word], depth: int) -> None:
    name = ""
    into: Step = ARGV
    for position, word in enumerate(words):
        (start, end), bare = word.span(), word[0].strip("\"'[]")
        previous = words[position - 1][0] if position else ""
        if bare in ("=", "==", "!=", "=~") and (tested := _VARIABLE.search(previous)):
            name, into = tested[1], Comparison(variable(tested[1]))
        elif bare in ("=", ":=", "?=", "+=") or (bare == "in" and words[0][0] == "for"):
            name, into = previous, Slot.given(previous)
        elif assignment := _ASSIGNMENT.match(word[0]):
            target = Slot.given(assignment["name"])
            _read_value(reading, code, start + assignment.end(), end, assignment["name"], target, depth)
            name, into = (assignment["name"], target) if assignment.end() == len(word[0]) else ("", ARGV)
        elif flag := _FLAG.fullmatch(bare):
            name, into = flag["name"], Slot.given(flag["name"])
        elif previous.lstrip("%") in ("ENV", "env", "set_env", "setenv") and bare.isupper():
            name, into = bare, Slot.given(bare)
        elif key := re.fullmatch(r"""\W*(\w+)["']?:""", bare):  # settings that the script writes
            name, into = key[1], Slot.given(key[1])
        elif bare.endswith((".py", ".sh")):
            name, into = "", ARGV
        else:
            _read_value(reading, code, start, end - bare.endswith("*"), name, into, depth)


def _read_value(reading: Reading, code: Code, start: int, end: int, name: str, into: Step, depth: int) -> None:
    if _SENTENCE.fullmatch(code.text, start, end) and depth < _MAX_DEPTH:
        if re.search(r"[-=$]|\w: ", code.text[start:end]):  # a command, as in bash -c "…"
            read_shell(reading, code, start + 1, end - 1, depth + 1)
            return
        for word in re.compile(r"\S+").finditer(code.text, start + 1, end - 1) if name.isupper() else ():
            reading.add(code, *word.span(), into)
    else:
        reading.add(code, start, end, into)
