"""The addresses of `seat serve`, and who may ask for them."""

import hmac
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from ...ledger.errors import InputError, IntegrityError, SeatError, Unavailable
from ...templates.model import Paragraph, Section
from ..seat import Seat
from ..views.files import file_of
from .runs import View
from .site import Page, Site

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_FETCH_SECONDS = 10.0
Handler = Callable[[Request], Response]


class Server:
    """Any user of this machine, and any page in a browser, can reach loopback. So addresses have a token."""

    def __init__(self, seat: Seat, port: int) -> None:
        self._seat, self._site = seat, Site(seat)
        self._token, self._fetched = secrets.token_urlsafe(16), time.monotonic()
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise InputError(f"port {port} cannot be used: {error.strerror}") from None
        self._root = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{self._token}/"

    def address(self, plan: str | None) -> str:
        return self._root + (self._site.path_of(plan) if plan else "")

    def run(self) -> None:
        site = self._site
        handlers: dict[str, Handler] = {
            "": self._page(lambda _: site.front()),
            "report": self._page(lambda _: site.report(), is_live=False),
            "runs-{index:int}": self._page(lambda asked: site.runs(_index(asked), _view(asked))),
            "search-{index:int}": self._page(lambda asked: site.search(_index(asked))),
            "entry-{index:int}": self._page(lambda asked: site.entry(_index(asked))),
            "curves-{index:int}": self._curves,
            "file-{index:int}-{number:int}": self._file,
            "live.js": lambda _: FileResponse(Path(__file__).with_name("live.js")),
        }
        routes = [Route(f"/{{token}}/{path}", self._guarded(handler)) for path, handler in handlers.items()]
        hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
        how = uvicorn.Config(
            Starlette(routes=routes, middleware=[hosts]),
            log_level="error",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(how).run([self._socket])

    def _guarded(self, handler: Handler) -> Handler:
        def guarded(asked: Request) -> Response:
            if not hmac.compare_digest(asked.path_params["token"].encode(), self._token.encode()):
                return PlainTextResponse(
                    "This address has expired. Use the one that `seat serve` printed.", 403
                )
            try:
                answer = handler(asked)
            except SeatError as error:
                title = (
                    "The study is damaged" if isinstance(error, IntegrityError) else "This cannot be shown"
                )
                page = self._site.rendered(Page(title, Section(title, [Paragraph(str(error))])), "")
                answer = HTMLResponse(page, 404 if isinstance(error, InputError) else 503)
            answer.headers.update(_HEADERS)
            return answer

        return guarded

    def _page(self, make: Callable[[Request], Page], *, is_live: bool = True) -> Handler:
        """The page's script asks again and again, with the stamp of what it has."""

        def handler(asked: Request) -> Response:
            if time.monotonic() - self._fetched > _FETCH_SECONDS:
                self._fetched = time.monotonic()
                with suppress(Unavailable, IntegrityError):
                    self._seat.pull()
            if (stamp := self._site.stamp(is_live=is_live)) == asked.headers.get("Seat-Stamp"):
                return Response(status_code=204)
            return HTMLResponse(self._site.rendered(make(asked), stamp))

        return handler

    def _curves(self, asked: Request) -> Response:
        looks = {name: name in asked.query_params for name in ("dark", "narrow")}
        return Response(self._site.curves(_index(asked), _view(asked), **looks), media_type="image/png")

    def _file(self, asked: Request) -> Response:
        """A run's file could be a page with a script, so it is only ever a download."""
        name, pieces = file_of(self._seat.study, _index(asked), asked.path_params["number"])
        saved_as = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(Path(name).name)}"}
        return StreamingResponse(pieces, headers=saved_as, media_type="application/octet-stream")


def _index(asked: Request) -> int:
    return int(asked.path_params["index"])


def _view(asked: Request) -> View:
    return View.from_query(asked.query_params)
