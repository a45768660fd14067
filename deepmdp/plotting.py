"""The look that all figures and pages share."""

import base64
import contextlib
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

# Okabe and Ito's palette, which people with colour blindness can tell apart. The baseline is grey.
COLOURS = ("#6b7280", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#111111")
GREY, BLUE, RED, GREEN = COLOURS[:4]

_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "text.parse_math": False,  # A name with $ in it is still a name.
    "text.usetex": False,
}


def style() -> contextlib.AbstractContextManager[None]:
    return matplotlib.rc_context(_STYLE)


def write_page(path: Path, template: Path, **values: object) -> None:
    """Fill a template, escaping every value. Its `embed` filter puts a PNG from beside the page into the page."""

    def embed(name: str) -> str:
        return "data:image/png;base64," + base64.b64encode((path.parent / name).read_bytes()).decode()

    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["embed"] = embed
    path.write_text(environment.get_template(template.name).render(values), encoding="utf-8")
