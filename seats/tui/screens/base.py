"""What the screens above the main one share."""

from textual.events import ScreenResume
from textual.screen import Screen, ScreenResultType


class Above(Screen[ScreenResultType]):
    """Textual works out a screen's styles each time that it is shown. Here, only for a new theme."""

    BLANK = True
    _theme = ""

    def on_mount(self) -> None:
        self._theme = self.app.theme

    def on_screen_resume(self, event: ScreenResume) -> None:
        event.refresh_styles, self._theme = self._theme != self.app.theme, self.app.theme
