"""Bytes to text, in the encodings that Excel and zip tools write."""

import charset_normalizer

# With more candidates, the few names in a sheet are too little to tell them apart.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]


def decode_text(content: bytes) -> str:
    return str(charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best())
