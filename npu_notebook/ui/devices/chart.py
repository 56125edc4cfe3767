"""A device's memory over the last minute, as a drawing and as text."""

import bisect

from npu_notebook.diagnostics.monitor import Track
from npu_notebook.ui import parts
from npu_notebook.ui.markup import Html, join, tag

_WIDTH, _HEIGHT = 100, 40
_BLOCKS = "▁▂▃▄▅▆▇█"
_BLOCKS_IN_A_LINE = 24


def chart(track: Track) -> Html:
    """An untrusted notebook drops both the drawing and the style that hides the line of blocks."""
    line = " ".join(f"{x:.1f},{_HEIGHT * (1 - y):.1f}" for x, y in _corners(track))
    peak = f"{_HEIGHT * (1 - track.peak / _top(track)):.1f}"
    drawing = tag(
        "svg",
        tag("polygon", points=f"0,{_HEIGHT} {line} {_WIDTH},{_HEIGHT}"),
        tag("polyline", points=line),
        tag("line", x1=0, x2=_WIDTH, y1=peak, y2=peak) if track.peak else None,
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        preserveAspectRatio="none",
        class_="npu-chart",
    )
    return join(
        drawing,
        tag("div", tag("code", _blocks(track)), class_="npu-blocks"),
        tag("div", _caption(track), class_="npu-quiet npu-caption"),
    )


def _caption(track: Track) -> str:
    values = [used for _, used in track.history]
    low, high = parts.size(min(values)), parts.size(max(values))
    seconds = max(1, track.history[-1][0] - track.history[0][0])
    return f"The last {seconds:.0f} s: " + (f"steady at {low}" if low == high else f"between {low} and {high}")


def _blocks(track: Track) -> str:
    points = _points(track)
    places = [x for x, _ in points]
    steps = (_WIDTH * step / (_BLOCKS_IN_A_LINE - 1) for step in range(_BLOCKS_IN_A_LINE))
    return "".join(_BLOCKS[int(points[bisect.bisect(places, x) - 1][1] * len(_BLOCKS))] for x in steps)


def _top(track: Track) -> float:
    """The scale follows the highest value, not the device's size, because most programs use little of it."""
    return max(track.peak, 1, *(used for _, used in track.history)) * 1.1


def _points(track: Track) -> list[tuple[float, float]]:
    """The readings, spread over the whole width, each with its height from 0 to 1."""
    history, top = track.history, _top(track)
    (start, first), (end, _) = history[0], history[-1]
    if start == end:
        return [(0, first / top), (_WIDTH, first / top)]
    return [(_WIDTH * ((when - start) / (end - start)), used / top) for when, used in history]


def _corners(track: Track) -> list[tuple[float, float]]:
    """Without the points inside a level stretch, an idle device's chart stays the same and is not sent again."""
    points = _points(track)
    triples = zip(points, points[1:], points[2:], strict=False)
    return [points[0], *(point for left, point, right in triples if not left[1] == point[1] == right[1]), points[-1]]
