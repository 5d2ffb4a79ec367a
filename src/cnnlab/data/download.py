"""Finding a published data set on disk, and fetching it when it is not there."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pooch
import requests

from cnnlab.console import console
from cnnlab.data.folders import as_folder, cache_folder
from cnnlab.devices.locks import locked
from cnnlab.errors import UserError

TIMEOUT = (3, 15)  # Seconds to connect, and of silence during a transfer.


@dataclass(frozen=True)
class Published:
    name: str
    md5: str | None
    urls: Sequence[str]

    def fetch(self, folder: Path, mirrors: Sequence[str] = ()) -> Path:
        """The file in `folder`, downloaded if need be. Given `mirrors` replace the usual hosts."""
        target = folder / self.name
        mirrors = [mirrors] if isinstance(mirrors, str) else mirrors
        urls = [f"{mirror.rstrip('/')}/{self.name}" for mirror in mirrors] or self.urls
        with locked(cache_folder("downloads", str(target.resolve())) / "lock"):
            failures = []
            for url in urls:
                if not target.exists() and (failure := self._download(url, target)):
                    failures.append(f"  {url}: {failure}")
            if target.exists():
                return target
        raise UserError(
            "\n".join([f"{self.name} is not in {folder} and could not be downloaded:", *failures])
            + f"\nFetch it by hand and put it at {target}, or set data.path to a copy."
        )

    def _download(self, url: str, target: Path) -> str | None:
        """Returns what went wrong, if anything did."""
        if not url.lower().startswith(("http://", "https://")):
            return "not a URL: it must start with http:// or https://"
        console.print(f"Downloading {url}")
        pooch.get_logger().setLevel("ERROR")
        # Zenodo turns away clients that go by the name of their HTTP library.
        send = pooch.HTTPDownloader(
            progressbar=console.is_terminal, timeout=TIMEOUT, headers={"User-Agent": "cnnlab"}
        )

        def downloader(url: str, draft: str, _: object) -> None:
            Path(draft).unlink()  # pooch made it private. Made anew, it gets the umask's mode.
            send(url, draft, None)

        try:
            pooch.retrieve(
                url, self.md5 and f"md5:{self.md5}", self.name, target.parent, None, downloader
            )
            if self.md5 is None:
                as_folder(target)  # With no published checksum, the archive's own CRCs stand in.
        except requests.RequestException as error:  # Some of these are ValueErrors too.
            return _describe(error)
        except ValueError, UserError:
            target.unlink(missing_ok=True)
            return "it sent something other than the published file (wrong checksum)"
        return None


def _describe(error: requests.RequestException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, requests.exceptions.InvalidURL):
        return "not a URL"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut off"
    what = "no answer in time" if isinstance(error, requests.Timeout) else "the connection failed"
    return f"{what} ({type(error).__name__})"


def find(folder: Path, patterns: Sequence[str]) -> Path | None:
    """The shallowest file that matches one of the patterns, at most three folders down."""
    for depth in range(4):
        for pattern in patterns:
            for match in sorted(folder.glob("*/" * depth + pattern)):
                if match.is_file():
                    return match
    return None


def locate(
    path: Path, markers: Sequence[str], archives: Sequence[Published], mirrors: Sequence[str] | None
) -> Path:
    """The first of `markers` found in an archive, its unpacked folder or that folder's parent.

    With `mirrors` of None the path is the user's own, and nothing is downloaded into it.
    """
    folder = as_folder(path) if mirrors is None else path
    if not (marker := find(folder, markers)):
        archive = find(folder, [archive.name for archive in archives])
        if not archive and mirrors is not None:
            archive = archives[0].fetch(folder, mirrors)
        marker = find(as_folder(archive), markers) if archive else None
    if not marker:
        raise UserError(f"{path} holds neither {archives[0].name} nor its contents ({markers[0]}).")
    return marker
