"""Grids of images with captions, as PNG. Pillow draws these ten times faster than matplotlib."""

import math

from PIL import Image, ImageDraw, ImageFont

from cnnlab.report.fonts import drawable, font_for
from cnnlab.report.gallery import Gallery, Tile, encode, thumbnail
from cnnlab.runs.metrics import ConfusedPair

_INK, _RIGHT, _WRONG = "#1c2330", "#17753f", "#c0322b"


def draw_image_grids(
    gallery: Gallery, classes: list[str], pairs: list[ConfusedPair]
) -> dict[str, bytes]:
    confused = [
        [t for t in gallery.mistakes if (t.label, t.about) == (pair["label"], pair["predicted"])]
        for pair in pairs
    ]
    rows = {"samples": gallery.classes, "corruptions": gallery.corruptions}
    tiles = {
        "augmented_batch": (gallery.batch, 8),
        "predictions": (gallery.predictions, 6),
        "confused_pairs": ([tile for pair in confused for tile in pair[:4]], 8),
        "mistakes": (gallery.mistakes[:8], 4),
        "suspect_labels": (gallery.suspects[:12], 6),
    }
    sheets = {name: _named_rows(shown, classes) for name, shown in rows.items() if shown}
    sheets |= {
        name: _captioned(shown, columns, classes, name)
        for name, (shown, columns) in tiles.items()
        if shown
    }
    return {name: encode(sheet) for name, sheet in sheets.items()}


def _named_rows(rows: dict[str, list[Tile]], classes: list[str], side: int = 64) -> Image.Image:
    path, step, margin = font_for("".join(classes)), side + 4, 190
    sheet = Image.new("RGB", (margin + 10 * step + 4, len(rows) * step + 4), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.truetype(path, 14)
    for row, (name, images) in enumerate(rows.items()):
        top = 4 + row * step
        draw.text((margin - 10, top + side // 2), drawable(name, path, classes), _INK, font, "rm")
        for column, tile in enumerate(images):
            sheet.paste(thumbnail(tile.pixels, side), (margin + column * step, top))
    return sheet


def _captioned(
    tiles: list[Tile], columns: int, classes: list[str], figure: str, side: int = 128
) -> Image.Image:
    path = font_for("".join(classes))
    has_maps = figure == "mistakes" and any(tile.heat is not None for tile in tiles)
    width, height = side * (1 + has_maps) + 16, side + (48 if tiles[0].side else 32)
    sheet = Image.new("RGB", (columns * width, math.ceil(len(tiles) / columns) * height), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.truetype(path, 12)
    for position, tile in enumerate(tiles):
        left, top = position % columns * width + 8, position // columns * height + 8
        sheet.paste(thumbnail(tile.pixels, side), (left, top))
        if has_maps and tile.heat is not None:
            sheet.paste(thumbnail(tile.overlay(), side), (left + side, top))
        draw.text((left, top + side + 3), drawable(tile.label, path, classes, 19), _INK, font)
        below = (left, top + side + 19)
        if figure == "suspect_labels" and tile.dispute:
            suggested = drawable(tile.dispute.suggested, path, classes, 12)
            draw.text(below, f"perhaps {suggested}", _WRONG, font)
        elif tile.answer:
            answer, _, confidence, _ = tile.answer
            text = f"→ {drawable(answer, path, classes, 12)} {confidence:.0%}"
            draw.text(below, text, _RIGHT if answer == tile.label else _WRONG, font)
    return sheet
