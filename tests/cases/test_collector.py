import pytest

from tests.cases import collector

HEAD = "# run: transfer\n\n"
BAD = {
    "no name": (HEAD + "# %%\n", 3),
    "no space": (HEAD + "# %% a\n#%% b\n", 4),
    "unknown word": (HEAD + "# %% a slwo\n", 3),
    "repeated name": (HEAD + "# %% a\npass\n# %% a\n", 5),
    "unknown way": ("# run: fast\n# %% a\n", 1),
    "no way": ("# %% a\n", 1),
    "code outside": (HEAD + "x = 1\n# %% a\n", 3),
}


@pytest.mark.parametrize(("text", "line"), BAD.values(), ids=BAD)
def test_a_bad_file_is_an_error_at_its_line(tmp_path, text, line):
    (path := tmp_path / "a.cases").write_text(text)
    with pytest.raises(ValueError, match=rf"a\.cases:{line}:"):
        collector.read(path)


@pytest.mark.isolated
def test_a_failure_names_its_own_line(tmp_path):
    (path := tmp_path / "a.cases").write_text(HEAD + "# %% a\nx = 1\n# on\ny = 2\n# next\n\nassert x == y\nz = 3\n")
    with pytest.raises(AssertionError, match=r"a\.cases:9: AssertionError"):
        collector._test_of("transfer", collector.read(path)[1]["a"])("emulator")
