"""Opening the pages that are files."""

from pathlib import Path

WIDTHS = (360, 1200)


def visit(page, file, width):
    """Open a page, which must fit the width. Returns what it asks for from then on."""
    requests = []
    page.set_viewport_size({"width": width, "height": 740})
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(file).absolute().as_uri())
    assert requests == [page.url] and page.evaluate("document.documentElement.scrollWidth") == width
    requests.clear()
    return requests


def column(table, number):
    return table.locator(f"tbody tr > :nth-child({number})").all_inner_texts()
