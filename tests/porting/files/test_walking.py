import subprocess
from pathlib import Path

import pytest

import npu_notebook
from tests.porting.helpers import write_files


@pytest.mark.parametrize("line", ["!", "[z-a]", "folder\\"], ids=["bare-negation", "bad-range", "trailing-backslash"])
def test_a_malformed_gitignore_line_is_reported_and_the_other_lines_still_apply(line, tmp_path):
    (tmp_path / ".gitignore").write_text(f"# generated\n{line}\nskipped.py\n")
    (tmp_path / "skipped.py").write_text("x.cuda()")
    (finding,) = npu_notebook.scan(tmp_path).itertuples()
    assert Path(finding.file).name == ".gitignore"
    assert finding.note.startswith("Line 2 is not a valid pattern")


def test_a_file_that_git_tracks_is_scanned_although_it_is_ignored(tmp_path):
    write_files(tmp_path, {"data/loader.py": "x.cuda()"})
    subprocess.run("git init -q . && git add .", shell=True, cwd=tmp_path, check=True)
    write_files(tmp_path, {".gitignore": "data/\n", "data/generated.py": "x.cuda()"})
    assert [Path(file).name for file in npu_notebook.scan(tmp_path)["file"]] == ["loader.py"]


def test_the_kinds_of_file_that_were_not_read_are_counted(project):
    assert npu_notebook.scan(project).attrs["not_read"] == {".txt": 1, "no suffix": 1, "ignored by git": 1, "links": 1}
