"""The tables that the terminal and TensorBoard share, as a header and rows of text."""

from cnnlab.runs.metrics import ClassScores, Layer, Means, Scores

Table = tuple[list[str], list[list[str]]]


def percent(share: float | None, digits: int = 1) -> str:
    return "n/a" if share is None else f"{share:.{digits}%}"


def layer_table(layers: list[Layer]) -> Table:
    rows = [[r["name"], r["kind"], r["output"], f"{r['parameters']:,}", r["state"]] for r in layers]
    return ["layer", "kind", "output", "parameters", ""], rows


def class_table(test: Scores, most: int) -> Table:
    """Every class, or the `most` weakest."""
    entries, first = list(test.per_class.items()), "tag" if test.micro else "class"
    if len(entries) > most:
        scored = (pair for pair in entries if pair[1]["tier"])
        entries = sorted(scored, key=lambda pair: pair[1]["recall"] or 0)[:most]
        first = f"weakest {most} {'tags' if test.micro else 'classes'}"
    rows = [[name, *_measures(e), f"{e['support']:,}", e["tier"] or ""] for name, e in entries]
    for name, means in (("macro mean", test.macro), ("weighted mean", test.weighted)):
        rows.append([name, *_measures(means), f"{test.images:,}", ""])
    return [first, "precision", "recall", "F1", "support", ""], rows


def confusion_table(matrix: list[list[int]], classes: list[str]) -> Table:
    rows = [[name, *map(str, row)] for name, row in zip(classes, matrix, strict=True)]
    return ["true class", *classes], rows


def confusions(scores: Scores) -> list[tuple[int, int, int]]:
    """Each true class, wrong answer and count, the commonest first."""
    cells = (
        (true, answer, count)
        for true, row in enumerate(scores.confusion_matrix)
        for answer, count in enumerate(row)
        if count and answer != true
    )
    return sorted(cells, key=lambda cell: -cell[2])


def most_confused(scores: Scores, most: int) -> list[int]:
    """All classes, or where a matrix of them could not be read, those of the commonest mistakes."""
    every = range(len(scores.confusion_matrix))
    if len(every) <= most:
        return list(every)
    confused = [number for cell in confusions(scores) for number in cell[:2]]
    return list(dict.fromkeys([*confused, *every]))[:most]


def _measures(scores: ClassScores | Means) -> list[str]:
    return [percent(scores["precision"]), percent(scores["recall"]), percent(scores["f1"])]
