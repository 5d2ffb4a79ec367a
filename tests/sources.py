"""Folders for the readers' tests. Listing goes by name, so the photos are empty files."""

from pathlib import Path

from cnnlab.data.photos.source import Source, read_source


def touch(names, root="p"):
    for name in names:
        write(name, "", root)


def write(name, text, root="p"):
    (file := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def labelled(template, classes=("cat", "dog"), count=12, root="p"):
    """Photos whose names fill the template in. `k` alternates independently of the class."""
    truth = {}
    for n in range(count):
        name = classes[n % len(classes)]
        truth[template.format(c=name, n=n, k=n // len(classes) % 2)] = name
    touch(truth, root)
    return truth


def sheet(name, truth, header="image,label", row="{p},{c}", root="p"):
    rows = (row.format(p=p, c=c, n=n, f=Path(p).name) for n, (p, c) in enumerate(truth.items()))
    write(name, lines(*filter(None, [header]), *rows), root)


def read(*paths, **keys):
    return read_source(Source([Path(path) for path in paths or ["p"]], **keys))
