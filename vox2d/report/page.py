"""Fill a template. Every value is escaped, and a page may load nothing from outside itself."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("vox2d.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["cell"] = _cell
    return templates


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, int) or (isinstance(value, float) and abs(value) >= 100):
        return f"{value:,.0f}"
    return f"{value:.3g}" if isinstance(value, float) else "-" if value is None else value


def render(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(values).encode()
