"""Follows the addresses in a stranger's ledger: over https alone, unless the user names another scheme."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPMessage
from pathlib import Path
from typing import IO, cast
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from ...ledger.errors import InputError, Unavailable
from ..store.backends import Backend, blocks, open_store

_SECONDS = 60
# A download may not take the last of the disk.
_SPARE_BYTES = 256 << 20


def scheme_of(address: str) -> str:
    """As in git, `host:path` means ssh, and whatever else has no scheme is a path."""
    if found := re.match(r"([A-Za-z][\w+.-]*)(://|::)", address):
        return found[1].lower()
    return "ssh" if re.match(r"[^/]+:", address) else "file"


class Web:
    def __init__(self, also: Iterable[str]) -> None:
        self.schemes = ["https", *(scheme.lower() for scheme in also)]
        if wrong := [scheme for scheme in self.schemes if not re.fullmatch(r"[a-z][a-z0-9+]*", scheme)]:
            raise InputError(f"--follow takes a scheme such as ssh, s3 or file, and not {wrong[0]!r}")

    def refusal(self, address: str) -> str:
        """Say why an address is not followed, or give "" if it is."""
        scheme = scheme_of(address)
        return "" if scheme in self.schemes else f"{address} is not https; to use it, add --follow {scheme}"

    def open(self, url: str, method: str = "GET") -> IO[bytes]:
        if refusal := self.refusal(url):
            raise Unavailable(refusal)
        # Some hosts of data refuse Python's own name.
        request = Request(url, method=method, headers={"User-Agent": "seatledger"})
        return cast(IO[bytes], build_opener(_Redirects(self)).open(request, timeout=_SECONDS))

    def download(self, url: str, file: Path) -> None:
        with _failing(url), self.open(url) as response:
            write_if_room(response, file)

    def store(self, address: str) -> Backend | None:
        if not address or self.refusal(address):
            return None
        return _WebStore(address, self) if scheme_of(address) in ("https", "http") else open_store(address)


def write_if_room(content: IO[bytes], file: Path) -> None:
    """No pin says how large a download is, or what it unpacks to."""
    with file.open("xb") as written:
        for block in blocks(content):
            if shutil.disk_usage(file.parent).free < len(block) + _SPARE_BYTES:
                raise Unavailable(f"the disk of {file.parent} is nearly full; make room, or give --into DIR")
            written.write(block)


@contextmanager
def _failing(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException, ValueError) as error:
        raise Unavailable(f"cannot download {url}: {error}") from None


class _Redirects(HTTPRedirectHandler):
    def __init__(self, web: Web) -> None:
        self._web = web

    def redirect_request(
        self, req: Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> Request | None:
        if refusal := self._web.refusal(newurl):
            fp.close()
            raise Unavailable(f"{req.full_url} leads on, and {refusal}")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


class _WebStore(Backend):
    """This is a store as a web server shows it. It can only be read, and needs no further package."""

    def __init__(self, address: str, web: Web) -> None:
        super().__init__(address)
        self._web = web

    def size(self, name: str) -> int | None:
        with self._errors():
            try:
                with self._request(name, "HEAD") as response:
                    return int(getattr(response, "headers", {}).get("Content-Length", 0))
            except FileNotFoundError:
                return None

    def _open(self, name: str) -> IO[bytes]:
        return self._request(name, "GET")

    def _request(self, name: str, method: str) -> IO[bytes]:
        try:
            return self._web.open(f"{self.address.rstrip('/')}/seatledger/{name}", method)
        except HTTPError as error:
            error.close()
            # A bucket that may not be listed answers 403 for a file that it lacks.
            if error.code in (403, 404):
                raise FileNotFoundError(name) from None
            raise

    def sizes(self) -> dict[str, int]:
        raise Unavailable(f"the store {self.address} cannot be listed")

    def write(self, name: str, content: Iterable[bytes]) -> None:
        raise Unavailable(f"the store {self.address} can only be read")
