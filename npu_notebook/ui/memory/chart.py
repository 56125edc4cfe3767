"""Memory over the run against the capacity, and a bar of the peak's kinds."""

from npu_notebook.diagnostics.memory.usage import Usage
from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, join, tag

_HEADROOM = 1.08
_FAR = 5  # a capacity this many times the use would flatten the line, so it is left off the chart


def timeline(usage: Usage) -> Html:
    """Labels are HTML, since the drawing is stretched to the output's width."""
    shows_capacity = usage.capacity < _FAR * usage.reserved
    top = _HEADROOM * max(usage.reserved, usage.capacity if shows_capacity else 1)
    steps = len(usage.timeline)

    def height(size: int) -> str:
        return f"{100 - 100 * size / top:.1f}"

    def area(column: int, name: str) -> Html:
        path = "".join(f"V{height(point[column])}h1" for point in usage.timeline)
        return tag("path", d=f"M0 100{path}V100z", class_=name)

    drawing = tag(
        "svg",
        area(1, "npu-reserved"),
        area(0, "npu-allocated"),
        viewBox=f"0 0 {steps} 100",
        preserveAspectRatio="none",
        role="img",
        aria_label=f"Memory over the run. The peak is {parts.size(usage.peak)}.",
    )
    line = tag("div", class_="npu-capacity", style=f"top:{height(usage.capacity)}%") if shows_capacity else None
    capacity = parts.size(usage.capacity) + ("" if shows_capacity else ", far above this chart")
    legend = _legend(
        ("npu-allocated", "allocated", f"peak {parts.size(usage.peak)}"),
        ("npu-reserved", "reserved", f"peak {parts.size(usage.reserved)}"),
        ("npu-capacity", "capacity", capacity),
    )
    return join(tag("div", drawing, line, class_="npu-timeline"), legend)


def kinds(usage: Usage) -> Html:
    sizes = {kind: size for kind, size in usage.by_kind.items() if size}
    pieces = (tag("span", class_=f"npu-{kind}", style=f"flex:{size}", title=kind) for kind, size in sizes.items())
    legend = _legend(*((f"npu-{kind}", kind, parts.size(size)) for kind, size in sizes.items()))
    return join(tag("div", pieces, class_="npu-kinds"), legend)


def _legend(*entries: tuple[str, str, str]) -> Html:
    items = (tag("span", tag("i", class_=style), name, " ", parts.muted(value)) for style, name, value in entries)
    return tag("div", parts.separated(*items), class_="npu-legend")
