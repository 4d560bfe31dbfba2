"""Screens that are mounted once and then kept, since mounting takes most of the time that a key may."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from textual.app import App
from textual.screen import Screen

from ..desk import Desk
from ..scene import Scene
from .entry import EntryScreen
from .forms import Form

S = TypeVar("S", bound=Screen[Any])


class Shelf:
    def __init__(self, app: App[None], desk: Desk, scene: Scene) -> None:
        self._app, self._desk, self._scene = app, desk, scene

    async def entry(self) -> EntryScreen:
        return await self._take("entry", lambda: EntryScreen(self._desk, self._scene))

    async def form(self, kind: str) -> Form:
        return await self._take(kind, lambda: Form(self._desk, kind))

    async def _take(self, name: str, make: Callable[[], S]) -> S:
        if not self._app.is_screen_installed(name):
            self._app.install_screen(make(), name)
        # Textual has no public way to mount a screen without showing it.
        screen, mounted = self._app._get_screen(name)
        await mounted
        return cast(S, screen)
