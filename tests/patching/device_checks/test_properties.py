"""A seeded property test: nothing but device comparisons changes."""

import random

import pytest
import torch

from npu_notebook.patching.device_checks.compiling import compile_user_code

TEXTS = ("'cuda'", "'npu'", "'npu:0'", "'cuda:0'", "a", "b", "device", "box.type", "str(a)", "f'{b}'", "cpu.type")
TEXTS += ("str(cpu)", "seen('cuda')", "seen(b)")
CONTAINERS = ("table", "('cuda', 'mps')", "[a, b]", "{device}", "[cpu, 1, None]")
# In each form, T stands for a text, C for a container, B for a truth value and A for any of these.
FORMS = {
    "T": ("T.lower()", "T[:4]", "T.split(':')[0]", "T.replace('cuda', T)", "T if B else T", "table.get(T, T)"),
    "C": ("[T, T]", "T.split(':')", "{T: 1}", "[each for each in C if each != T]", "list(map(str, C))"),
    "B": (
        *("A == A", "A != A", "T in C", "T not in C", "T in T", "A == A != A", "T < T == T", "T.startswith(T)"),
        *("T.find('cuda') == 0", "same(A, A)", "B and B", "(lambda x: x == T)(T)"),
    ),
}
ATOMS = {"T": TEXTS, "C": CONTAINERS, "B": ("True", "False")}


def expression(draw, kind, depth):
    kind = draw.choice("TCB") if kind == "A" else kind
    if depth == 0 or draw.random() < 0.2:
        return draw.choice(ATOMS[kind])
    form = draw.choice(FORMS[kind]).replace("True", "1")
    return "(" + "".join(expression(draw, each, depth - 1) if each in "TCBA" else each for each in form) + ")"


def outcome(code):
    """The result, and the order in which the operands were evaluated. No sample may raise."""
    order = []
    names = {"a": "npu", "b": "cuda", "device": "npu", "table": {"cuda": "one"}, "cpu": torch.device("cpu")}
    names |= {"box": type("Box", (), {"type": "npu"}), "seen": lambda value: order.append(value) or value}
    exec(code, names)
    return repr(names["result"]), order


@pytest.mark.transfer
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_rewriting_changes_no_expression_that_has_no_npu_device():
    exec(compile_user_code("x.type == 'cuda', str(x) == 'cuda:0'", "<test>").code, {"x": torch.device("npu:0")})
    draw, rewritten = random.Random(0), 0
    for _ in range(1000):
        source = f"def same(x, y):\n    return x == y\nresult = {expression(draw, 'B', 2)}"
        ours, plain = compile_user_code(source, "test.py").code, compile(source, "test.py", "exec")
        assert outcome(ours) == outcome(plain), source
        rewritten += ours != plain
    assert rewritten > 500
