"""The trackers that a `read` can name: how each is kept local, and where it then leaves a run's numbers."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from . import Format

_TRACKIO_FOLDER = ".trackio"


class Tracker(NamedTuple):
    # A variable with the value None is removed. {start} is the folder in which the command starts.
    variables: Mapping[str, str | None]
    # Finds its files under a folder that holds only what the run wrote.
    files: Callable[[Path], Iterator[tuple[Path, Format]]]
    # What it prints that shows it to be in use.
    sign: str
    # Without the variables, it writes outside the run's files.
    strays: bool = False


def _wandb_files(folder: Path) -> Iterator[tuple[Path, Format]]:
    for file in folder.rglob("run-*.wandb"):
        from .wandb import run_log

        yield file, Format(run_log, "byte")


def _mlflow_files(folder: Path) -> Iterator[tuple[Path, Format]]:
    from .databases import has_table, mlflow_database, mlflow_folder

    for file in (file for name in ("*.db", "*.sqlite") for file in folder.rglob(name)):
        if file.is_file() and has_table(file, "latest_metrics"):
            yield file, Format(mlflow_database, "time")
    for file in folder.rglob("meta.yaml"):
        if (file.parent / "metrics").is_dir() and ".trash" not in file.parts:
            yield file, Format(mlflow_folder, "time")


def _trackio_files(folder: Path) -> Iterator[tuple[Path, Format]]:
    from .databases import has_table, trackio_database

    for file in folder.rglob("*.db"):
        if file.is_file() and has_table(file, "configs") and has_table(file, "metrics"):
            yield file, Format(trackio_database, "time")


TRACKERS = {
    "wandb": Tracker(
        {"WANDB_MODE": "offline", "WANDB_DIR": "{start}", "WANDB_DISABLED": None}, _wandb_files, "wandb: "
    ),
    # With no address, each version of MLflow uses a store that it can write, in the current folder.
    "mlflow": Tracker({"MLFLOW_TRACKING_URI": None}, _mlflow_files, " mlflow."),
    "trackio": Tracker(
        {
            "TRACKIO_DIR": f"{{start}}/{_TRACKIO_FOLDER}",
            # On a network file system it would otherwise leave its rows in an inbox.
            "TRACKIO_STORAGE_MODE": "sqlite",
            "TRACKIO_SPACE_ID": None,
            "TRACKIO_SERVER_URL": None,
        },
        _trackio_files,
        "* Trackio ",
        strays=True,
    ),
}
