import io
import pickle
import xml.dom.minidom

import pytest

from npu_notebook.errors import InputError
from npu_notebook.launch.cell import Cell, write_job
from npu_notebook.launch.names import needs_of
from npu_notebook.launch.pickling import receive_names, send_names

BOUND_FIRST = {
    "plainly": "x = 1\nprint(x)",
    "after-a-branch": "if flag:\n    print()\nx = 1\nprint(x)",
    "in-both-branches": "if flag:\n    x = 1\nelse:\n    x = 2\nprint(x)",
    "by-with": "if flag:\n    with open('a') as x:\n        x.read()",
    "by-for": "for x in range(3):\n    print(x)",
    "by-except": "try:\n    print()\nexcept OSError as x:\n    print(x)",
    "by-import": "if flag:\n    import x\n    x.run()",
}
PROBABLY_BOUND_FIRST = {
    "in-one-branch": "if flag:\n    x = 1\nprint(x)",
    "in-a-loop": "for x in range(3):\n    pass\nprint(x)",
    "in-a-try": "try:\n    x = load()\nexcept OSError:\n    print(x)",
    "before-the-call": "def show():\n    print(x)\nx = 1\nshow()",
}
READ_FIRST = {
    "never-bound": "print(x)",
    "rebound": "x = x + 1",
    "added-to-in-a-loop": "for _ in range(3):\n    x += 1",
    "in-a-function": "def show():\n    return [x for _ in range(3)]",
}


def compiled(source):
    return compile(source, "<cell>", "exec")


@pytest.mark.parametrize("name", BOUND_FIRST)
def test_a_name_that_the_cell_binds_first_is_not_sent(name):
    assert "x" not in needs_of([compiled(BOUND_FIRST[name])]).names


@pytest.mark.parametrize("name", PROBABLY_BOUND_FIRST)
def test_a_name_that_the_cell_may_not_bind_is_sent_if_it_can_be(name, tmp_path):
    code = compiled(PROBABLY_BOUND_FIRST[name])
    assert "x" in needs_of([code]).names
    write_job(tmp_path / "job", Cell(code, None), {"x": (letter for letter in "ab")})


@pytest.mark.parametrize("name", READ_FIRST)
def test_a_name_that_the_cell_reads_first_must_be_sent(name, tmp_path):
    with pytest.raises(InputError, match="`x`"):
        write_job(tmp_path / "job", Cell(compiled(READ_FIRST[name]), None), {"x": (letter for letter in "ab")})


def test_a_name_that_only_a_handler_reads_is_sent():
    assert "x" in needs_of([compiled("try:\n    print()\nexcept OSError:\n    print(x)\nx = 1")]).names


def test_the_last_expression_sees_what_the_statements_bound():
    assert needs_of([compiled("x = 1"), compile("x + y", "<cell>", "eval")]).names == ["y"]


def test_the_submodules_that_a_cell_spells_out_are_listed():
    file = io.BytesIO()
    send_names(compiled("def parse():\n    return lambda: xml.dom.minidom"), ["xml"], {"xml": xml}, file)
    assert file.getvalue().endswith(pickle.dumps(["xml.dom", "xml.dom.minidom"]))


def test_code_arrives_with_its_file_name_and_any_constant():
    code, file = compiled("x = 1"), io.BytesIO()
    send_names(code.replace(co_consts=(*code.co_consts, range(3))), [], {}, file)
    arrived = receive_names(io.BytesIO(file.getvalue()), {})
    assert arrived.co_filename == "<cell>"
    assert arrived.co_consts[-1] == range(3)
