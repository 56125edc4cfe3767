"""Masks the secrets in text from a user's program, before that text is saved or shown."""

import functools
import itertools
import os
import re
import sys
from collections.abc import Iterable

MASK = "***"
_LONGEST_SECRET = 2000
_SHORTEST_KNOWN = 8
"""A shorter value would also be found where it means something else."""

_SHAPES = "|".join(
    (
        r"(?:hf|api_org)_[A-Za-z0-9]{20,}",  # Hugging Face
        r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}",
        r"sk-(?=[\w-]*[0-9])[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|(?:gsk|r8|npm)_[A-Za-z0-9]{30,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}|LTAI[A-Za-z0-9]{12,}|AIza[\w-]{30,}|ya29\.[\w-]{20,}",  # clouds
        r"xox[a-z]-[\w-]{10,}|pypi-Ag[\w-]{30,}|wandb_v1_\w{30,}|dapi[0-9a-f]{32}",
        r"ms-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",  # ModelScope
        r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # a JSON web token
    )
)
_QUOTED = r"""[rbfRBF]{0,2}(?P<quote>"{3}|'{3}|["'])(?P<secret>(?:\\.|(?!(?P=quote)).)*)"""
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{3,100})"
_BARE = r"""(?P<secret>[^\s"'`,;&()\[\]{}=]+=*)(?![^\s"'`,;&)\]}])"""
_PATTERNS = (
    rf"(?<![A-Za-z0-9_-])(?P<secret>{_SHAPES})",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?P<secret>[A-Za-z0-9+/=\\\s]+)",
    r"(?m)^\W{0,20}(?P<secret>(?=.*[0-9])(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]{64})\W{0,5}$",  # a line of such a key
    r"\s(?:-u|--user) +[^\s:]{1,100}:(?P<secret>\S{4,})",
    r"://[^\s/:@]{0,200}:(?P<secret>[^\s/]{1,300})@",
    r"://(?P<secret>[\w-]{20,300})@",
    r"hooks\.slack\.com/services/(?P<secret>[\w/]+)",
    r"\b(?:Bearer|Authorization\W{1,5}(?:Basic|[Tt]oken)) (?P<secret>[\w.~+/=-]{8,})",
    r"(?i)[?&](?:key|sig|(?:x-amz-|x-goog-)?signature)=(?P<secret>[\w%+/=-]{8,})",
    rf"\blogin\((?:[^()]{{0,100}}?\bkey *= *)?{_QUOTED}",
    r"\b(?:wandb|swanlab) login (?:--?[\w-]+ )*(?P<secret>\w{16,})",
    # The rest count only if the name is a secret's.
    rf"""{_NAME}["']?\]?(?: ?: ?[\w\[\]| ]{{1,30}}?(?= ?=))? *(?::=|[=:]) *(?:[\w.]+ or |\(\s*)?{_QUOTED}""",
    rf"""["'](?P<name>[A-Z_]{{3,100}}|--[\w.-]{{3,100}})["'], *{_QUOTED}""",
    rf"""["'](?P<name>--[\w.-]{{3,100}})["'],[^()]{{0,200}}?\bdefault *= *{_QUOTED}""",
    rf"(?<![\w-])(?P<name>--[\w.-]{{3,100}}) +{_QUOTED}",
    r"""(?<![\w-])(?P<name>--[\w.-]{3,100}|(?i:(?<=env ))\w{3,100})(?: +|=)(?P<secret>[^\s"'`-][^\s"'`]*)""",
    r"""(?<![\w.-])(?P<name>[A-Z][A-Z0-9_]{2,100})(?:=|:-)(?P<secret>[^\s"'`=()\[\]}]+=*)(?![^\s"'`)\]}])""",
    rf"{_NAME}(?P<loosely>=|: +){_BARE}(?! *[=|])",
    rf"(?m){_NAME} +(?:=|\.{{3,}}) +(?P<secret>(?=\S*[0-9])[\w+/=!@#%-]{{8,}})$",
)
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:secret|pass(?:word|wd|phrase)|(?<=_)pass|pwd|credentials?|apikey|(?:hf|auth|access)?token"
    r"|(?:api|access|secret|private|licen[cs]e|subscription|account|app|auth|hf|wandb|comet|openai|swanlab)_key)"
    r"(?:_(?:[0-9]+|prod|dev|test))?$"
    r"|(?<=[a-z]{2})password$"
)
_A_MODELS_TOKEN = re.compile(
    r"(?:^|_)(?:[besp]os|eo[dt]|pad|unk|sep|cls|mask|class|start|end|stop|next|last|first|prev|new|per|special|blank"
    r"|image|video|audio|placeholder|initializer|delimiter|forward|backward|one|single|first|second|each)_(?:token|pass)$"
)
_NO_SECRET = re.compile(
    r"(?i)[<\[{,) ].*|--?[a-z-]*|\*+|[0-9]{0,5}|true|false|none|null|str|bool|int|tensor"  # a placeholder, or a type
    r"|(?:args|self|os|cfg|config|torch)\..*|(?:[a-z]+_)?(?:token|key|password)"  # a variable
    r"|\$(?-i:[A-Z_0-9{(]).*|\$\w*(?:token|key|password)"  # a shell's
)
_ANY_SIGN = re.compile(
    rf"(?i:token|secret|pass|pwd|credential|key|login)|://|-u |--user|[A-Za-z0-9+/]{{64}}|Bearer|Authorization"
    rf"|(?<![A-Za-z0-9_-])(?:{_SHAPES})"
)


