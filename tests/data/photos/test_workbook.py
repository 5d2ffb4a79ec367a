import datetime
import zipfile

import openpyxl
import pytest
from sources import labelled, read, sheet

from cnnlab.errors import UserError


def workbook(**pages):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, truth in pages.items():
        page = book.create_sheet(title)
        for row in [("image", "label"), *truth.items()]:
            page.append(row)
    book.save("p/book.xlsx")
    return book


def edit(member, change):
    with zipfile.ZipFile("p/book.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    changed = change(members[member])
    assert changed != members[member]
    with zipfile.ZipFile("p/book.xlsx", "w") as archive:
        for name, content in (members | {member: changed}).items():
            archive.writestr(name, content)


def test_worksheets_that_disagree_get_a_question_unless_one_is_hidden():
    truth = labelled("{n}.jpg")
    book = workbook(draft=truth | {"0.jpg": "dog"}, final=truth)
    with pytest.raises(UserError, match=r"data\.labels= one of book\.xlsx:draft, book\.xlsx:final"):
        read(labels="book.xlsx")
    assert read(labels="book.xlsx:final").labels == truth
    book["draft"].sheet_state, book.active = "hidden", 1
    book.save("p/book.xlsx")
    found = read()
    assert found.labels == truth and "book.xlsx (worksheet 'final')" in found.layout


def test_a_worksheet_for_each_side():
    train, test = labelled("a{n}.jpg"), labelled("b{n}.jpg")
    workbook(train=train, test=test)
    found = read(labels="book.xlsx")
    assert found.labels == train | test
    assert found.sides == dict.fromkeys(train, "train") | dict.fromkeys(test, "test")


def test_merged_cells_dates_and_errors_are_read_as_excel_shows_them():
    photos = list(labelled("{n}.jpg", count=6))
    cells = ["cat", None, None, datetime.datetime(2024, 3, 1), "#REF!", "#DIV/0!"]
    book = workbook(page=dict(zip(photos, cells, strict=True)))
    book["page"].merge_cells("B2:B4")
    book.save("p/book.xlsx")
    found = read()
    assert list(found.labels.values()) == ["cat", "cat", "cat", "2024-03-01"]
    assert "#REF!" in found.skipped["4.jpg"] and "#DIV/0!" in found.notes[0]


def test_formulas_without_results_are_refused():
    workbook(page=labelled("{n}.jpg", ("cat", '=LOWER("DOG")')))
    with pytest.raises(UserError, match="formulas"):
        read()


def test_a_misstated_size_loses_no_rows():
    workbook(page=(truth := labelled("{n}.jpg")))
    edit("xl/worksheets/sheet1.xml", lambda xml: xml.replace(b"A1:B13", b"A1:B4"))
    assert read().labels == truth


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("xl/worksheets/sheet1.xml", lambda xml: xml[:-200]),
        ("xl/styles.xml", lambda xml: xml.replace(b"</fills>", b"<fill/></fills>")),
    ],
)
def test_a_damaged_workbook_is_named(member, change):
    workbook(page=labelled("{n}.jpg"))
    edit(member, change)
    with pytest.raises(UserError, match=r"book\.xlsx is damaged"):
        read()


def test_a_number_is_one_class_however_it_is_written():
    sheet("labels.csv", labelled("{n}.jpg", ("-1", "-1.0", "1.00", "NA")))
    assert set(read().labels.values()) == {"-1", "1"}
    assert "says NA" in read().skipped["3.jpg"]
