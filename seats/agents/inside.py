"""Inside a sandbox, these take the place of the operations, so that `seat` and its MCP server hold no key."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from ..operations import Answer, Caller, Operation, defined_command
from .client import ask, own_pass
from .offers import offers
from .wire import Reply

_HELP = {
    "propose": """Sign HEAD as a candidate for a search, and wait until the launcher has raced it.

It has the settings of the candidate that it is built on, but for those of --set. If you are cut off while
you wait, give the same command again: the same code and settings give the earlier candidate back.""",
    "submit": "Sign a note, a request or a response. An auditor also signs findings and rulings.",
}
_EXAMPLES = {
    "submit": (
        "submit note --about '#57' --text 'Wider helps only with more steps'",
        "submit response --request '#5' --text 'It is done'",
    ),
    "tail": ("tail '#57'",),
    "checkout": ("checkout faster", "checkout faster '#57'"),
    "replay": ("replay --sample 2 --plan faster",),
}


class Forwarded(Operation, frozen=True, dict=True):
    def call(self, caller: Caller, arguments: Mapping[str, object]) -> Any:
        return _send(caller, self.name, arguments, is_tool=True).value


def offered_names() -> list[str]:
    return list(offers(own_pass().role))


def offered(name: str) -> Operation:
    if name == "try":
        from .trying import try_here

        return try_here
    defined = defined_command(name)
    assert isinstance(defined, Operation)

    def function(caller: Caller, **arguments: object) -> Answer:
        reply = _send(caller, name, arguments, is_tool=False)
        return Answer(reply.value, text=[reply.text], exit_code=reply.exit_code)

    narrowed = _like(function, defined, {"caller", *offers(own_pass().role)[name]})
    own = replace(defined, examples=_EXAMPLES.get(name, defined.examples))
    return Forwarded(
        narrowed, own.examples, own.effect, own.is_paged, own.for_agents * (name not in _HELP), ""
    )


def _like(function: Callable[..., Answer], defined: Operation, taken: set[str]) -> Callable[..., Answer]:
    """The command and the tool are made from a function's name, docstring and signature."""
    parameters = inspect.signature(defined.function).parameters
    function.__name__, function.__doc__ = defined.name, _HELP.get(defined.name, defined.help)
    function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter for name, parameter in parameters.items() if name in taken]
    )
    return function


def _send(caller: Caller, name: str, arguments: Mapping[str, object], *, is_tool: bool) -> Reply:
    if name not in ("propose", "checkout"):
        return ask(caller.listener, name, arguments, is_tool=is_tool)
    from . import in_clone

    if name == "checkout":
        return in_clone.check_out(caller.listener, arguments)
    work = in_clone.proposal(caller.listener, str(arguments["plan"]))
    return ask(caller.listener, name, arguments, is_tool=is_tool, work=work)
