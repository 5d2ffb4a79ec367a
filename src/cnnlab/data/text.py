"""Files as text, in the encoding that `data.encoding` names."""

import codecs
from pathlib import Path

from cnnlab.errors import UserError


class WrongEncoding(UserError):
    """A file's bytes are not text in `data.encoding`."""


def codec_name(encoding: str) -> str:
    try:
        "a".encode(str(encoding))  # Codecs such as `hex` exist, but are not for text.
    except (LookupError, UnicodeError) as error:
        raise UserError(
            f"data.encoding={encoding} is no encoding. Try utf-8, utf-16, cp1252 or gbk."
        ) from error
    return codecs.lookup(str(encoding)).name


def read_text(file: Path, encoding: str) -> str:
    content = file.read_bytes()
    if content.startswith(codecs.BOM_UTF8) and not codec_name(encoding).startswith("utf-8"):
        raise WrongEncoding(
            f"{file.name} is marked as UTF-8, but data.encoding={encoding}. Save every sheet as"
            " CSV UTF-8, and leave data.encoding out."
        )
    try:
        return content.decode(str(encoding)).removeprefix("\ufeff")
    except UnicodeError as error:
        raise WrongEncoding(
            f"{file.name} is not {encoding} text. Save it as CSV UTF-8, or name its encoding:"
            " data.encoding=cp1252 (Excel in Western Europe and the Americas), utf-16 (Unicode"
            " text), gbk (Chinese), cp932 (Japanese), cp1251 (Cyrillic) or mac_roman."
        ) from error
