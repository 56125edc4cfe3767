"""The base of every result that a magic returns: HTML, plain text, and a widget where it helps."""

from __future__ import annotations

import functools
import re
import uuid
from collections.abc import Callable
from importlib import resources
from typing import TYPE_CHECKING, Any

from npu_notebook.state import is_shapes_only, state
from npu_notebook.ui.markup import Html, join, printable, tag
from npu_notebook.ui.parts import badge, separated

if TYPE_CHECKING:
    import ipywidgets
    import pandas
    from IPython.display import DisplayHandle

WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
# Without these classes, Jupyter typesets whatever lies between two dollar signs.
ROOT_CLASSES = "npu-view tex2jax_ignore mathjax_ignore"
_ABOVE_DEAD_WIDGET = ".jp-OutputArea-child:has(+ * .npu-widget.jupyter-widgets-disconnected)"
"""After a restart of the kernel, and until the page is reloaded, the widget is still drawn but cannot work."""
_BUSY = "A cell is running. Buttons and filters will answer when it ends."
_EMULATED = "This result is not from an Ascend chip. The emulator predicts behaviour, but not speed."
_SHAPES_ONLY = "Large tensors have no values, so losses and other results mean nothing."


def is_emulated() -> bool:
    """Whether the backend in use, or the one that last had the device, is anything but the real chip."""
    backend = state.backend or state.registered
    return backend is not None and backend.emulated


def in_kernel() -> bool:
    """Whether output goes to a Jupyter front end, not to a terminal."""
    from IPython import get_ipython

    return getattr(get_ipython(), "kernel", None) is not None


@functools.cache
def stylesheet(*names: str) -> Html:
    """These CSS files of `ui`, without comments and spacing, since every output carries a copy."""
    folder = resources.files("npu_notebook.ui")
    css = "".join((folder / f"{name}.css").read_text(encoding="utf-8") for name in dict.fromkeys(names))
    css = re.sub(r"\s+", " ", re.sub(r"/\*.*?\*/", "", css, flags=re.DOTALL))
    return tag("style", Html(re.sub(r" ?([{};,]) ?", r"\1", css).strip()))


class View:
    """A subclass gives `body` and `body_text`, and may give `summary`, `summary_text` and `widget`."""

    frame: pandas.DataFrame
    title: str = ""
    emulated: bool = False
    shapes_only: bool | None = None
    """None leaves it to the settings in force."""
    styles: tuple[str, ...] = ()
    """The CSS files that it needs besides `styles/base`, as paths inside `ui` without the suffix."""
    _snapshots: tuple[tuple[DisplayHandle, str], ...] = ()

    def body(self) -> Html:
        raise NotImplementedError

    def body_text(self) -> str:
        raise NotImplementedError

    def summary(self) -> Html:
        """What stands beside the title."""
        return join(self.summary_text())

    def summary_text(self) -> str:
        return ""

    def widget(self) -> ipywidgets.DOMWidget | None:
        """A new interactive form of the view, if it has one."""
        return None

    def heading(self) -> Html:
        return heading(self.title, self.summary(), self.emulated, self.shapes_only)

    def html(self) -> Html:
        return join(
            stylesheet("styles/base", *self.styles), tag("div", self.heading(), self.body(), class_=ROOT_CLASSES)
        )

    def headline(self) -> str:
        first = ": ".join(filter(None, (self.title, self.summary_text())))
        if self.emulated:
            first += " [emulated, shapes only]" if _lacks_values(self.shapes_only) else " [emulated]"
        return first.strip()

    def text(self) -> str:
        return printable("\n".join(filter(None, (self.headline(), self.body_text()))))

    def page(self) -> str:
        """One HTML document that needs no other file."""
        return document(self.title, self.html())

    def saved(self, form: str) -> str | None:
        """The text of a file in a format that this view writes in its own way, such as its result's JSON."""
        return None

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return str(self.html())

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"text/html": self._repr_html_(), "text/plain": self.text()}

    @property
    def _ipython_display_(self) -> Callable[[], None] | None:
        return self._display_with_widget if type(self).widget is not View.widget and in_kernel() else None

    def update_snapshot(self) -> None:
        """A widget calls this after it has changed the view, since a saved notebook keeps only the static form."""
        for handle, name in self._snapshots:
            handle.update(self._snapshot(name), raw=True)

    def _snapshot(self, name: str) -> dict[str, str]:
        markup = join(stylesheet("styles/snapshot"), tag("div", self.html(), class_=f"npu-snapshot {name}"))
        return {"text/html": str(markup), "text/plain": self.text()}

    def _display_with_widget(self) -> None:
        """Send the static form, then a widget that hides it.

        In one output, a front end would choose the widget even where it cannot draw it: with no kernel, without
        the widgets extension, or in an offline export. As two, the static form stays unless the widget is alive.
        """
        import ipywidgets
        from IPython.display import display

        widget = self.widget()
        if widget is None:
            display(self._repr_mimebundle_(), raw=True)
            return
        name = f"npu-{uuid.uuid4().hex[:8]}"
        self._snapshots += ((display(self._snapshot(name), raw=True, display_id=True), name),)

        hidden = f".{name}:not({_ABOVE_DEAD_WIDGET} *),.jp-OutputArea-child:has(.{name}):not({_ABOVE_DEAD_WIDGET})"
        hiding = tag("style", Html(hidden + "{display:none}"))
        styles = ipywidgets.HTML(
            join(stylesheet("styles/base", "styles/widgets", *self.styles), hiding), layout={"display": "none"}
        )
        busy = ipywidgets.HTML(_BUSY, _dom_classes=["npu-busy"])
        root = ipywidgets.VBox([styles, widget, busy], _dom_classes=[*ROOT_CLASSES.split(), "npu-widget"])
        root.observe(lambda change: change["new"] is None and widget.close(), "comm")
        reference = {"version_major": 2, "version_minor": 0, "model_id": root.model_id}
        display({WIDGET_MIME: reference, "text/plain": ""}, raw=True)


def _lacks_values(shapes_only: bool | None) -> bool:
    return is_shapes_only() if shapes_only is None else shapes_only


def heading(title: str, summary: str, emulated: bool, shapes_only: bool | None = None) -> Html:
    pieces = [
        tag("strong", title) if title else None,
        tag("span", summary, class_="npu-summary") if summary else None,
        badge("emulated", "info", _EMULATED) if emulated else None,
        badge("shapes only", "warn", _SHAPES_ONLY) if emulated and _lacks_values(shapes_only) else None,
    ]
    return tag("div", separated(*pieces), class_="npu-heading") if any(pieces) else Html()


def document(title: str, *body: Html) -> str:
    head = join(
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title or "npu_notebook"),
        stylesheet("styles/page"),
    )
    return "<!doctype html>\n" + tag("html", tag("head", head), tag("body", *body), lang="en") + "\n"
