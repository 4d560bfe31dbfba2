"""The line of tabs."""

from collections.abc import Mapping

from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from ..marks import FAINT, NEW, Mark, text

_ACTIVE = "bold underline on $primary-muted"


class Tabs(Widget):
    """One line of text. Textual's `Tabs` is eleven widgets, and lays the screen out twice for each change."""

    _line = Content()

    def on_mount(self) -> None:
        self.auto_links = False

    def show(self, badges: Mapping[str, int], active: str) -> None:
        """`badges` has each tab's title, and how many things are new there."""
        tabs = []
        for at, (title, new) in enumerate(badges.items(), 1):
            badge = "" if not new else f" +{new}" if new < 100 else " +99…"
            tab = text(Mark(f" {at} ", FAINT), title, Mark(badge, NEW), " ")
            tab = tab.stylize(Style.from_meta({"@click": f"screen.go({title.lower()!r})"}))
            tabs.append(tab.stylize(_ACTIVE, 1, -1) if title == active else tab)
        if not (line := Content().join(tabs)).is_same(self._line):
            self._line = line
            self.refresh()

    def render(self) -> Content:
        return self._line
