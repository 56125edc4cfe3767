import pytest

from tools import reference_page


@pytest.mark.parametrize("kind", ["magics", "commands", "functions"])
def test_every_argument_says_what_it_does(kind):
    entries = getattr(reference_page, kind)()
    assert len(entries) >= 7
    assert [(entry.name, name) for entry in entries for name, text in entry.arguments.items() if not text] == []


def test_a_parameter_that_the_docstring_leaves_out_has_no_text():
    def move(source, target):
        """Move it.

        Args:
            source: Where
                it is.
        """

    assert reference_page._function_entry(move).arguments == {"source": "Where it is.", "target": ""}
