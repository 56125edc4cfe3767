"""The dtype that a row of the table advises is one that helps, and the advice says what it loses."""

import re

import pytest
import torch

from npu_notebook.backends.limits import Checker
from npu_notebook.catalog.conditions import TensorInfo
from npu_notebook.catalog.conditions.ruling import from_limit
from npu_notebook.catalog.operators.casts import instead_of
from npu_notebook.catalog.operators.limits import limits_for

ADVISED = re.compile(r"(?:Cast to|Use|Create the result in) ((?:int|float|complex)\d+)\b")


def advised_casts(family):
    for limits in limits_for(family).values():
        for limit in limits:
            for dtype in limit.dtypes if limit.verdict in ("refused", "unverified", "ai_cpu") else ():
                fix = from_limit(limit, dtype, family).fix
                if found := ADVISED.match(fix):
                    yield limit, dtype, found[1], fix


def loses_values(dtype, target):
    source, target = getattr(torch, dtype), getattr(torch, target)
    if source == torch.bool:
        return False
    if source.is_floating_point or source.is_complex:
        return target.itemsize <= source.itemsize
    return torch.iinfo(source).max > (2**24 if target.is_floating_point else torch.iinfo(target).max)


@pytest.mark.parametrize("family", ["A2", "A3", "310P", "first"])
def test_the_advised_dtype_is_neither_refused_nor_slow(family):
    checker, casts, unhelpful = Checker(family), list(advised_casts(family)), []
    for limit, dtype, target, _ in casts:
        arguments = {"dtype": None, **{name: values[0] for name, values in limit.when.items()}}
        arguments |= dict.fromkeys(limit.arguments, TensorInfo(target, (2,), (1,)))
        finding = checker.check_named(f"aten::{limit.overload}", arguments)
        if finding and (finding.dtype == target or finding.name == "cumsum-of-integers") and finding.effect != "sync":
            unhelpful.append((limit.overload, dtype, target, finding.effect))
    assert len(casts) > 100
    assert unhelpful == []


def test_a_cast_that_loses_values_says_so():
    narrowing = [(dtype, target, fix) for _, dtype, target, fix in advised_casts("A2") if loses_values(dtype, target)]
    assert len(narrowing) > 100
    assert {each for each in narrowing if not re.search("exact only|loses", each[2])} == set()


@pytest.mark.parametrize(
    ("operator", "dtype", "words"),
    [
        ("cat", "uint64", "Cast to int64"),
        ("argsort", "int64", "Cast to float32"),
        ("argsort", "int64", "up to 2**24"),
        ("arange", "uint8", "with dtype=torch.int32"),
        ("random_", "uint64", "with dtype=torch.int64"),
    ],
    ids=["keeps 64 bits", "sorts in floats", "says where floats are exact", "a factory", "a random factory"],
)
def test_the_advice_fits_the_operator(operator, dtype, words):
    assert words in instead_of(operator, dtype)


def test_an_operator_on_bits_is_never_given_floats():
    assert {target for limit, _, target, _ in advised_casts("A2") if "bitwise" in limit.overload} <= {"int32", "int64"}
