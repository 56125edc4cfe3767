"""What a name's spelling says about its value."""

import functools
import re

OUTPUT = {"print", "write", "debug", "info", "warning", "warn", "error", "log", "format", "join", "exit"}
"""The functions that show text to people."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_DEVICE = {"device", "devices", "dev", "devs"}
_ABOUT_A_DEVICE = {"type", "types", "str", "string", "name", "names", "map", "id", "ids", "list", "arg", "choice"}
_OPTIONS = {"args", "cfg", "conf", "config", "flags", "hparams", "opt", "options", "opts", "settings"}
_INDEX = {"gpu", "gpus", "i", "id", "ids", "idx", "index", "int", "rank"}
_TEXT = set(
    """cmd col column columns command desc description dir directory e err error exc ext file filename folder
    header help key keys keyword keywords label labels legend line message msg name names note output package
    path paths prefix query stdout suffix tag tags term text title token tokens topic url version word words""".split()
)


@functools.lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


@functools.lru_cache(maxsize=4096)
def names_a_device(name: str) -> bool:
    """`device`, `DEVICE_TYPE`, `sync_device`, `device_a`; not `device_log_path`."""
    parts = words(name)
    if parts[-2:] == ("map", "location") or (parts and parts[-1] in _DEVICE):
        return True
    return len(parts) > 1 and parts[-2] == "device" and (parts[-1] in _ABOUT_A_DEVICE or len(parts[-1]) == 1)


@functools.lru_cache(maxsize=4096)
def names_a_backend(name: str) -> bool:
    return bool({"backend", "backends"} & set(words(name)[-2:]))


def names_text(name: str) -> bool:
    """Whether it is a path, a key, a name or prose."""
    parts = words(name)
    return bool(parts) and parts[-1] in _TEXT and not names_a_device(name) and not names_a_backend(name)


def names_options(name: str) -> bool:
    """`args`, `train_cfg`: an object that holds a program's settings."""
    return bool(_OPTIONS & set(words(name)[-1:]))


def names_an_index(name: str) -> bool:
    """`gpu`, `local_rank`, `device_id`."""
    return bool(_INDEX & set(words(name)[-1:]))
