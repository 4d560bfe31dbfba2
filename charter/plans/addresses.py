"""Where a stranger can get a plan's code and data. An address is only a hint: pins decide what is used."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from .. import InputError
from ..entries.payloads import Charter
from .plan import Plan

_URL = re.compile(r"[a-z][a-z0-9+]*://[!-~]{1,2000}")
# These are in the names under which signed and shared links carry their secret.
_SECRET = re.compile(r"sig|token|key|secret|passw|credential|auth", re.IGNORECASE)


class Addresses(NamedTuple):
    code: str
    # By the name of a data set, or by one of the plan's `inputs`.
    data: dict[str, str]
    store: str


def addresses_of(plan: Plan, charter: Charter) -> Addresses:
    """The charter's come first, since a steward can still mend those when the plan has run."""
    return Addresses(
        charter.code_url or plan.code_url,
        plan.data_urls | charter.data_urls,
        charter.store_url or charter.store,
    )


def check_addresses(holder: Plan | Charter) -> None:
    """An error never repeats the address, which may hold a secret."""
    fields = {"code_url": holder.code_url} | {
        f"data_urls.{name}": url for name, url in holder.data_urls.items()
    }
    if isinstance(holder, Charter):
        fields["store_url"] = holder.store_url
    elif not holder.engine and (unknown := holder.data_urls.keys() - {*holder.data, *holder.inputs}):
        raise InputError(f"data_urls: {min(unknown)!r} is neither in `data` nor in `inputs`")
    for field, url in fields.items():
        if url and (problem := _problem(url)):
            raise InputError(f"{field}: {problem}")


def _problem(url: str) -> str:
    try:
        parts = urlsplit(url) if _URL.fullmatch(url) else None
    except ValueError:
        parts = None
    if parts is None:
        return "give a URL, such as https://example.org/lab/name, with no space in it"
    has_user = "@" in parts.netloc and (parts.scheme != "ssh" or parts.password is not None)
    if has_user or any(_SECRET.search(name) for name, _ in parse_qsl(parts.query)):
        return "the ledger is public, so a URL may hold no user, password or token"
    return ""
