"""The tables that the terminal and TensorBoard share, as a header and rows of text."""

from typing import Any

Table = tuple[list[str], list[list[str]]]
_MEASURES = ("precision", "recall", "f1")


def percent(share: float | None, digits: int = 1) -> str:
    return "n/a" if share is None else f"{share:.{digits}%}"


def layer_table(layers: list[dict[str, Any]]) -> Table:
    rows = [[r["name"], r["kind"], r["output"], f"{r['parameters']:,}", r["state"]] for r in layers]
    return ["layer", "kind", "output", "parameters", ""], rows


def class_table(test: dict[str, Any], most: int) -> Table:
    """Every class, or the `most` weakest."""
    entries = list(test["per_class"].items())
    if len(entries) > most:
        entries = sorted((e for e in entries if e[1]["support"]), key=lambda e: e[1]["recall"])[
            :most
        ]
    total = sum(entry["support"] for entry in test["per_class"].values())
    entries += [
        (f"{mean} mean", test[mean] | {"support": total, "tier": ""})
        for mean in ("macro", "weighted")
    ]
    rows = [
        [name, *(percent(e[m]) for m in _MEASURES), f"{e['support']:,}", e["tier"] or ""]
        for name, e in entries
    ]
    first = "class" if len(test["per_class"]) <= most else f"weakest {most} classes"
    return [first, "precision", "recall", "F1", "support", ""], rows
