"""Text for a terminal: what seats wrote, made safe to show, and a cell's progress in words."""

import re
from datetime import timedelta
from typing import Any

from ...charter.entries.payloads import Progress
from ...templates.escaping import spelt

_MOST_LISTED = 10


def printable(text: str) -> str:
    """Anything that a terminal would obey is spelt out. Line feeds and tabs stay."""
    return re.sub(r"[^\n\t]+", lambda found: spelt(found[0]), text)


def one_line(text: str) -> str:
    """For a row or a title, where a line feed could forge another row."""
    return spelt(text.replace("\t", " "))


def folded(entry: dict[str, Any]) -> dict[str, Any]:
    """A shown entry, with a count in place of each long list of dependencies or of sums over items."""

    def fold(value: Any, what: str) -> Any:
        is_long = isinstance(value, dict | list) and len(value) > _MOST_LISTED
        return f"{len(value):,} {what}; --json lists them" if is_long else value

    if "broke" in entry or entry["kind"] not in ("receipt", "replay"):
        return entry
    payload = dict(entry["payload"])
    if listed := payload.get("evidence", {}).get("dependencies"):
        payload["evidence"] = payload["evidence"] | {"dependencies": fold(listed, "dependencies")}
    if items := payload.get("items"):
        sums = {name: fold(it, "sums") for name, it in items.get("sums", {}).items()}
        payload["items"] = items | {"sizes": fold(items.get("sizes"), "sizes"), "sums": sums}
    return entry | {"payload": payload}


def progress_in_words(metric: str, progress: Progress | None) -> str:
    if progress is None:
        return ""
    parts = [
        f"step {progress.step:,}{f' of {progress.total:,}' if progress.total else ''}"
        if progress.step
        else "",
        "" if progress.score is None else f"{metric} {progress.score:.4g}",
        f"{timedelta(seconds=round(left))} left"
        if (left := progress.seconds_left) and 0 < left < 1e9
        else "",
    ]
    return ", ".join(filter(None, parts))
