"""A seeded property test: nothing but devices is translated."""

import copy
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from npu_notebook.patching.engine.device_arguments import CONVERTERS

near_devices = st.lists(st.sampled_from(["cuda", "npu", ":", "0", "1", "/", "_run", " ", "\n", "x"])).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False) | st.text(max_size=5) | near_devices,
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(near_devices, inner),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(values, st.sampled_from(["device", "index", "device_type", "devices", "map_location"]))
def test_translation_changes_nothing_but_devices(value, holds):
    original = copy.deepcopy(value)
    result = CONVERTERS[holds](value, "npu")
    assert value == original and type(result) is type(value)
    if not re.search(r"'cuda(:[0-9]+)?'", repr(value)):
        assert result is value
    elif isinstance(value, str):
        assert result == "npu" + value.removeprefix("cuda")
