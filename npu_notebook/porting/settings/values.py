"""What the readers of launchers and settings give."""

import re
from dataclasses import dataclass, field

from npu_notebook.catalog.devices import spells_backend, translate_tensor_type
from npu_notebook.porting.dataflow.steps import Keys, Setting, Slot, Step
from npu_notebook.porting.parsing.syntax import Code, Spot

WHOLE_FILE = "<file>"
"""Names the slot of all that a settings file holds."""
_DEVICE = r"(?:cuda|cpu)(?::(?:\d+|\$\S+|\{\S*\}|%\S+)?)?"
_DEVICES = re.compile(rf"{_DEVICE}(?:, ?{_DEVICE})*", re.IGNORECASE)
_DEFAULT = re.compile(r"\$\{(?:oc\.)?(?:env:)?(?P<name>\w+)(?::?[-=]|, ?)(?P<value>[^{}]+)\}")
_REFERENCE = re.compile(r"(?:\$[{(]?|%\(|\{)(?:(?:oc\.)?env:)?(?:[\w.]*\.(?=\w+[})]))?(\w+|@)")
_NAME_GIVEN = re.compile(r"""(?<![\w-])(?:--?([a-zA-Z][\w-]{0,60})|([a-zA-Z_][\w-]{0,60})["']?[ \t]{0,40}[:=])""")


@dataclass
class Reading:
    settings: list[Setting] = field(default_factory=list)
    links: list[tuple[Step, Step]] = field(default_factory=list)
    shell: list[Spot] = field(default_factory=list)
    """The stretches that a shell runs, or that set its variables."""
    problems: list[tuple[Spot, str]] = field(default_factory=list)

    def add(self, code: Code, start: int, end: int, into: Step) -> None:
        """Note that the text from `start` to `end` goes to `into`, if it names CUDA or a variable that may."""
        text = code.text[start:end]
        start += len(text) - len(text.lstrip("\"'\\[( \t"))
        text = text.strip("\"'\\[](), \t").partition('"}')[0]
        if default := _DEFAULT.fullmatch(text):
            self.add(code, start + default.start("value"), start + default.end("value"), into)
        if reference := _REFERENCE.match(text):
            if "/" not in text:
                self.links.append((variable(reference[1]), into))
        elif (
            ("cuda" in text.lower() and _DEVICES.fullmatch(text)) or spells_backend(text) or translate_tensor_type(text)
        ):
            setting = Setting(
                Spot(code, start, start + len(text)), re.sub(r"[${%].*", "", text), isinstance(into, Keys)
            )
            self.settings.append(setting)
            self.links.append((setting, into))


def variable(name: str) -> Slot:
    """`$1` and `$@` are the words that the script was started with."""
    return Slot.field("argv" if name.isdigit() or name == "@" else name)


def names_given(text: str) -> set[str]:
    """Roughly, the options, keys and variables that a launcher or a settings file has a value for."""
    return {(option or key).replace("-", "_") for option, key in _NAME_GIVEN.findall(text)}
