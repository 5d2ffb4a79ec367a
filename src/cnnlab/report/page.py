"""Self-contained HTML pages. Jinja escapes every name that goes into them."""

from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import yaml

from cnnlab.atomic import write_atomically
from cnnlab.config.plain import to_plain
from cnnlab.config.schema import DataConfig, TrainConfig
from cnnlab.errors import plural
from cnnlab.inference.ensemble import Ensemble
from cnnlab.report.album import album_of
from cnnlab.report.charts import draw_charts
from cnnlab.report.gallery import Gallery, data_url
from cnnlab.report.image_grids import draw_image_grids
from cnnlab.report.pictures import MOST_BYTES
from cnnlab.report.tables import confusions, most_confused, percent
from cnnlab.runs.command_line import command_line
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.metrics import FALSE_ALARMS, DataSummary, Metrics
from cnnlab.runs.titles import data_title

_MOST_IN_MATRIX, _MOST_CONFUSED = 50, 20


def render(template: str, target: Path, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("cnnlab.report"),
        undefined=jinja2.StrictUndefined,  # A renamed key must not silently remove a section.
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(png=data_url, percent=percent, thousands="{:,}".format)
    pages.filters.update(plural=plural)
    write_atomically(target, pages.get_template(template).render(values))


def write_figures(folder: RunFolder, metrics: DataSummary, gallery: Gallery) -> dict[str, bytes]:
    pairs = metrics.explained.confused_pairs if isinstance(metrics, Metrics) else []
    figures = draw_charts(metrics) | draw_image_grids(gallery, metrics.classes, pairs)
    for name, png in figures.items():
        write_atomically(folder.path / "figures" / f"{name}.png", png)
    return figures


def write_report(
    folder: RunFolder,
    config: DataConfig,
    metrics: DataSummary,
    gallery: Gallery,
    figures: dict[str, bytes],
    ensemble: Ensemble | None = None,
) -> None:
    """Without a model, the page shows only the data."""
    plain, subject = to_plain(config), data_title(config)
    values: dict[str, Any] = {"heading": f"A look at {subject}"}
    is_padded = False
    if ensemble and isinstance(metrics, Metrics):
        first, count = ensemble.members[0].blueprint, len(ensemble.members)
        is_padded, scores = first.fit == "pad", metrics.explained
        is_small = len(metrics.classes) <= _MOST_IN_MATRIX
        values = {
            "heading": f"{f'Ensemble of {count}' if count > 1 else first.title} on {subject}",
            "in_matrix": most_confused(scores, _MOST_IN_MATRIX if is_small else _MOST_CONFUSED),
            "confusions": confusions(scores),
            "one_in_a_hundred": FALSE_ALARMS.index(0.01),
        }
    render(
        "report.html",
        folder.report,
        m=metrics,
        is_scored=ensemble is not None,
        is_trained=isinstance(config, TrainConfig),
        can_draw_more=isinstance(config, TrainConfig) and not gallery.is_unhurried,
        settings=yaml.safe_dump(plain, sort_keys=False, allow_unicode=True),
        gallery=gallery,
        album=album_of(gallery, metrics, is_padded),
        most_megabytes=MOST_BYTES // 10**6,
        figures=figures,
        run=folder.path.absolute(),
        line=partial(command_line, config),
        **values,
    )
