"""What stands in for a seat's own repository, data and software when a stranger replays a result."""

from pathlib import Path
from typing import NamedTuple

from ...charter.plans.plan import Origin
from ...engine.job import Foreign, Grants
from ..store.fetching import Fetcher


class Guest(NamedTuple):
    fetcher: Fetcher
    # By each pinned source's digest, the repository or archive that holds it.
    repositories: dict[str, str] = {}
    # A folder, and the files under it that each of the plan's `inputs` names.
    inputs: tuple[Path, dict[str, list[str]]] = Path(), {}
    foreign: Foreign = Foreign()
    # The user has allowed these. What the plan itself grants counts for nothing.
    grants: Grants = Grants()
    hidden: list[str] = []
    # A transfer starts from the weights in this file. They may be a replay's, and so not the pinned ones.
    origin: Origin | None = None
    origin_file: str = ""
    # The replay's own weights are moved here, for a transfer to start from.
    weights_to: Path | None = None
