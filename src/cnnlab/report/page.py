"""Self-contained HTML pages. Jinja escapes every name that goes into them."""

from pathlib import Path
from typing import Any

import jinja2
import yaml

from cnnlab.atomic import write_atomically
from cnnlab.config.plain import to_plain
from cnnlab.config.schema import DataConfig
from cnnlab.config.setting import as_list
from cnnlab.report.charts import draw_charts
from cnnlab.report.gallery import Gallery, data_url, image_url
from cnnlab.report.image_grids import draw_image_grids
from cnnlab.report.tables import percent
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import DataSummary, Metrics


def render(template: str, target: Path, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("cnnlab.report"),
        undefined=jinja2.StrictUndefined,  # A renamed key must not silently remove a section.
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(png=data_url, picture=image_url, percent=percent, thousands="{:,}".format)
    write_atomically(target, pages.get_template(template).render(values))


def write_report(
    folder: RunFolder, config: DataConfig, metrics: DataSummary, gallery: Gallery, model: str = ""
) -> dict[str, bytes]:
    """Write `report.html` and `figures/`, and return the figures."""
    figures = draw_charts(metrics) | draw_image_grids(gallery, metrics.classes)
    for name, png in figures.items():
        write_atomically(folder.path / "figures" / f"{name}.png", png)
    render(
        "report.html",
        folder.report,
        m=metrics,
        is_scored=isinstance(metrics, Metrics),
        heading=_heading(config, metrics, model),
        settings=yaml.safe_dump(to_plain(config), sort_keys=False, allow_unicode=True),
        gallery=gallery,
        figures=figures,
        run=folder.path.name,
    )
    return figures


def _heading(config: DataConfig, metrics: DataSummary, model: str) -> str:
    subject, paths = config.choices["data"], as_list(config.data.get("path"))
    if subject == "photos" and paths:
        subject = " and ".join(Path(path).name for path in paths)
    if not isinstance(metrics, Metrics):
        return f"A look at {subject}"
    count = len(metrics.temperatures)
    return f"Ensemble of {count} on {subject}" if count > 1 else f"{model} on {subject}"
