"""A manifest's subjects, among which are the patients that DICOM files name."""

from collections.abc import Sequence
from dataclasses import replace

from cnnlab.data.dicom import patient_of
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.provenance import Provenance
from cnnlab.data.photos.subjects.choice import find_subjects

_FIELD = "PatientID"
_NOT_DICOM = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".avif")


def with_subjects(manifest: Manifest, group: str | None, seen: Sequence[Provenance]) -> Manifest:
    """The DICOM field is offered as a column, unless a sheet has its own of that name."""
    patients = {} if _FIELD in manifest.columns else _patients(manifest)
    columns = manifest.columns | ({_FIELD: patients} if patients else {})
    found = find_subjects(replace(manifest, columns=columns), group, seen)
    source = found.source
    if patients:
        source = source.replace(f"the column '{_FIELD}'", f"the DICOM field {_FIELD}")
    return replace(
        manifest,
        subjects=found.names,
        subject_source=source,
        subject_readings=[list(reading) for reading in found.readings],
        of_learnt_subjects=found.learnt,
    )


def _patients(manifest: Manifest) -> dict[str, str]:
    return {
        photo: patient
        for photo in manifest.labels
        if not photo.lower().endswith(_NOT_DICOM)
        and (patient := patient_of(manifest.root / manifest.file_of(photo)))
    }
