"""The auditor's screen. It shows what `seats.looking` and the watcher say, and decides nothing."""

import os

from ..seat import Seat
from .desk import Desk


def watch(seat: Seat, on_finding: list[str]) -> None:
    # An answer that takes a second frame waits two ticks of this clock for it. Textual reads it on import.
    os.environ.setdefault("TEXTUAL_FPS", "120")
    with Desk(seat, on_finding) as desk:
        # Imported here, since the processes behind the screen import this package and need no Textual.
        from .app import Watch

        app = Watch(desk)
        app.run()
    if app.return_code:
        raise SystemExit(app.return_code)
