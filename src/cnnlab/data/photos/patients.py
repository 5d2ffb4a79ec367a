"""The patients that DICOM files name, offered as a column among which subjects are sought."""

from dataclasses import replace

from cnnlab.data.dicom import patient_of
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.subjects import Subjects, find_subjects

_FIELD = "PatientID"
_NOT_DICOM = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".avif")


def find_subjects_or_patients(manifest: Manifest, group: str | None) -> Subjects:
    """A sheet's own column of that name outranks the files."""
    if _FIELD in manifest.columns:
        return find_subjects(manifest, group)
    patients = {
        photo: patient
        for photo in manifest.labels
        if not photo.lower().endswith(_NOT_DICOM)
        and (patient := patient_of(manifest.root / manifest.file_of(photo)))
    }
    if not patients:
        return find_subjects(manifest, group)
    found = find_subjects(replace(manifest, columns=manifest.columns | {_FIELD: patients}), group)
    is_from_files = f"'{_FIELD}'" in found.source
    return replace(found, source=f"the DICOM field {_FIELD}") if is_from_files else found
