"""Runs tutorials in JupyterLab and photographs their views, in both themes.

python -m tools.screenshots FOLDER [TUTORIAL ...]

It needs pngquant, which makes the files small.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

from tests.support.lab import OpenNotebook, browser_page, jupyter_lab
from tools.save_notebooks import TUTORIALS

# For each tutorial, the pictures: a name, and the first and last code cell in it.
PICTURES = {
    "01": {"first-transfer": (2, 3)},
    "02": {"check": (4, 4)},
    "03": {"trace": (1, 1), "tensors": (3, 3), "live": (4, 4)},
    "04": {"profile": (2, 2)},
    "05": {"compare": (3, 3)},
    "06": {"ranks": (2, 2)},
    "07": {"memory": (2, 2)},
    "08": {"scan": (1, 1), "port": (4, 4)},
}


def photograph(notebook, first, last, path):
    notebook.cells.nth(last).scroll_into_view_if_needed()
    top, bottom = (notebook.cells.nth(index).bounding_box() for index in (first, last))
    start = top["y"] + 2  # below the outline of the active cell
    area = {**top, "y": start, "height": bottom["y"] + bottom["height"] - start}
    notebook.page.screenshot(path=path, clip=area)
    subprocess.run(["pngquant", "--force", "--nofs", "--strip", "--output", path, path], check=True)


def main(out, tutorials):
    with (
        tempfile.TemporaryDirectory() as scratch,
        jupyter_lab(Path(scratch)) as address,
        browser_page(1440, 1500) as page,
    ):
        for tutorial in tutorials:
            content = nbformat.read(tutorial, as_version=4)
            content.cells = [
                nbformat.v4.new_code_cell(cell.source) for cell in content.cells if cell.cell_type == "code"
            ]
            nbformat.write(content, Path(scratch, tutorial.name))
            notebook, pictures = OpenNotebook(page, address, tutorial.name), PICTURES[tutorial.name[:2]]
            page.add_style_tag(content=".jp-cell-toolbar, .jp-Collapser { visibility: hidden }")
            for index in range(max(last for _, last in pictures.values()) + 1 + ("live" in pictures)):
                notebook.run(index)
            notebook.cells.first.locator(".jp-InputPrompt").click()
            page.mouse.move(0, 0)
            for theme in ("Dark", "Light"):
                notebook.command("apputils:change-theme", {"theme": f"JupyterLab {theme}"})
                page.wait_for_timeout(2500)
                for name, cells in pictures.items():
                    photograph(notebook, *cells, out / f"{name}{'-dark' * (theme == 'Dark')}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])) or TUTORIALS)
