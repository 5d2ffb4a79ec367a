import pytest

from cnnlab.data.photos.layout import from_paths
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.subjects.choice import find_subjects
from cnnlab.errors import UserError

NAMES = "ann bo cy di ed flo gus hal ivy jo kai lu max nan oz pia quin ro sam tia".split()  # noqa: SIM905
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905


def people(template):
    """Twenty people with five views each: the manifest, and who is in each photo."""
    truth, labels = {}, {}
    for s in range(20):
        for v in range(5):
            label, n = ["healthy", "ill"][s % 2], 5 * s + v
            fields = {"c": label, "s": s + 1, "k": s // 2 + 1, "v": v + 1, "n": n, "i": n // 10}
            photo = template.format(name=NAMES[s], month=MONTHS[n % 12], **fields)
            truth[photo], labels[photo] = s, label
    return Manifest("", labels), truth


def partition(names):
    return {frozenset(p for p in names if names[p] == name) for name in set(names.values())}


@pytest.mark.parametrize(
    "template",
    [
        *("{c}/patient{s:03}/{v}.jpg", "{c}/{name}/IMG_{n}.jpg", "{c}/{s:04}/view{v}.png"),
        *(
            "train/{c}/Video {s}/frame{v}.jpg",
            "subject_{s}/{c}/{v}.jpg",
            "{c}/2024-03-{s:02}/{n}.jpg",
        ),
        *("{c}/P{s:03}_{v}.jpg", "{c}/{name}_{v}.jpg", "{c}/{s}_{v}.jpg", "{c}/{n}_{name}.jpg"),
        *("{c}/frame{v}_vid{s}.jpg", "{c}_{k:02}_{v}.jpg", "{c}/IM-{s:04}-{v:04}.jpeg"),
        *("{c}/person{s}_bacteria_{n}.jpg", "{c}/{v}_subject-{s}.jpg", "{c}/L{s}view{v}.jpg"),
        "{c}/P{s}_{v}_png.rf.{n:032x}.jpg",
        "{c}/{name}_20240101_{n}.jpg",
    ],
)
def test_subjects_are_found_in_folders_and_names(template):
    manifest, truth = people(template)
    assert partition(find_subjects(manifest, "auto").names) == partition(truth)
    assert not find_subjects(manifest, "none").names


@pytest.mark.parametrize(
    "template",
    [
        *("{c}/{n}.jpg", "{c}/IMG_{n:04}.jpg", "{c}_{k}{v}.jpg", "{c}/{c} ({n}).jpg"),
        *("{c}/cam{v}/{n}.jpg", "{c}/cam{i}_{n}.jpg", "{c}/{month}/{n}.jpg", "{c}/{month}_{n}.jpg"),
        *("{c}/2023-{i:02}/{n}.jpg", "{c}/IMG_202401{s:02}_{n}.jpg", "{c}/images/{n}.jpg"),
        *("{c}/batch_{s}/{n}.jpg", "{c}/{n}_png_jpg.rf.{n:032x}.jpg", "{c}/P10{n:05}.jpg"),
        *(
            "{c}/Screen Shot 2021-11-{s:02} at {n}.png",
            "{c}/img_{n}_v{v}.jpg",
            "{c}/person_{n}.jpg",
        ),
    ],
)
def test_attributes_and_counters_are_no_subjects(template):
    assert not find_subjects(people(template)[0], "auto").names


def test_videos_that_each_class_counts_from_one_are_told_apart():
    paths = [f"{c}/video{k}/{n}.jpg" for c in "ab" for k in range(4) for n in range(3)]
    assert len(set(find_subjects(from_paths(paths, None), "auto").names.values())) == 8


def test_people_who_are_the_classes_are_no_subjects():
    paths = [f"person{k}/person{k}_{n}.jpg" for k in range(12) for n in range(4)]
    assert not find_subjects(from_paths(paths, None), "auto").names


@pytest.mark.parametrize("template", ["{c}/patient{s}/{v}.jpg", "subject_{s}/{c}/{v}.jpg"])
def test_subjects_in_both_classes_are_not_taken_for_the_classes(template):
    paths = {template.format(c=c, s=s, v=v): c for c in "ab" for s in range(9) for v in range(2)}
    assert from_paths(list(paths), None).labels == paths


def with_columns(**columns):
    manifest, truth = people("{n}.jpg")
    for header, cell in columns.items():
        manifest.columns[header] = {p: str(cell(s, n)) for n, (p, s) in enumerate(truth.items())}
    return manifest, truth


DECOYS = {
    "sex": lambda s, n: "fm"[s % 2],
    "age": lambda s, n: 20 + s // 2,
    "patient_age": lambda s, n: 20 + s // 2,
    "camera_id": lambda s, n: n % 9,
    "month": lambda s, n: 1 + n % 12,
    "view_id": lambda s, n: n % 10,
    "id": lambda s, n: n,
    "site": lambda s, n: NAMES[n % 9],
    "group": lambda s, n: ["control", "treated"][n % 2],
    "width": lambda s, n: 600 + n % 11,
    "valid": lambda s, n: n % 9,
}


@pytest.mark.parametrize(
    "header", ["patient_id", "Patient ID", "PatientID", "lesion", "session_no", "cow_id", "Tier"]
)
def test_an_id_column_is_found_among_attributes(header):
    manifest, truth = with_columns(**DECOYS, **{header: lambda s, n: f"K{s:02}"})
    assert partition(find_subjects(manifest, "auto").names) == partition(truth)
    assert not find_subjects(with_columns(**DECOYS)[0], "auto").names


def test_a_patient_outranks_their_lesions_unless_the_column_is_named():
    manifest, _ = with_columns(lesion_id=lambda s, n: f"{s}-{n % 2}", patient=lambda s, n: s)
    assert len(partition(find_subjects(manifest, "auto").names)) == 20
    assert len(partition(find_subjects(manifest, "Lesion ID").names)) == 40


def test_a_pattern_names_the_subject():
    manifest, truth = people("{c}/cam{s}_{v}.jpg")
    for pattern in (r"^(cam\d+)_", r"/cam\d+"):
        assert partition(find_subjects(manifest, pattern).names) == partition(truth)


@pytest.mark.parametrize("group", ["patinet", "(", "jpg"])
def test_a_group_that_finds_nothing_lists_the_columns(group):
    with pytest.raises(UserError, match="one of the columns patient"):
        find_subjects(with_columns(patient=lambda s, n: s)[0], group)


def test_wrong_labels_do_not_make_the_classes_names_pass_for_subjects():
    labels = {f"{name}_{n}.jpg": str(c) for c, name in enumerate(NAMES) for n in range(40)}
    wrong = {photo: str(n % 19) for n, photo in enumerate(list(labels)[::5])}
    assert not find_subjects(Manifest("", labels | wrong), "auto").names
