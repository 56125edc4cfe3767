import pytest

from npu_notebook.shell.calls import nvidia_smi_calls, package_commands


@pytest.mark.parametrize(
    "line",
    [
        "pip install $(cat a.txt) flash-attn",
        "pip install torch==$(cat v) flash-attn",
        "!pip install torch=={torch.__version__.split('+')[0]} flash-attn",
        'CMD="pip install flash-attn"',
        'OUT="$(pip install flash-attn)"',
        'RUN ["/bin/bash", "-c", "pip install flash-attn"]',
        "\t-pip install flash-attn",
        "pip install numpy > /dev/null flash-attn 2>&1",
    ],
)
def test_a_package_is_found_however_the_command_is_written(line):
    assert {each.words()[-1] for each in package_commands(line, in_any_quotes=True)} == {"flash-attn"}


def test_an_echo_is_no_command():
    assert not list(package_commands("! echo pip install flash-attn"))


@pytest.mark.parametrize(
    "line", ["!!nvidia-smi", "if ! nvidia-smi; then", "nvidia-smi>gpu.txt", "N=$(nvidia-smi | wc)"]
)
def test_nvidia_smi_is_found_without_what_stands_around_it(line):
    assert [line[each.start : each.end] for each in nvidia_smi_calls(line)] == ["nvidia-smi"]
