import re

import pytest

import npu_notebook
from npu_notebook.catalog.errors import KNOWN_ERRORS
from npu_notebook.catalog.errors.topics import _BY_CODE
from npu_notebook.error_search import diagnose
from tests import cann_stand_in
from tests.support.notebook import Notebook
from tests.support.processes import command

MASKED = """RuntimeError: ExchangeDevice: NPU function error: c10_npu::SetDevice(device), error code is 107001
[Error]: Invalid device ID.
EE1001: The argument is invalid. Reason: rtGetDevMsg execute failed, reason=[context pointer null]
NPU warning, error code is 107002 [Error]: The context is empty.
[ERROR] ERR99999 UNKNOWN applicaiton exception"""


def rules(subject):
    return npu_notebook.explain(subject)["rule"].tolist()


def test_every_known_error_is_found_by_each_of_its_signs_and_codes():
    for error in KNOWN_ERRORS:
        texts = [sign.replace(" ...", " x") for sign in (*error.signs, *error.weak_signs)]
        for text in (
            *texts,
            *(f"error code is {code}" if code.isdecimal() else f"{code}: failed" for code in error.codes),
        ):
            assert error.name in [finding.rule for finding in diagnose(f"torch_npu RuntimeError: {text}")], text


def test_every_numeric_code_of_the_wheel_is_in_the_catalogue():
    header = cann_stand_in.wheel() / "torch_npu/include/torch_npu/csrc/core/npu/NPUErrorCodes.h"
    codes = set(re.findall(r"\{\s*([0-9]{6}),", header.read_text()))
    assert len(codes) > 100 and codes - _BY_CODE.keys() == set()


def test_the_root_cause_comes_before_its_echoes():
    assert rules(MASKED)[0] == "invalid-device" and "exit-trailer" not in rules(MASKED)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("rtMemcpy execution failed, reason=driver error:internal error[FUNC:FuncErrorReason]", "driver-error"),
        ("[Error]: The vector core execution is abnormal. Look in the ascend log.", "kernel-fault"),
        ("Memory_Allocation_Failure(EL0004): APP module", "out-of-memory"),
        ("[WARN] acl api failed:500002\nThe error from device(1), an error, core id is 3", "kernel-fault"),
    ],
)
def test_a_log_with_no_usable_number_is_known_by_its_words(text, rule):
    assert rules(text)[0] == rule


def test_a_chained_exception_is_followed():
    error = RuntimeError("Failed to load the backend extension: torch_npu")
    error.__cause__ = ImportError("libhccl.so: cannot open shared object file")
    assert rules(error) == ["cann-not-loaded", "autoload-failed"]


@pytest.mark.parametrize(
    "text",
    [
        "IndexError: index 507015 is out of bounds for axis 0 with size 107002",
        "KeyError: 161002",
        "ValueError: invalid literal for int() with base 10: 'EZ1001x'",
        "FileNotFoundError: [Errno 2] No such file or directory: 'data/207001.jpg'",
        "step 507035 loss 0.507011 on npu:0",
        "",
    ],
)
def test_an_ordinary_error_gets_no_answer(text):
    assert rules(text) == []


def test_a_message_is_read_through_colours_ranks_and_wrapping():
    wrapped = "[rank1]: \x1b[31mRuntimeError\x1b[0m: Cannot re-initialize NPU in\n[rank1]: forked subprocess.\n"
    assert rules(wrapped) == ["forked-after-init"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "line",
    ["step 1 loss 0.3\n", "正在训练，请稍候 1\n", "\x1b[1;36m(Worker)\x1b[0m \x1b[32mINFO\x1b[0m 45%|███  |\n"],
    ids=["english", "chinese", "colours"],
)
def test_an_error_in_chinese_is_found_at_the_end_of_a_long_log(line, encoding, tmp_path):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    (path := tmp_path / "train.log").write_bytes((mark + line * 20_000 + "找不到 libhccl.so\n").encode(encoding))
    found = npu_notebook.explain(path)[["rule", "line", "evidence"]]
    assert found.values.tolist() == [["cann-not-loaded", 20_001, "找不到 libhccl.so"]]


@pytest.mark.parametrize(
    "content",
    [
        "训练 step\nCannot re-initialize NPU in forked subprocess\n".encode("utf-16-le"),
        "训练 step\nCannot re-initialize NPU in forked subprocess\n错误".encode()[:-1],
        "训练 step\nCannot re-initialize NPU in forked subprocess\n错误".encode("utf-16")[:-1],
        b"\xe8\xae \xff\0\0\0\nCannot re-initialize NPU in forked subprocess\n",
    ],
    ids=["utf-16 with no mark", "utf-8 cut short", "utf-16 cut short", "stray bytes"],
)
def test_a_damaged_log_keeps_its_english(content):
    assert rules(content) == ["forked-after-init"]


def test_the_command_reads_its_input_and_refuses_a_missing_file():
    assert "invalid-device" in command("explain", input=MASKED).stdout
    assert command("explain", "missing.log", check=False).returncode == 2


@pytest.mark.isolated
def test_a_recognised_error_gets_a_hint_under_its_traceback():
    notebook = Notebook("%load_ext npu_notebook")
    notebook.attempt("raise RuntimeError('NPU out of memory. Tried to allocate 2 GiB')")
    assert "Traceback" in notebook.shown and "Hint: The NPU ran out of memory" in notebook.shown
    assert notebook.run("%npu_explain").frame["rule"].tolist() == ["out-of-memory"]
    notebook.attempt("1 / 0")
    assert "Hint" not in notebook.shown and notebook.run("%npu_explain").frame.empty


def test_a_failed_float64_gradient_comes_before_the_warning_about_the_cast():
    log = """Warning: Device do not support double dtype now, dtype cast repalce with float.
RuntimeError: Function MulBackward0 returned an invalid gradient at index 0 - expected dtype Double but got float"""
    assert rules(log)[0] == "float64-gradient"


def test_a_kernel_that_any_operator_may_call_is_not_blamed_on_one_of_them():
    (first, *_) = diagnose("RuntimeError: call aclnnCast failed, error code is 561103")
    assert "`to` (aclnnCast)" in first.cause
