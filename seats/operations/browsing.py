"""The operation that shows a study in a browser."""

from collections.abc import Iterator
from typing import Annotated

from .caller import Caller
from .common import AnyPlanArgument
from .definition import Answer, Param, operation


@operation("serve", "serve faster --port 8000", why_no_tool="it is for a person, and never ends")
def serve(
    caller: Caller,
    plan: AnyPlanArgument = None,
    *,
    port: Annotated[int, Param("By default, any that is free.", "N", least=0, most=65535)] = 0,
) -> Iterator[Answer]:
    """Show the study in a browser: live curves, searches and the report.

    It listens only on this machine, at an address with a secret in it. It signs nothing. Ctrl-C ends it.
    """
    from ..web.server import Server

    server = Server(caller.seat, port)
    address = server.address(plan)
    yield Answer({"address": address}, [f"Open {address}", "Ctrl-C stops serving."])
    server.run()
