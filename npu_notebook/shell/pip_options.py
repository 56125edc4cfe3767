"""Reads the options of pip and `uv pip`, however they are spelled: `-qr FILE`, `--requirement=FILE`, `--force`."""

import re
from collections.abc import Iterator, Sequence

_SHORT = {
    "C": "--config-settings",
    "I": "--ignore-installed",
    "P": "--upgrade-package",
    "U": "--upgrade",
    "c": "--constraint",
    "e": "--editable",
    "f": "--find-links",
    "i": "--index-url",
    "r": "--requirement",
    "t": "--target",
}
_ALIASES = {"--constraints": "--constraint", "--requirements": "--requirement", "--no-dependencies": "--no-deps"}
_TAKES_VALUE = """--abi --cache-dir --config-settings --constraint --editable --extra-index-url --find-links --hash
    --index-url --no-binary --only-binary --platform --prefix --proxy --python --python-version --reinstall-package
    --requirement --root --target --timeout --trusted-host --upgrade-package --upgrade-strategy""".split()
_SWITCHES = "--dry-run --force-reinstall --ignore-installed --no-deps --pre --reinstall --upgrade".split()


def read_options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option under its full name, with its value or ''. A word that belongs to no option has the name ''."""
    words = iter(arguments)
    for word in words:
        if word.startswith("--"):
            written, equals, value = word.partition("=")
            name = _in_full(written)
            yield name, next(words, "") if name in _TAKES_VALUE and not equals else value
        elif re.match(r"-[a-zA-Z]", word):
            for place, letter in enumerate(word[1:], 2):
                name = _SHORT.get(letter, f"-{letter}")
                if name in _TAKES_VALUE:
                    yield name, word[place:] or next(words, "")
                    break
                yield name, ""
        else:
            yield "", word


def values_of(option: str, arguments: Sequence[str]) -> list[str]:
    return [value for name, value in read_options(arguments) if name == option]


def _in_full(written: str) -> str:
    """pip takes any start of a name that fits only one option."""
    fitting = [name for name in (*_TAKES_VALUE, *_SWITCHES) if name.startswith(written)]
    return fitting[0] if len(fitting) == 1 else _ALIASES.get(written, written)
