"""Predictions as the rows of a table."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from cnnlab.tasks.naming import task_of

if TYPE_CHECKING:
    from cnnlab.inference.answers import Prediction
    from cnnlab.inference.card import Card

Row = dict[str, Any]
_RUNNERS_UP = ("second", "third")
COLUMNS = [
    *("image", "predicted", "confidence"),
    *("second", "second_confidence", "third", "third_confidence", "note"),
]


def columns_for(card: Card) -> list[str]:
    return COLUMNS + task_of(card).columns(card.classes)


def row_of(name: str, prediction: Prediction, card: Card) -> Row:
    # Under a threshold, the class answered need not be the likeliest.
    shares, answered = prediction.probabilities, set(prediction.classes)
    ranked = [(prediction.best_guess, prediction.confidence or 0)] if shares else []
    ranked += islice((pair for pair in shares.items() if pair[0] not in answered), 2)
    cells = [cell for label, share in ranked for cell in (label, round(share, 6))]
    row: Row = dict.fromkeys(COLUMNS) | dict(zip(COLUMNS, [name, *cells], strict=False))
    row["note"] = prediction.error or prediction.note
    if prediction.predicted != row["predicted"]:
        notes = filter(None, [f"best guess: {row['predicted']}", prediction.note])
        row |= {"predicted": prediction.predicted, "note": "; ".join(notes)}
    more = zip(task_of(card).columns(card.classes), card.classes, strict=False)
    return row | {column: round(shares[own], 6) if shares else None for column, own in more}


def table_lines(rows: Iterable[Row], names: list[str], classes: list[str]) -> Iterator[str]:
    """Laid out by hand, because a table that measures its rows cannot print them as they come."""
    name_width = min(60, max(map(len, ["image", *names])))
    class_width = max(map(len, ["predicted", *classes]))
    yield f"{'image':{name_width}}  {'predicted':{class_width}}  confidence  runners-up"
    for row in rows:
        if row["predicted"] is None:
            yield f"{row['image']:{name_width}}  unreadable: {row['note']}"
            continue
        rest = [row["note"]] if row["note"] else []
        rest += [
            f"{row[n]} {row[f'{n}_confidence']:.1%}" for n in _RUNNERS_UP if row[n] is not None
        ]
        answer = f"{row['predicted']:{class_width}}  {row['confidence']:10.1%}"
        yield f"{row['image']:{name_width}}  {answer}  {', '.join(rest)}"
