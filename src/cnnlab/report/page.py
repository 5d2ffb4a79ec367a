"""Self-contained HTML pages. Jinja escapes every name that goes into them."""

from pathlib import Path
from typing import Any

import jinja2
import yaml

from cnnlab.atomic import write_atomically
from cnnlab.report.charts import draw_charts
from cnnlab.report.gallery import Gallery, data_url, image_url
from cnnlab.report.sheets import draw_sheets
from cnnlab.report.tables import percent


def render(template: str, target: Path, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("cnnlab.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(png=data_url, picture=image_url, percent=percent, thousands="{:,}".format)
    write_atomically(target, pages.get_template(template).render(values))


def write_report(
    folder: Path, config: dict[str, Any], metrics: dict[str, Any], gallery: Gallery
) -> dict[str, bytes]:
    """Write `report.html` and `figures/`, and return the figures."""
    figures = draw_charts(metrics) | draw_sheets(gallery, metrics["classes"])
    for name, png in figures.items():
        write_atomically(folder / "figures" / f"{name}.png", png)
    settings = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    render(
        "report.html",
        folder / "report.html",
        m=metrics,
        config=config,
        settings=settings,
        gallery=gallery,
        figures=figures,
        run=folder.name,
        subject=_subject(config),
    )
    return figures


def _subject(config: dict[str, Any]) -> str:
    """The data set's name, or the names of the user's folders."""
    path = config["data"].get("path")
    if config["choices"]["data"] != "photos" or not path:
        return config["choices"]["data"]
    return " and ".join(Path(each).name for each in (path if isinstance(path, list) else [path]))
