"""The `seat` command. Its commands are made from `seats.operations`, each only when it is asked for."""

import os
import sys
from itertools import takewhile

import click

from ...ledger.errors import Refused, SeatError
from ..operations import command_named, is_in_sandbox, listed_commands
from ..views.text import printable
from .commands import command_for, shared_options
from .own import OWN_COMMANDS
from .terminal import emit, warn

_LISTED = listed_commands()
_LISTED[[*_LISTED][-1]] += ["mcp"] if is_in_sandbox() else OWN_COMMANDS
_NAMES = [name for names in _LISTED.values() for name in names]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            if ctx.resilient_parsing:
                return None
            if is_in_sandbox():
                raise Refused("agent-role", f"an agent in this role has only {', '.join(_NAMES)}")
            from ...charter.entries.values import nearest

            raise click.UsageError(f"no such command {cmd_name!r}; {nearest(cmd_name, _NAMES)}", ctx)
        return command_for(cmd_name, OWN_COMMANDS.get(cmd_name) or command_named(cmd_name))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _LISTED.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl(
                    [(command.name or "", command.get_short_help_str(70)) for command in commands]
                )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="seatledger", message="seatledger %(version)s")
def seat() -> None:
    """Find out whether a change is better, with evidence that an outsider can check.

    Try `seat demo`. Exit codes: 0 done, 1 a check found something wrong, 2 bad input, 3 refused by the
    charter, 4 disk, lock, remote or device unavailable.
    """


seat.params += reversed(shared_options())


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
    warn(f"seat: {message}")
    if "--json" in takewhile("--".__ne__, arguments):
        emit({"ok": False, "error": printable(message), "exit_code": code} | ({"rule": rule} if rule else {}))
    return code
