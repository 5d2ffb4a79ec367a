"""Layouts with and without subjects, many as public sets spell them. No pictures are needed."""

import hashlib
import uuid

import pytest

from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.subjects.choice import find_subjects

NAMES = """anna boris carla dmitri elena farid greta hugo ines jonas kira luis mona nils olga pavel
    quinn rosa sven tara""".split()  # noqa: SIM905
TISSUES = "blood urine saliva stool skin hair sputum serum plasma marrow".split()  # noqa: SIM905
SEQUENCES = "T1 T2 T1ce FLAIR DWI ADC SWI PD STIR".split()  # noqa: SIM905


def photos(people, views):
    """Each photo's subject `s` and view `v`, and other numbers and words to spell names with."""
    for s in range(people):
        for v in range(views):
            n = views * s + v
            hashed = hashlib.sha256(b"%d" % n).hexdigest()
            yield {
                "s": s + 1,
                "v": v + 1,
                "n": n,
                "c": ["healthy", "ill"][s % 2],
                "mood": ["happy", "sad", "angry", "calm", "tired", "bored"][v % 6],
                "view": ["AN", "DI", "HA", "NE", "SA", "SU"][v % 6],
                "i": s // 2 * views + v,  # A counter in each class.
                "half": v // 3 + 1,  # Three views to a session.
                "take": n // 3,  # The same, counted over everyone.
                "name": NAMES[s % 20],
                "Name": NAMES[s % 20].title(),
                "letter": "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[s % 26],
                "age": 20 + s,
                "bit": n // 7 % 2,
                "month": n // 2 % 12 + 1,
                "hex": hashed,
                "uuid": uuid.UUID(hashed[:32]),
                "tissue": TISSUES[n % 10],
                "fluid": TISSUES[n % 2],
                "mri": SEQUENCES[n % 9],
            }


def lay_out(path, columns="", people=20, views=6):
    """A manifest, and the photos of each subject. `columns` is as `a={s},b={v}`."""
    manifest, truth = Manifest(""), {}
    for fields in photos(people, views):
        photo = path.format(**fields)
        manifest.labels[photo] = fields["mood" if "{mood}" in path else "c"]
        truth[photo] = fields["s"]
        for header, _, cell in (each.partition("=") for each in filter(None, columns.split(","))):
            manifest.columns.setdefault(header, {})[photo] = cell.format(**fields)
    assert len(truth) == people * views
    return manifest, partition(truth)


def partition(names):
    members = {}
    for photo, name in names.items():
        members.setdefault(name, set()).add(photo)
    return set(map(frozenset, members.values()))


def found(manifest):
    return partition(find_subjects(manifest, "auto").names)


