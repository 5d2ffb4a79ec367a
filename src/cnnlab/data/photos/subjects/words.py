"""The words by which headers and paths name subjects, and those that name something else."""

import re

from cnnlab.data.photos.manifest import column_key

# Two of these are subjects, and nothing coarser is sought.
INDIVIDUALS = (
    *("patient", "mrn", "subject", "subj", "person", "participant", "volunteer", "individual"),
    *("identity", "donor", "signer", "speaker", "writer", "actor", "driver"),
)
# These are subjects only if there are many.
OWNERS = ("user", "animal", "plant", "tree", "plot", "group", "site", "location", "station")
# These may be few. The last of them are often counted from 1 for each person.
RECORDINGS = ("case", "study", "lesion", "specimen", "slide", "video", "vid", "recording")
TAKES = ("clip", "session", "ses", "sequence", "seq")
MOMENTS = ("exam", "series", "scene", "event", "take")

_WORDS = (*INDIVIDUALS, *OWNERS, *RECORDINGS, *TAKES, *MOMENTS)
_HEADER = re.compile(
    rf"(?:(?P<before>\w+)_)?(?P<word>{'|'.join(_WORDS)})(?P<id>_?(instance)?_?"
    r"(u?u?id|no|nr|num|number|name|code|key|file|file_?name|path|url|folder))?"
)
# `has_person` and `age_group` are no person and no group.
_DESCRIBES = re.compile(r"has|is|n|num|number_of|contains|with|age|letter|anatom\w*|body")
MONTH = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?",
    re.IGNORECASE,
)
ATTRIBUTE = re.compile(
    r"(sex|gender|age|cam(era)?|device|scanner|phone|sensor|month|year|week|hour|annotator|labell?er"
    r"|rater|class|label|category|species|target|type|grade|level|size|zoom|fold|part|batch|shard"
    r"|frame|view|angle|pose|slice|shot|index|idx|page|row|col|tile|patch|crop|aug|x|y|z|rot\w*"
    rf"|iso|lens|exposure|{MONTH.pattern})\d*"
)
NOBODY = re.compile(r"unknown|unidentified|unspecified|anonym(ous|i[sz]ed)|missing|others?|misc")
_FOLDER = re.compile(
    rf"({'|'.join((*INDIVIDUALS, *RECORDINGS, *TAKES))}|pat|pt|pid|sub|id|p|s|v)[\W_]*\d+"
    r"|(patient|subject|participant|volunteer|donor)[ _-][a-z]",
    re.IGNORECASE,
)


def header_word(header: str) -> tuple[str, bool]:
    """The word in `PatientID` or `source video`, or "", and whether the header calls it an id."""
    match = _HEADER.fullmatch(column_key(header))
    if not match or _DESCRIBES.fullmatch(match["before"] or ""):
        return "", False
    return match["word"], bool(match["id"])


def is_subject_folder(name: str) -> bool:
    return bool(_FOLDER.fullmatch(name))
