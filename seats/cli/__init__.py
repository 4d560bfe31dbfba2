"""The `seat` command. Each command's module is imported only when that command is asked for."""

import os
import sys
from importlib import import_module

import click

from ...ledger.errors import Refused, SeatError
from .common import emit, global_options, warn

_SECTIONS = {
    "studies": ("Studies and seats", "init clone use keygen admit revoke rotate spare charter upgrade close"),
    "entries": ("Entries", "new submit revise withdraw status log show get"),
    "team": ("Working together", "inbox wait take approve tail stop"),
    "work": ("Running", "data run retry fail claim renew release select x0"),
    "storage": ("Large files", "store clean"),
    "search": ("Searches", "propose checkout conclude"),
    "checks": ("Checking", "verify audit replay prove stamp watch doctor repair recover"),
    "publishing": ("Publishing and more", "report export mirror mcp demo completion"),
}
_MODULES = {name: module for module, (_, names) in _SECTIONS.items() for name in names.split()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:
                return None
            from ...charter.entries.values import nearest

            raise click.UsageError(f"no such command {cmd_name!r}; {nearest(cmd_name, _MODULES)}", ctx)
        command: click.Command = getattr(import_module(f".{_MODULES[cmd_name]}", __name__), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.values():
            commands = filter(None, (self.get_command(ctx, name) for name in names.split()))
            with formatter.section(title):
                formatter.write_dl([(it.name or "", it.get_short_help_str(70)) for it in commands])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="seatledger", message="seatledger %(version)s")
@global_options
def seat() -> None:
    """Preregistered experiments in a signed ledger that an outsider can audit.

    Try `seat demo`. Exit codes: 0 done, 1 a check found something wrong, 2 bad input, 3 refused by the
    charter, 4 disk, lock, remote or device unavailable.
    """


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        code = seat.main(arguments, "seat", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        code = 2
    except click.ClickException as error:
        where = getattr(error, "ctx", None)
        code = _fail(
            error.format_message() + (f"\nSee `{where.command_path} --help`." if where else ""), 2, arguments
        )
    except SeatError as error:
        code = _fail(
            str(error), error.exit_code, arguments, error.rule if isinstance(error, Refused) else None
        )
    except (click.Abort, KeyboardInterrupt):
        code = _fail("interrupted", 130, arguments)
    except BrokenPipeError:
        # As `| head` does. Python would complain again when it flushes on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    except OSError as error:
        code = _fail(f"{error.filename or 'the disk'}: {error.strerror or error}", 4, arguments)
    sys.exit(code or 0)


def _fail(message: str, code: int, arguments: list[str], rule: str | None = None) -> int:
    from ..views.text import printable

    warn(f"seat: {message}")
    if "--json" in arguments:
        emit({"ok": False, "error": printable(message), "exit_code": code} | ({"rule": rule} if rule else {}))
    return code
