from pathlib import Path

import openpyxl
import pytest

from cnnlab.data.photos.discovery import from_typed_sheet
from cnnlab.data.photos.folder import Folder
from cnnlab.errors import UserError

PHOTOS = ["images/a.jpg", "images/b.jpg", "images/c.jpg"]
EXPECTED = dict(zip(PHOTOS, ["cat", "dog", "cat"], strict=True))


def from_sheet(sheet, photos, column, encoding="utf-8"):
    return from_typed_sheet(Folder(Path("p"), photos, encoding=encoding), sheet, column)


def read(content, photos=PHOTOS, column=None, encoding="utf-8", name="labels.csv"):
    Path(name).write_bytes(content.encode(encoding))
    return from_sheet(Path(name), photos, column, encoding)


@pytest.mark.parametrize(
    "content",
    [
        "image,label\na.jpg,cat\nb.jpg,dog\nc.jpg,cat\n",
        "\ufeffFile Name;Class\r\nA.JPG;cat\r\n\r\n;\r\nb.jpg; dog \r\nc.jpg;cat",
        "My pets, 2024\t\n\nid\tkind\na\tcat\nb\tdog\nc\tcat\n",
        "My pets,,\n,,\nlabel,note,path\ncat,x,images/a.jpg\n"
        "dog,x,./images/b.jpg\ncat,y,C:\\pets\\images\\c.jpg\n",
        ",file,pet\n0,a.jpg,cat\n1,b.jpg,dog\n2,c.jpg,cat\n",
        "a.jpg,cat\nb.jpg,dog\nc.jpg,cat\n",
        "image,label\na.jpg,cat\x00\nb.jpg,dog\u200b\nc.jpg,cat\n",
        "id,cat,dog\na,True,False\nb,False,True\nc,True,False\n",
        "a.jpg cat\nb.jpg dog\nc.jpg cat\n",
        "sep=;\nimage;label\na.jpg;cat\nb.jpg;dog\nc.jpg;cat\n",
        "image_id,cat,dog\na,1,0\nb,0,1.0\nc,1,0\n",
    ],
)
def test_sheets_as_people_save_them_give_the_same_labels(content):
    found = read(content)
    assert found.labels == EXPECTED and not found.skipped


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", ["晴天", "多云"]),
        ("gbk", ["猫", "狗"]),
        ("utf-16", ["猫", "é"]),
        ("cp1252", ["café", "thé"]),
        ("cp1252", ["Größe", "Äpfel"]),
    ],
)
def test_text_encodings(encoding, names):
    found = read("image,label\na.jpg,{0}\nb.jpg,{1}\nc.jpg,{0}\n".format(*names), encoding=encoding)
    assert list(found.labels.values()) == [*names, names[0]]
    with pytest.raises(UserError, match=rf"labels\.csv is not utf-8.*data\.encoding=.*{encoding}"):
        from_sheet(Path("labels.csv"), PHOTOS, None)


def test_a_workbook_with_numbers_for_names():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    page = book.create_sheet()
    for row in (["Survey"], [], ["id", "label"], [7, 1.0], [12, "no"], [1, "010"]):
        page.append(row)
    book.save("labels.xlsx")
    found = from_sheet(Path("labels.xlsx"), ["001.jpg", "007.jpg", "012.jpg"], None)
    assert found.labels == {"007.jpg": "1", "012.jpg": "no", "001.jpg": "010"}


def test_a_row_number_is_not_taken_for_a_photos_name():
    found = read(",id,label\n0,2,cat\n1,0,dog\n2,1,cat\n", ["0.jpg", "1.jpg", "2.jpg"])
    assert found.labels == {"2.jpg": "cat", "0.jpg": "dog", "1.jpg": "cat"}


def test_what_does_not_match_up_is_named():
    found = read("image,label\ngone.jpg,cat\na.jpg,cat\nb.jpg,\nc.jpg,cat\nc.jpg,dog\n")
    assert found.labels == {"images/a.jpg": "cat"}
    assert (
        "no such photo" in found.skipped["gone.jpg"] and "no label" in found.skipped["images/b.jpg"]
    )
    assert "both cat and dog" in found.skipped["images/c.jpg"]


def test_two_possible_label_columns_are_settled_by_a_key():
    content = "image,pet,owner\na.jpg,cat,x\nb.jpg,dog,x\nc.jpg,cat,y\n"
    with pytest.raises(UserError, match=r"data\.label_column.*pet, owner"):
        read(content)
    assert read(content, column="Pet").labels == EXPECTED


def test_an_empty_label_column_is_not_replaced_by_another():
    assert not read("image,label,owner\na.jpg,,x\nb.jpg,,x\nc.jpg,,y\n").labels


def test_a_split_column_is_kept():
    found = read("image,label,set\na.jpg,cat,Train\nb.jpg,dog,valid\nc.jpg,cat,test\n")
    assert list(found.sides.values()) == ["train", "val", "test"]


def test_kaggles_test_photos_do_not_take_the_training_labels():
    photos = [f"{side}/{n}.jpg" for side in ("test", "train") for n in (1, 2)]
    assert read("id,label\n1,cat\n2,dog\n", photos, name="train.csv").labels == {
        "train/1.jpg": "cat",
        "train/2.jpg": "dog",
    }


def test_a_row_for_a_deleted_photo_does_not_label_its_namesake():
    found = read("image,label\ncat/1.jpg,cat\ncat/2.jpg,cat\n", ["cat/2.jpg", "dog/1.jpg"])
    assert found.labels == {"cat/2.jpg": "cat"}


def test_a_split_is_never_dropped_silently():
    with pytest.raises(UserError, match="holdout"):
        read("image,label,split\na.jpg,cat,train\nb.jpg,dog,holdout\n")
    found = read("name,label,is_valid\na.jpg,cat,False\nb.jpg,dog,True\n")
    assert list(found.sides.values()) == ["train", "val"]