BESIDE_COUNTERS = [
    "{c}/P{s:02}_session{half}_{v}.jpg",
    "{c}/{name}/session{half}/{n}.jpg",
    "{c}/{name}_session{half}_{v}.jpg",
    "{c}/{name}_clip{half}_frame{v}.jpg",
    "{c}/patient{s}/study{half}/view{v}_frontal.jpg",  # CheXpert
    "{c}/sub-{s:02}_ses-{half}_slice{v}.png",  # BIDS
    "{c}/case{s}_day{half}_slice_{v:04}.png",
    "{c}/{name}_frame{v}.jpg",
    "{c}/VID_20240101_12{s:02}00_frame{v}.jpg",
]
IN_PATHS = [
    "{c}/{name}/scene{v:04}1.png",  # VLC
    "{c}/{name}/take{v}.jpg",
    "{c}/{name}/clip{take}/{v}.jpg",
    "{c}/session{half}/{name}_{v}.jpg",
    "{c}/{name}_video{take}_{v}.jpg",
    "{c}/2024/03/{s:02}/{n}.jpg",
    "{c}/patient_{letter}{s}/{v}.jpg",
    "{c}/patients/patient_{letter}_{v}.jpg",
    "{c}/plant_{s}_{v}.jpg",
    "{c}/plant_{s}/{v}.jpg",
    "{c}/2024-01-01_12-{s:02}-00_{v}.jpg",
    "{c}/20{s:02}_{v}.jpg",
    "{c}/19{age}-{v}.jpg",
    "{c}/{name}{v}.jpg",
    "{c}/slice{v}_5{s:02}.png",
    "{c}/frame_{v}_{name}.png",
    "{c}/{s}x{v}.jpg",
    "{c}/{hex:.12}_{name}.jpg",
    "{mood}/{name}.jpg",
    "{mood}/{name}_{mood}.jpg",
    "{mood}/{mood}_{name}.jpg",
    "{mood}/P{s:02}.jpg",
    "{mood}/subject{s:02}.{mood}.png",  # Yale
    "{c}/{s:03}A{v:02}.JPG",  # FG-NET
    "{c}/{n}_{Name}Callas_{v}5_f.jpg",  # AgeDB
    "{c}/{Name}_Smith_{v:04}.jpg",  # LFW
    "{mood}/K{letter}.AN{v}.{n}.tiff",  # JAFFE
    "{c}/AF{s:02}{view}FL.JPG",  # KDEF
    "{mood}/S{s:03}_{v:03}_{n:08}.png",  # CK+
    "{c}/s{s}/{v}.pgm",  # ORL
    "{c}/yaleB{s:02}_P00A+{v:03}E+00.pgm",  # Extended Yale B
    "{c}/{s:04}_c{v}s1_{n:06}_01.jpg",  # Market-1501
    "{c}/n{s:06}/{v:04}_01.jpg",  # VGGFace2
    "{c}/CNV-10{s}42-{v}.jpeg",  # Kermany's OCT
    "{c}/C{s}P1thinF_IMG_20150619_11{n:04}a_cell_{v}.png",  # NIH malaria
    "{c}/102{s:02}_idx5_x{v}51_y1101_class0.png",  # IDC
    "{c}/SOB_B_A-14-225{s:02}AB-40-{v:03}.png",  # BreakHis
    "{c}/OAS1_{s:04}_MR1_mpr-1_{v}.jpg",  # OASIS
    "{c}/{s:08}_{v:03}.png",  # ChestX-ray14
    "{c}/XR_WRIST/patient{s:05}/study{half}_positive/image{v}.png",  # MURA
    "{c}/TCGA_CS_49{s:02}_19960909_{v}.tif",  # LGG MRI
    "{c}/BraTS20_Training_{s:03}_slice_{v}.png",
    "{c}/v_Archery_g{s:02}_c{half:02}_{v}.jpg",  # UCF101
    "{s:02}/{mood}/frame_{s:02}_{v:02}_0001.png",  # LeapGestRecog
]
IN_COLUMNS = [
    *(
        f"{header}={{s}}"
        for header in ("MRN", "identity", "station", "subject", "case", "StudyUID")
    ),
    *("speaker={name}", "video_file={name}.mp4", "video_path=a/{name}.mp4", "source video={name}"),
    "clip_id={half},user_id={s}",
    "clip_id={take},user_id={s}",
    "seq_id={take},location={s}",  # iWildCam
    "session={half},cow_id={s}",
    "lesion_id=HAM_{s:07},localization={tissue},age={age}",  # HAM10000
    "lesion_id={take},patient_id=IP_{s:07},anatom_site={tissue}",  # ISIC 2020
    "Follow-up #={v},Patient ID={s},Patient Age={age}",  # ChestX-ray14
    "study_id={take},subject_id={s}",  # MIMIC-CXR
    "site_id={bit},machine_id={month},patient_id={s}",  # RSNA mammography
    "subject=p{s:03}",  # State Farm
    "video_id={take},farm_id={s}",
    "sequence=T{half},specimen={fluid},slide={s}",
]
NO_SUBJECTS_IN_PATHS = [
    *("{c}/plant_{i}.jpg", "{c}/{c}_tree{i}.jpg", "{c}/scene{i:05}.png", "{c}/case ({i}).png"),
    *("{c}/frame{i}.jpg", "{c}/{c}_frame_{i}.jpg", "{c}/{c}{i}.jpg", "{c}/image{i}.jpg"),
    *("{c}/{hex:.6}.jpg", "{c}/{hex:.8}.jpg", "{c}/{hex:.32}.jpg", "{c}/{uuid}.jpg"),
    "{c}/{uuid}___RS_HL {n}.JPG",  # PlantVillage
    "{c}/{age}_{bit}_{half}_20170116174525{n:03}.jpg.chip.jpg",  # UTKFace
    "{c}/ISIC_{n:07}.jpg",
    "{c}/ILSVRC2012_val_{n:08}.JPEG",
    "{c}/COCO_train2014_{n:012}.jpg",
    "{c}/{n}_{hex:.10}_n.jpg",  # Flickr
    "{c}/Tr-gl_{i:04}.jpg",
    "{c}/{c}.{i}.jpg",
    "{c}/IMG_20240101_12{s:02}{v:02}.jpg",
    "{c}/PXL_202401{s:02}_1200{n:05}.jpg",
    "{c}/IMG-202401{s:02}-WA{n:04}.jpg",
    "{c}/WhatsApp Image 2024-01-{s:02} at 10.{v:02}.11.jpeg",
    "{c}/{s:02}-03-2024_{n}.jpg",
    "{c}/2024-{month:02}_{n}.jpg",
    "{c}/2024/{month:02}/{n}.jpg",
    "{c}/20{s:02}/{n}.jpg",
    "{c}/ISO{month}00_{n}.jpg",
    "{c}/{fluid}_{n}.jpg",
    "{c}/{n}_{fluid}.jpg",
    "{c}/cam{month}_frame{n}.jpg",
    "{c}/unknown/{n}.jpg",
]
NO_SUBJECTS_IN_COLUMNS = [
    *("sequence=T{half}", "sequence={mri}", "specimen={fluid}", "specimen={tissue}"),
    *("letter_case={fluid}", "has_person={bit}", "person={bit}", "num_person={v}"),
    *("session={fluid}", "age_group={age}-{age}9", "blood_group={tissue}", "iso=ISO{month}00"),
    *("lesion={tissue}", "body_location={tissue}", "patient_id=unknown", "user_id={bit}"),
]


