"""Where data and caches live, and archives seen as folders."""

import gzip
import hashlib
import os
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

import platformdirs

from cnnlab.data.text import codec_name
from cnnlab.errors import UserError

DAMAGE = (EOFError, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def cache_root() -> Path:
    return Path(os.environ.get("CNNLAB_CACHE") or platformdirs.user_cache_path("cnnlab"))


def default_data_dir() -> str:
    return os.environ.get("CNNLAB_DATA") or str(cache_root() / "data")


def cache_folder(kind: str, *identity: object) -> Path:
    folder = cache_root() / kind / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def file_stamp(path: Path | str) -> str:
    """Changes whenever the file does, even if its size and modification time are put back."""
    status = os.stat(path)  # noqa: PTH116 - a Path for each of 100,000 photos costs a second
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def unpacked_stamp(packed: Path, contents: Path) -> str:
    """Changes when the packed file does, or when a file that came out of it is deleted."""
    return f"{file_stamp(packed)}:{sum(len(files) for _, _, files in os.walk(contents))}"


def as_folder(path: Path, encoding: str = "utf-8") -> Path:
    """The folder itself, or an archive's contents, unpacked once into the cache."""
    if path.is_dir():
        return path
    if not path.exists():
        raise UserError(f"{path} does not exist. Set data.path to a folder or an archive.")
    from cnnlab.devices.locks import locked  # It brings asyncio, which one photo need not wait for.

    named = [] if encoding == "utf-8" else [encoding]
    home = cache_folder("unpacked", str(path.resolve()), *named)
    contents, stamp = home / "contents", home / "stamp"
    with locked(home / "lock"):
        if not stamp.exists() or stamp.read_text() != unpacked_stamp(path, contents):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(contents, ignore_errors=True)
            try:
                if zipfile.is_zipfile(path):
                    _unzip(path, contents, encoding)
                else:
                    _untar(path, contents)
            except tarfile.FilterError as error:
                raise UserError(f"{path} has a path that climbs out of it: {error}") from error
            except (*DAMAGE, RuntimeError, UnicodeDecodeError) as error:
                reason = str(error).splitlines()[0].rstrip(":")
                raise UserError(
                    f"{path} is cut off, damaged or not a zip or tar archive ({reason})."
                ) from error
            contents.mkdir(exist_ok=True)
            stamp.write_text(unpacked_stamp(path, contents))
    return contents


def zip_name_encoding(path: Path, encoding: str) -> str:
    """The encoding of the names that a zip does not flag as UTF-8."""
    with zipfile.ZipFile(path) as archive:
        names = [each.orig_filename for each in archive.infolist() if not each.flag_bits & 0x800]
    try:  # macOS and Linux write UTF-8 and leave the flag out.
        "/".join(names).encode("cp437").decode("utf-8")
    except UnicodeDecodeError:
        return "cp437" if codec_name(encoding).startswith("utf") else encoding
    return "utf-8"


def _untar(path: Path, folder: Path) -> None:
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")


def _unzip(path: Path, folder: Path, encoding: str) -> None:
    names_in = zip_name_encoding(path, encoding)
    try:
        archive = zipfile.ZipFile(path, metadata_encoding=names_in)
    except UnicodeDecodeError as error:
        raise UserError(
            f"The names in {path} are not {names_in}. Try another data.encoding=, such as cp850,"
            " cp866, gbk or cp932, or unpack it and give the folder."
        ) from error
    with archive:
        members = archive.infolist()
        needed = sum(member.file_size for member in members)
        if needed > shutil.disk_usage(folder.parent).free:
            raise UserError(
                f"{path} unpacks to {needed / 1e9:.1f} GB, too much for {cache_root()}."
            )
        for member in members:
            member.filename = member.filename.replace("\\", "/")
            if ".." in PureWindowsPath(member.filename).parts:
                raise UserError(f"{path} has a path that climbs out of it: {member.filename}")
        archive.extractall(folder, members)
