import json
import re
import shutil
import sysconfig
import venv
from pathlib import Path

import pytest

import npu_notebook
from tests.support.processes import python, run
from tools import generate_docs

ROOT = Path(__file__).parents[1]
MAIN_JOB = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("%load_ext npu_notebook\\n%npu_transfer on --backend emulator\\nimport torch, npu_notebook").raise_error()
shell.run_cell("print(npu_notebook.__file__, torch.ones(1).cuda().device)").raise_error()
shell.run_cell("import sys\\n!{sys.executable} -c 'import torch; print(torch.ones(1).cuda().is_npu)'").raise_error()
assert "npu-card" in shell.run_cell("%npu_devices").result.html()
"""


def test_every_export_resolves_and_none_is_a_submodule():
    assert all(callable(getattr(npu_notebook, name)) for name in npu_notebook.__all__)
    assert set(npu_notebook.__all__).isdisjoint(path.stem for path in (ROOT / "npu_notebook").iterdir())


def test_generated_pages_are_current():
    stale = [name for name, text in generate_docs.pages().items() if (ROOT / "docs" / name).read_text() != text]
    assert stale == [], "run `make docs`"


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]:
        text = page.read_text()
        if page.suffix == ".ipynb":
            cells = json.loads(text)["cells"]
            text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            yield page.name, page.parent / path if path else page, anchor
        for path in re.findall(r' (?:src|srcset)="([^"]+)"', text):
            yield page.name, page.parent / path, ""


def test_links_in_the_docs_lead_to_a_file():
    assert len(list(links())) > 20
    assert [(name, target) for name, target, _ in links() if not target.exists()] == []


def test_links_in_the_docs_lead_to_a_heading():
    assert [(name, anchor) for name, target, anchor in links() if anchor and anchor not in anchors(target)] == []


@pytest.mark.parametrize(
    "form", ["wheel", *(pytest.param(form, marks=pytest.mark.slow) for form in ("sdist", "git", "wheelhouse"))]
)
def test_it_runs_when_installed_outside_the_checkout(form, tmp_path):
    """The new environment borrows this one's dependencies, but not its editable npu_notebook."""
    source, dist, home = tmp_path / "source", tmp_path / "dist", tmp_path / "venv"
    shutil.copytree(ROOT / "npu_notebook", source / "npu_notebook")
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    venv.create(home)
    site = Path(sysconfig.get_path("purelib", vars={"base": home}))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    if form != "git":
        run("-m", "build", "--sdist" if form == "sdist" else "--wheel", "--outdir", dist, source)
    target = {"git": [f"git+{ROOT.as_uri()}"], "wheelhouse": ["--no-index", "--find-links", dist, "npu-notebook"]}
    pip = ("-m", "pip", "--python", home / "bin/python", "install", "--no-deps", "--ignore-installed")
    run(*pip, *(target.get(form) or dist.iterdir()))
    printed = python(
        f"import subprocess; subprocess.run([{str(home / 'bin/python')!r}, '-c', {MAIN_JOB!r}], check=True)", cwd=home
    ).stdout
    assert f"{site}/npu_notebook/__init__.py npu:0" in printed and "True" in printed