@pytest.mark.parametrize("path", BESIDE_COUNTERS + IN_PATHS)
def test_subjects_in_paths(path):
    manifest, truth = lay_out(path)
    assert found(manifest) == truth


@pytest.mark.parametrize("path", BESIDE_COUNTERS)
@pytest.mark.parametrize(("people", "views"), [(6, 6), (12, 30)])
def test_a_counter_does_not_outrank_its_subject_whichever_has_more_values(path, people, views):
    manifest, truth = lay_out(path, people=people, views=views)
    assert found(manifest) == truth


@pytest.mark.parametrize("columns", IN_COLUMNS)
def test_subjects_in_columns(columns):
    manifest, truth = lay_out("{n}.jpg", columns)
    assert found(manifest) == truth


@pytest.mark.parametrize("path", NO_SUBJECTS_IN_PATHS)
def test_no_subjects_in_paths(path):
    assert not found(lay_out(path)[0])


@pytest.mark.parametrize("length", [6, 8, 12, 32])
def test_thousands_of_hashes_are_not_cut_into_subjects(length):
    assert not found(lay_out(f"{{c}}/{{hex:.{length}}}.jpg", people=200, views=10)[0])


@pytest.mark.parametrize("columns", NO_SUBJECTS_IN_COLUMNS)
def test_no_subjects_in_columns(columns):
    assert not found(lay_out("{n}.jpg", columns)[0])


@pytest.mark.parametrize(
    ("path", "columns"),
    [
        ("{c}/patient{s}/{v}.jpg", ""),
        ("{c}/patient{s}_session{half}_{v}.jpg", ""),
        ("{c}/patient_{letter}/{v}.jpg", ""),
        ("{c}/Subject{letter}_{v}.jpg", ""),
        ("{n}.jpg", "patient=patient_{letter}"),
    ],
)
@pytest.mark.parametrize("people", [2, 4])
def test_one_or_two_patients_to_a_class_are_subjects(path, columns, people):
    manifest, truth = lay_out(path, columns, people)
    assert found(manifest) == truth


def test_each_class_may_name_its_subjects_in_its_own_way():
    """As Kermany's chest X-rays do, where most healthy children have one picture."""
    truth = {f"ill/person{n // 4}_bacteria_{n}.jpeg": f"p{n // 4}" for n in range(600)}
    for prefix in ("IM", "NORMAL2-IM"):
        for s in range(100):
            for v in range(1 if s % 5 else 2):
                truth[f"normal/{prefix}-{s:04}-{v:04}.jpeg"] = f"{prefix}{s}"
    manifest = Manifest("", {photo: photo.partition("/")[0] for photo in truth})
    assert found(manifest) == partition(truth)


@pytest.mark.parametrize("gap", ["", "unknown", "N/A", "-"])
def test_gaps_in_a_column_are_filled_from_the_next_reading(gap):
    manifest, truth = lay_out("{c}/{name}/{n}.jpg", "patient_id={s}")
    for photo in list(manifest.labels)[27:]:  # The fifth patient is named in half of their rows.
        manifest.columns["patient_id"][photo] = gap
    subjects = find_subjects(manifest, "auto")
    assert partition(subjects.names) == truth
    assert subjects.source == "the column 'patient_id', or else the subfolders"


def test_words_that_photos_from_the_web_share_are_no_subjects():
    words = ["Screen-Shot-at"] * 120 + NAMES * 2
    labels = {f"{word}-{n}.jpg": "ab"[n // 80] for n, word in enumerate(words)}
    assert not found(Manifest("", labels))
