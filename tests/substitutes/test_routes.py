"""The shipped routes give the CPU's values. `make workarounds` tries all of them; these are those that models meet."""

import pytest

from npu_notebook.substitutes.workarounds import engine
from npu_notebook.substitutes.workarounds.by_hand import BY_HAND
from npu_notebook.substitutes.workarounds.calls import Call, operator_named
from npu_notebook.substitutes.workarounds.ways import WAYS
from tools.workarounds import samples, trials


def test_the_table_names_only_operators_and_ways_that_exist():
    for operator, signatures in engine.tested().items():
        assert operator_named(operator), operator
        ways = {*WAYS, *[engine.HAND] * (operator in BY_HAND)}
        assert {route for routes in signatures.values() for route in routes} <= ways, operator


@pytest.mark.isolated
@pytest.mark.filterwarnings("ignore")
def test_the_first_route_gives_the_cpus_values_on_samples_and_edges():
    found, verdicts = samples.more(), {}
    trials.start()
    for (operator, signature), named in found.items():
        if routes := engine.tested().get(operator, {}).get(signature):
            calls = [Call(operator_named(operator), each) for each in named.values()]
            if wanted := [call for call in calls if trials.needs_help(call)][:3]:
                verdicts[operator, signature] = any(trials.verdict(route, wanted) for route in routes)
    assert len(verdicts) > 30
    assert [key for key, is_right in verdicts.items() if not is_right] == []
