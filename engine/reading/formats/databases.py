"""What MLflow and Trackio store of a run. A row's place is the time at which it was logged."""

import math
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import groupby
from json import JSONDecodeError
from operator import itemgetter
from pathlib import Path

from ..blocks import Block, Damage, OnDamage, Row, in_blocks
from ..errors import Unreadable
from .documents import parsed

# MLflow gives step 0 to a value that was logged with none, so a metric that never has another has no steps.
_MLFLOW = """
    SELECT run_uuid, key, timestamp, CASE WHEN has_steps THEN step END, value, is_nan
    FROM metrics
    JOIN (SELECT run_uuid, key, max(step != 0) AS has_steps FROM metrics GROUP BY 1, 2)
        USING (run_uuid, key)
    WHERE run_uuid NOT IN (SELECT run_uuid FROM runs WHERE lifecycle_stage = 'deleted')
    ORDER BY run_uuid, key, metrics.rowid
"""
_TRACKIO = "SELECT run_name, timestamp, step, metrics FROM metrics ORDER BY id"


def mlflow_database(file: Path, on_damage: OnDamage) -> Iterator[Block]:
    with _opened(file, "MLflow") as database:
        for (run, name), logged in groupby(database.execute(_MLFLOW), itemgetter(0, 1)):
            rows = (
                (time, {"step": step, name: math.nan if is_nan else _unclipped(value)})
                for _, _, time, step, value, is_nan in logged
            )
            yield from in_blocks(rows, run=f"run {run[:8]}")


def _unclipped(value: float) -> float:
    """SQL has no infinity, so MLflow stores the largest float."""
    return math.copysign(math.inf, value) if abs(value) == sys.float_info.max else value


def mlflow_folder(file: Path, on_damage: OnDamage) -> Iterator[Block]:
    """`file` is the meta.yaml of a run in the older store, beside a file of lines for each metric."""
    root = file.parent / "metrics"
    for metric in sorted(path for path in root.rglob("*") if path.is_file()):
        name, rows = metric.relative_to(root).as_posix(), list[tuple[int, Row]]()
        for line in metric.read_text(errors="replace").splitlines(keepends=True):
            try:
                time, value, step, *_ = line.split()
                rows.append((int(time), {"step": int(step), name: float(value)}))
            except ValueError:
                on_damage(Damage(rows[-1][0] + 1 if rows else 0, "a metric's line is damaged", name))
        has_steps = any(row["step"] for _, row in rows)
        yield from in_blocks((time, row if has_steps else {name: row[name]}) for time, row in rows)


def trackio_database(file: Path, on_damage: OnDamage) -> Iterator[Block]:
    def rows(logged: Iterable[tuple[str, str, int, bytes]]) -> Iterator[tuple[int, Row]]:
        for _, time, step, metrics in logged:
            yield (
                math.ceil(datetime.fromisoformat(time).timestamp() * 1000),
                {"_step": step, **parsed(metrics)},
            )

    with _opened(file, "Trackio") as database:
        for run, logged in groupby(database.execute(_TRACKIO), itemgetter(0)):
            yield from in_blocks(rows(logged), run=f"run {run}")


@contextmanager
def _opened(file: Path, tracker: str) -> Iterator[sqlite3.Connection]:
    """It opens a copy, since SQLite would change the run's files to finish a killed writer's journal."""
    with tempfile.TemporaryDirectory(prefix="seat-") as scratch:
        for ending in ("", "-wal", "-journal"):
            if (part := file.with_name(file.name + ending)).is_file():
                shutil.copyfile(part, Path(scratch, f"copy{ending}"))
        try:
            with closing(sqlite3.connect(Path(scratch, "copy"))) as database:
                yield database
        except (sqlite3.Error, JSONDecodeError, TypeError, ValueError):
            raise Unreadable(f"it is not a database of {tracker} in a form that is known here") from None


def has_table(file: Path, name: str) -> bool:
    """Whether the file is a database with this table. A script may keep databases of its own too."""
    try:
        with _opened(file, "") as database:
            return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())
    except Unreadable:
        return False
