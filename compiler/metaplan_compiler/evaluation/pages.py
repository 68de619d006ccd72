"""Self-contained HTML pages, and the SVG charts that they embed."""

import io
from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from ..utils.atomic_write import write_atomically


def create_axes(width: float, height: float) -> Any:
    """Return the axes of a new figure of `width` by `height` inches."""
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def render_svg(axes: Any) -> bytes:
    """Return the figure of `axes` as SVG, which is the same in each run."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "metaplan"}):
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        axes.figure.savefig(buffer, format="svg", bbox_inches="tight", metadata=metadata)
    return buffer.getvalue()


def write_page(path: str | Path, template: str, name: str, **values: Any) -> None:
    """Render the compiler package's file `template` with `values` escaped, and write it to `path`. `name` titles it."""
    loader = jinja2.PackageLoader("metaplan_compiler", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["image"] = lambda svg: "data:image/svg+xml;base64," + b64encode(svg).decode()
    page = environment.get_template(template).render(name=name, **values)
    write_atomically({Path(path): page.encode(errors="backslashreplace")})
