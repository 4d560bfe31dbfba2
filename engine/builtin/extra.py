"""The extra `engine`: the packages that only the built-in trainer needs, which a light install lacks."""

from importlib.util import find_spec

from ...charter import InputError

# These are the names by which the packages are imported. The last is needed only for the data set `digits`.
TRAINER, DIGITS = ("torch", "safetensors"), ("sklearn",)


def is_installed(modules: tuple[str, ...] = TRAINER) -> bool:
    return all(map(find_spec, modules))


def require_engine(needer: str, modules: tuple[str, ...] = TRAINER) -> None:
    """Refuse what would end in an ImportError. `needer` is the subject of the message."""
    if not is_installed(modules):
        raise InputError(
            f"{needer} needs the extra `engine`, which is not installed; "
            'run `pip install ".[engine]"` in Seatledger\'s source'
        )
