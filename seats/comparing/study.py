"""The study that a comparison goes into."""

from contextlib import suppress
from pathlib import Path

from ...ledger.errors import InputError
from ..home.paths import Home, is_study
from ..running.listener import Listener
from ..seat import Seat

_FOLDER, _FOUNDER = "comparisons", "researcher"


def open_study(study: str | None, name: str | None, home: Path | None, listener: Listener) -> Seat:
    """Open the study that any other command would use. If there is none, found one, away from the code."""
    own = Home(home)
    if named := own.chosen_study(study):
        folder = Path(named).expanduser().resolve()
    elif not (own.default().study and (folder := Path(own.default().study)).exists()):
        folder = own.private_folder() / _FOLDER
    if not is_study(folder) and (not named or not folder.exists() or not any(folder.iterdir())):
        # Another command may be founding it at this moment.
        with suppress(InputError), Seat.init(folder, name or _FOUNDER, title="Comparisons", home=home):
            listener.notice(f"founded a study in {folder}")
    return Seat(folder, name, home=home, listener=listener)
