import pytest

from cnnlab.data.photos.layout import from_paths
from cnnlab.errors import UserError


def read(template, classes=("cat", "dog"), extra=(), pattern=None):
    """Fill a path template in, and check that each photo gets the class it was filled with."""
    expected = {
        template.format(c=name, n=n + 10 * k): name
        for k, name in enumerate(classes)
        for n in range(4)
    }
    found = from_paths([*expected, *extra], pattern)
    found.unify_spellings()
    found.drop_unlabelled_test_set()
    assert {photo: found.labels[photo] for photo in expected} == expected
    return found


@pytest.mark.parametrize(
    "template",
    [
        *("{c}/{n}.jpg", "archive/data/{c}/IMG_{n}.JPG", "{c}/day {n}/a.jpg", "{c}/images/{n}.jpg"),
        *(
            "{c}{n}.jpg",
            "{c}.{n}.jpg",
            "{c}_{n}.jpg",
            "{c}-{n}.png",
            "{c} ({n}).jpg",
            "{n}_{c}.jpg",
        ),
        *(
            "{c}_{n} - Copy.jpg",
            "{c}_2024_{n}.jpg",
            "{c}_f{n}a9c.jpg",
            "train/{c}{n}.jpg",
            "{c}{n}.jpg.jpg",
        ),
    ],
)
def test_ordinary_layouts_need_no_settings(template):
    assert not read(template).skipped


@pytest.mark.parametrize(
    "classes",
    [
        ("great_dane", "pug"),
        ("rain", "train"),
        ("猫", "狗"),
        ("class1", "class2"),
        ("3", "7"),
        ("grade1", "grade2", "healthy"),
        ("freight_train", "bullet_train", "bus"),
        tuple(f"class{n}" for n in range(13)),
    ],
)
def test_class_names_come_whole_out_of_file_and_folder_names(classes):
    assert not read("{c}_{n}.jpg", classes).sides
    assert not read("{c}/{n}.jpg", classes).sides


@pytest.mark.parametrize(
    ("train", "other", "side"),
    [
        ("train/{c}", "test/dog", "test"),
        ("Training/{c}", "Valid/DOG", "val"),
        ("x/seg_train/seg_train/{c}", "x/seg_test/seg_test/dog", "test"),
        ("training_set/{c}", "test_set/dog", "test"),
        ("{c}/train", "dog/validation", "val"),
        ("train/images/{c}", "test/images/dog", "test"),
    ],
)
def test_split_folders_are_kept_and_classes_are_matched_by_name(train, other, side):
    found = read(train + "/{n}.jpg", extra=[f"{other}/z.jpg"])
    assert (found.labels[f"{other}/z.jpg"], found.sides.pop(f"{other}/z.jpg")) == ("dog", side)
    assert set(found.sides.values()) == {"train"}


@pytest.mark.parametrize(
    ("template", "stray"),
    [
        ("train/{c}.{n}.jpg", "test1/1.jpg"),
        ("train/train/{c}.{n}.jpg", "test1/test1/1.jpg"),
        ("train/{c}/{n}.jpg", "test/1.jpg"),
        ("train/{c}/{n}.jpg", "test/unknown/1.jpg"),
        ("train/{c}/{n}.jpg", "unsorted/1.jpg"),
        ("data/{c}/{n}.jpg", "cover.jpg"),
        ("{c}{n}.jpg", "IMG_0001.jpg"),
    ],
)
def test_photos_without_a_class_are_named_and_are_no_class(template, stray):
    assert list(read(template, extra=[stray]).skipped) == [stray]


@pytest.mark.parametrize(
    "names", [("IMG_{}.jpg", "DSC_{}.jpg"), ("{}.jpg",), ("20240101_{}.jpg", "20240102_{}.jpg")]
)
def test_camera_names_are_not_classes(names):
    with pytest.raises(UserError, match=r"data\.labels.*data\.pattern"):
        from_paths([name.format(n) for name in names for n in range(9)], None)


def test_two_possible_levels_are_settled_by_a_pattern():
    extra = ["small/cat/1.jpg", "small/dog/1.jpg"]
    with pytest.raises(UserError, match=r"data\.pattern"):
        read("large/{c}/{n}.jpg", extra=extra)
    assert not read("large/{c}/{n}.jpg", extra=extra, pattern="([^/]+)/[^/]+$").skipped


@pytest.mark.parametrize("extra", [["cat/1.jpg", "dog/1.jpg"], ["figures/plot.png"]])
def test_a_nested_copy_or_a_sibling_folder_is_not_taken_for_a_class(extra):
    with pytest.raises(UserError, match=r"data\.pattern"):
        from_paths([f"pets/{c}/{n}.jpg" for c in ("cat", "dog") for n in range(20)] + extra, None)


@pytest.mark.parametrize("name", ["{c}_{n}.jpg", "{c}/{n}.jpg"])
@pytest.mark.parametrize(
    "dates",
    [
        ("2024/01", "2024/02"),
        ("2023/12", "2024/01"),
        ("2024/01/15", "2024/01/16", "2024/02/01"),
        ("trap/2024/Jan", "trap/2024/February"),
    ],
)
def test_dates_in_several_folders_are_no_classes(dates, name):
    truth = {
        f"{d}/{name.format(c=c, n=n)}": c for d in dates for c in ("cat", "dog") for n in (1, 2)
    }
    assert from_paths(list(truth), None).labels == truth


def test_numbered_classes_in_a_folder_named_for_a_year_stay_classes():
    read("2024/{c}/{n}.jpg", ("00", "01", "02"))
    read("{c}/{n}.jpg", ("1990", "2000"))


def test_years_or_months_over_the_same_names_get_a_question():
    for folders in (("2023", "2024"), ("May", "June")):
        paths = [f"{f}/{c}_{n}.jpg" for f in folders for c in ("cat", "dog") for n in range(3)]
        with pytest.raises(UserError, match="or the names cat, dog"):
            from_paths(paths, None)
