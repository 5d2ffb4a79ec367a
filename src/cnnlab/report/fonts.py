"""Drawing users' names in figures without empty boxes. The page leaves its names to the browser."""

from functools import cache

from matplotlib import font_manager


@cache
def font_for(text: str) -> str:
    """The path of an installed font that has all these characters, or else of matplotlib's own."""
    default = font_manager.findfont("DejaVu Sans")
    regular = sorted(
        font_manager.fontManager.ttflist,
        key=lambda font: ("Sans" not in font.name, font.weight != 400),
    )
    others = (
        font.fname for font in regular if "Last" not in font.name
    )  # Last Resort has only boxes.
    return next((path for path in (default, *others) if _can_draw(text, path)), default)


def drawable(name: str, font: str, classes: list[str], most: int = 22) -> str:
    """A name shortened to fit. Where the font cannot draw it, its number in the class table."""
    text = " ".join(name.split())
    if not _can_draw(text, font):
        text = (
            f"class {classes.index(name)}"
            if name in classes
            else text.encode("ascii", "replace").decode()
        )
    return text if len(text) <= most else f"{text[: most - 7]}…{text[-6:]}"


def _can_draw(text: str, path: str) -> bool:
    font = font_manager.get_font(path)
    return all(
        font.get_char_index(ord(character)) for character in set(text) if not character.isspace()
    )
