"""The two checks that most rewrites need."""

import pytest

from tests.porting.helpers import HEAD, STYLES, last_finding


@pytest.fixture(params=STYLES)
def assert_left_alone(request, ported):
    def check(source):
        text, frame = ported(HEAD + source, style=request.param)
        assert text == HEAD + source
        assert frame.empty

    return check


@pytest.fixture
def assert_reviewed(ported):
    def check(source, rule, status):
        text, frame = ported(HEAD + source)
        assert text == HEAD + source
        assert last_finding(frame) == (rule, status, "review")

    return check
