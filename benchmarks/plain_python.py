"""Python with no device in it, and the import of a large module: the transfer on against Python's own."""

import importlib
import itertools
import sys
import tempfile
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

import npu_notebook
from benchmarks.measuring import ratio, show

CELL = """
import torch
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
STOP = {f"word{i}" for i in range(50)}
WORDS = [f"word{i % 200}" for i in range(50_000)]
PAIRS = [(i % 7, str(i % 5)) for i in range(30_000)]

def set_filter():
    return [word for word in WORDS if word not in STOP]

class Filter:
    def __init__(self):
        self.stop = STOP
FILTER = Filter()

def set_filter_through_an_object():
    return [word for word in WORDS if word not in FILTER.stop]

def comparisons():
    return sum(a == b or a[1] != b[1] for a, b in zip(PAIRS, PAIRS[1:]))

def levenshtein(a="kitten" * 25, b="sitting" * 25):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
    return row[-1]

def decode(text, device):
    return "".join(map(chr, torch.tensor(list(map(ord, text))).tolist()))

def levenshtein_on_a_models_output():
    return levenshtein(decode("kitten" * 25, device))

def f_strings():
    return [f"{number}" + str(text) for number, text in PAIRS]

def step(total, settings):
    return total + settings["n"] == 3

def settings_that_name_a_device():
    settings = {"device": device, "n": 1}
    return [step(i, settings) for i in range(30_000)]

def set_filter_beside_a_check():
    kept = [word for word in WORDS if word not in STOP]
    return kept if torch.empty(0).device.type != "cuda" else None
"""
NAMES = (
    "set_filter",
    "set_filter_through_an_object",
    "comparisons",
    "levenshtein",
    "levenshtein_on_a_models_output",
    "f_strings",
    "set_filter_beside_a_check",
    "settings_that_name_a_device",
)
FUNCTION = """
def step_{0}(x, words, table):
    if x.device.type == "cuda" and str(x.device) in table:
        return table[x.device.type]
    kept = [word for word in words if word not in table]
    for index, word in enumerate(kept):
        if word == words[index] or f"{{word}}" != "":
            table[word] = index + {0}
    return kept
"""


def functions():
    plain = {}
    exec(CELL, plain)
    shell = InteractiveShell.instance()
    shell.run_cell(CELL).raise_error()
    for name in NAMES:
        show(f"{name}, transfer on / Python's own", ratio(shell.user_ns[name], plain[name], 61), 1.05)


def imports(folder, function, what):
    """Python's own is the same text under site-packages, where nothing is rewritten."""
    source = "".join(map(function.format, range(1000)))
    for path in (folder / "ours.py", folder / "site-packages" / "pythons.py"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
        sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = False

    def importer(name, path=None):
        edits = itertools.count()

        def load():
            if path:
                path.write_text(source + "#" * next(edits))
            sys.modules.pop(name, None)
            importlib.import_module(name)

        return load

    first = ratio(importer("ours", folder / "ours.py"), importer("pythons", folder / "site-packages/pythons.py"), 3)
    show(f"first import of 9,000 lines with {what} / Python's own", first)
    show("second import / Python's own", ratio(importer("ours"), importer("pythons"), 61), 1.5)


if __name__ == "__main__":
    npu_notebook.enable()
    functions()
    without_checks = FUNCTION.replace("device", "shape").replace("cuda", "tall")
    for function, what in ((FUNCTION, "3,000 checks"), (without_checks, "no device")):
        with tempfile.TemporaryDirectory() as scratch:
            imports(Path(scratch), function, what)
