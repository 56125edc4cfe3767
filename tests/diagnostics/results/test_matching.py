import pytest
import torch

from npu_notebook.diagnostics.results.matching import match
from npu_notebook.diagnostics.results.numbers import Fingerprint, Numbers
from npu_notebook.diagnostics.results.sketching import values_of

X = torch.randn(700, 900, generator=torch.Generator().manual_seed(0))


def run(*entries):
    return [Numbers("main", [Fingerprint(kind, "m", 0, values_of(x), *draws) for kind, x, *draws in entries])]


@pytest.mark.parametrize(
    "x", [X, X[0, :5], X * 1e30, X * 1e-30, X.double() * 1e200], ids=["large", "small", "huge", "tiny", "float64"]
)
def test_the_distance_of_fingerprints_is_near_that_of_the_tensors(x):
    for other, share in ((x * 1.01, 0.01), (x.flip(-1), 1.4)):
        assert 0.25 < values_of(x).distance(values_of(other)) / values_of(x).norm / share < 2


def test_a_difference_inside_a_model_counts_only_if_it_comes_out():
    expected = run(("inner", X), ("output", X))
    assert match(run(("inner", -X), ("output", X)), expected, False).difference is None
    assert match(run(("inner", -X), ("output", -X)), expected, False).difference.found.kind == "inner"


def test_a_chip_may_round_otherwise_and_draws_its_own_numbers():
    found, expected = run(("output", X * 1.001), ("loss", -X)), run(("output", X), ("loss", X, 1))
    on_chip = match(found, expected, on_chip=True)
    assert (on_chip.difference, on_chip.compared, on_chip.cut) == (None, 1, "random numbers")
    assert match(found, expected, on_chip=False).difference.found.kind == "output"


@pytest.mark.parametrize(("factor", "cut"), [(1, ""), (1.004, "rounding")])
def test_another_token_is_a_difference_unless_rounding_came_before_it(factor, cut):
    found = run(("output", (X * factor).bfloat16()), ("read", torch.tensor([1, 2])))
    result = match(found, run(("output", X.bfloat16()), ("read", torch.tensor([1, 3]))), False)
    assert (result.cut, result.difference is None) == (cut, bool(cut))


def test_a_small_number_is_still_compared_after_some_rounding():
    found = run(("output", X * (1 + 1e-7)), ("read", torch.tensor(-5e-5)))
    assert match(found, run(("output", X), ("read", torch.tensor(1e-5))), False).difference.found.kind == "read"


def test_an_inverted_mask_is_no_tie():
    found = run(("output", X * 1.00005), ("read", X[0] > 0))
    assert match(found, run(("output", X), ("read", X[0] <= 0)), False).difference.found.kind == "read"


def test_other_random_numbers_excuse_no_new_nan_and_no_port():
    expected = run(("output", X, 1), ("loss", X[0, 0], 1))
    assert match(run(("output", -X, 0), ("loss", X[0, 0] * torch.nan, 0)), expected, False).difference
    assert match(run(("output", -X, 0)), expected, False).only_one_drew
    assert match(run(("output", -X, 0)), expected, False, draws_may_differ=False).difference


def test_an_edited_line_is_paired_although_another_was_added():
    def reads(lines):
        return [
            Numbers("main", [Fingerprint("read", text, 0, values_of(X * factor)) for text, factor in lines.items()])
        ]

    found = reads({"print(y.max().item())": 1, "print((y*300).sum().item())": 300})
    result = match(found, reads({"print((y*2).sum().item())": 2}), False)
    assert "300" in result.difference.found.name
    assert [each.name for each in result.unpaired] == ["print(y.max().item())"]
