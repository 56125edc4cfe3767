"""Which code is rewritten, and which keeps Python's own bytecode."""

import dis
import traceback

import pytest
import torch

from npu_notebook.patching.device_checks.compiling import compile_user_code
from npu_notebook.patching.device_checks.sources import nested_code

BESIDE_DEVICE_CODE = """
import torch
device = torch.device("cuda")
model = build(device)
def signed(x):
    return x.device.type == "cuda"
"""
NEUTRAL = {
    "comparisons": "def f(a, b):\n    return a == b, a != b, a in b, a not in b, a == b == 1",
    "strings": "def f(i, s):\n    return f'{i}', str(i), s.split(':'), s.startswith(i), s.lower() == 'x'",
    "a token's type": "def f(token, kinds):\n    return kinds[token.type] == token.type",
    "lookups": "def f(table, dev):\n    return table[dev], table.get(dev)",
    "a result computed from a device": "def f(word):\n    return word in model.words",
    "a count of devices": "def f(num_devices, n):\n    return helper(num_devices) == n",
    "a docstring": "def f(a, b):\n    'Runs on cuda or on the CPU.'\n    return a == b",
    "a method": "class C:\n    def g(self):\n        self.kind = 'cuda'\n    def f(self, w):\n        return w in self.stop",
    "moving tensors": "def f(x, device):\n    return x.to(device), torch.ones(1, device=device), x.cuda()",
    "settings beside a device": "def f(i):\n    cfg = {'device': 'cuda', 'n': 3}\n    return i == cfg['n'], g(cfg)",
    "what is returned beside a device": "def g():\n    return 1, device\nnet, device = g()\ndef f(w):\n    return w in net",
    "what was handed a device": "words = []\nload(words, device)\ndef f(w):\n    return w in words",
    "an object made for a device": "scaler = Scaler(device.type)\ndef f(a):\n    return scaler.scale(a) == a",
    "a check against the CPU": "def f(device):\n    return device == 'cpu', len(device) == 1",
}


def function_f(code):
    return next(each for each in nested_code(code) if each.co_name == "f")


@pytest.mark.parametrize("source", NEUTRAL.values(), ids=NEUTRAL)
def test_a_function_with_nothing_to_check_keeps_pythons_bytecode(source):
    source = BESIDE_DEVICE_CODE + source
    ours, plain = compile_user_code(source, "a.py").code, compile(source, "a.py", "exec")
    assert ours != plain
    assert function_f(ours) == function_f(plain)


def test_the_result_of_a_function_that_keeps_its_device_is_compared_as_plain_python():
    source = "def g(device):\n    return []\ndef f(device):\n    return g(device) == g(device)"
    assert "equal" not in function_f(compile_user_code(source, "a.py").code).co_names


def test_beside_a_check_only_the_lines_that_involve_the_device_are_rewritten():
    source = """def f(x, words, stop):
        kept = [str(word) for word in words]
        for word in kept:
            if word not in stop and f"{word}" != words[0]:
                kind = x.device.type
        return kind == "cuda"
    """
    code = function_f(compile_user_code(source, "a.py").code)
    lines, line = set(), None
    for each in (code, *nested_code(code)):
        starts = dict(dis.findlinestarts(each))
        for instruction in dis.get_instructions(each):
            line = starts.get(instruction.offset, line)
            if instruction.argval == "__npu_checks__":
                lines.add(line)
    assert lines == {5, 6}


@pytest.mark.transfer
def test_an_error_in_a_rewritten_expression_keeps_its_line():
    code = compile_user_code("device = 'cuda'\nok = (device ==\n      missing)\n", "a.py").code
    with pytest.raises(NameError) as caught:
        exec(code, {})
    assert traceback.extract_tb(caught.tb)[-1].lineno == 3


@pytest.mark.transfer
def test_a_miss_copies_no_container():
    import tracemalloc

    names = {"words": set(map(str, range(60))), "device": torch.device("npu").type}
    exec(compile_user_code("def f():\n    return device in words", "a.py").code, names)
    names["f"]()
    tracemalloc.start()
    assert not names["f"]()
    assert tracemalloc.get_traced_memory()[1] < 400


def test_code_too_deep_to_walk_still_compiles_and_warns_if_it_has_a_device():
    source = "x = " + " + ".join(["1"] * 900) + "\nok = t.device.type == 'cuda'"
    with pytest.warns(UserWarning, match="nested too deeply"):
        assert compile_user_code(source, "a.py").code == compile(source, "a.py", "exec")
