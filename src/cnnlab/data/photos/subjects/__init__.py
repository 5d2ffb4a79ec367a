"""Who or what each photo shows: a patient, lesion, site, video or session."""
