"""Lines of a path and a label with a space between, as Caffe, CVAT and MMPreTrain use them."""

from cnnlab.data.photos.sheets.cells import Table, split_rows


def readings(file: str, text: str) -> list[Table]:
    """The ways to cut the lines at spaces, which the path or the label may hold too."""
    lines = [line.strip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]
    if 2 * sum(" " in line for line in lines) <= len(lines):
        return []
    words = split_rows("\n".join(lines), " ")
    if len(set(map(len, words))) == 1 and len(words[0]) == 2:
        return [Table(file, words)]
    cut_once = [[line.split(None, 1) for line in lines], [line.rsplit(None, 1) for line in lines]]
    is_even = len(set(map(len, words[1:]))) == 1
    return [Table(file, rows) for rows in ([words, *cut_once] if is_even else [*cut_once, words])]
