"""An agent's own credentials, and the refusal of anything for the ledger that holds one.

This stops a slip, or text that has talked an agent into copying its key. An agent that means to can still
disguise the key, or send it over the network.
"""

import base64
import re
from collections.abc import Iterable, Iterator

from ...ledger.errors import Refused

# Shorter values, such as "1" or "true", would be found everywhere.
_SHORTEST = 8
# In a file of credentials, a secret is a long word with both letters and digits.
_LONG_WORD = re.compile(rb"[\w+=.~/-]{16,}")
# Among other settings, it is the value of one that is named like a secret.
_NAMED = re.compile(rb"""(?i)(?:key|token|secret|password|authorization)["']?\s*[:=]\s*["']([^"']+)""")


def named_secrets_in(content: bytes) -> Iterator[bytes]:
    return (word for value in _NAMED.findall(content) for word in secrets_in(value))


def secrets_in(content: bytes) -> Iterator[bytes]:
    words = _LONG_WORD.findall(content)
    return (word for word in words if re.search(rb"\d", word) and re.search(rb"[A-Za-z]", word))


class Secrets:
    def __init__(self, values: Iterable[bytes]) -> None:
        self._forms = {form for value in values if len(value) >= _SHORTEST for form in _spellings(value)}

    def are_in(self, content: bytes) -> bool:
        # `base64` and `xxd` break their lines.
        joined = b"".join(content.split())
        return any(form in content or form in joined for form in self._forms)

    def refuse(self, content: bytes, what: str) -> None:
        if self.are_in(content):
            raise Refused("no-credential", f"{what} holds one of your credentials; take it out")

    def cover(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form.decode(errors="replace"), "[a credential]")
        return text


def _spellings(value: bytes) -> Iterator[bytes]:
    yield from (value, value.hex().encode())
    # Base64 spells three bytes at a time, and the value may begin at any of the three.
    for start in range(3):
        whole = value[start : start + (len(value) - start) // 3 * 3]
        yield base64.b64encode(whole)