def redact(text: str, known: Iterable[str] = ()) -> str:
    """It keeps every line break. `known` are more values to mask, beside those of this process's own secrets."""
    for value in sorted({*known, *_own_secrets()}, key=len, reverse=True):
        text = text.replace(value, MASK + "\n" * value.count("\n"))
    if _ANY_SIGN.search(text):
        for pattern in _patterns():
            text = pattern.sub(_masked, text)
    return text


def redacted_start(text: str, length: int) -> str:
    """Cutting first could leave a part of a secret that no pattern knows."""
    return redact(text[: length + _LONGEST_SECRET])[:length]


def secrets_among(arguments: Iterable[str]) -> set[str]:
    """The values of the options on a command line that are named like secrets."""
    words = list(arguments)
    pairs = [word.partition("=")[::2] for word in words]
    pairs += [(name, value) for name, value in itertools.pairwise(words) if name.startswith("-")]
    return {value for name, value in pairs if len(value) >= _SHORTEST_KNOWN and _is_secret(name, value)}


def _own_secrets() -> frozenset[str]:
    # Reading `os.environ` decodes every entry, which would cost more than all the rest.
    return _secrets_of(tuple(getattr(os.environ, "_data", os.environ).values()), tuple(sys.argv))


@functools.lru_cache(maxsize=1)
def _secrets_of(environment: object, arguments: tuple[str, ...]) -> frozenset[str]:
    variables = (f"{name}={value}" for name, value in os.environ.items() if not os.path.exists(value))
    return frozenset(secrets_among([*variables, *map(str, arguments)]))


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in _PATTERNS]


def _looks_random(value: str) -> bool:
    return len(value) >= _SHORTEST_KNOWN and bool(re.search("[0-9][A-Za-z]|[A-Za-z][0-9]", value))


def _is_secret(name: str, value: str, loosely: bool = False) -> bool:
    """`loosely` is for a value with no quotes, in text that may be code or a log. There a token is often a model's."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]+", "_", name).lower().strip("_+")
    is_a_variables_key = name.isupper() and words.endswith("_key") and len(value) >= 16 and _looks_random(value)
    if name in ("PWD", "OLDPWD") or (loosely and words.endswith(("token", "pass")) and not _looks_random(value)):
        return False
    if not (_SECRET_NAME.search(words) or is_a_variables_key):
        return False
    return not (_A_MODELS_TOKEN.search(words) or _NO_SECRET.fullmatch(value))


def _masked(found: re.Match[str]) -> str:
    name, value = found.groupdict().get("name"), found["secret"]
    if name is not None and not _is_secret(name, value, "loosely" in found.re.groupindex):
        # What follows an ordinary name may hold a secret of its own, as in `command = "login --token abc"`.
        after_name = found.end("name") - found.start()
        return found[0][:after_name] + found.re.sub(_masked, found[0][after_name:])
    start, end = (position - found.start() for position in found.span("secret"))
    return found[0][:start] + MASK + "\n" * value.count("\n") + found[0][end:]
