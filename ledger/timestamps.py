"""RFC 3161 timestamps: an authority's signed word that an entry existed at some time.

The digest that the authority signs is the entry's id. An entry names the root of all those before it, so the
same word holds for them.
"""

import http.client
import urllib.request
from datetime import datetime
from typing import NamedTuple

from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    TimestampRequestBuilder,
    TimeStampResponse,
    VerifierBuilder,
    decode_timestamp_response,
)

from .entry import Entry
from .errors import Unavailable

# In base64 this still fits an entry.
_LONGEST_REPLY = 45_000
_PATIENCE_SECONDS = 30
# The certificates are the fourth field of the token's SignedData (RFC 5652, section 5.1). These are the
# places of the response, its token, that one's content, the SignedData and the field, each in the one before.
_PLACE_OF_CERTIFICATES = (0, 1, 1, 0, 3)


class Timestamp(NamedTuple):
    time: datetime
    # As its own certificate names it, which anyone can forge: see `check`.
    authority: str


class BadStamp(Exception):
    """The message says why."""


def request(url: str, entry: Entry) -> bytes:
    """The authority's reply. It is sent the entry's id and a random number, and nothing else."""
    asked = TimestampRequestBuilder().data(b"\x00" + entry.line).hash_algorithm(HashAlgorithm.SHA256).build()
    post = urllib.request.Request(url, asked.as_bytes(), {"Content-Type": "application/timestamp-query"})
    try:
        with urllib.request.urlopen(post, timeout=_PATIENCE_SECONDS) as answer:
            reply: bytes = _with_sorted_certificates(answer.read(_LONGEST_REPLY))
        read(reply, entry.id)
    except (OSError, ValueError, http.client.HTTPException, BadStamp) as error:
        raise Unavailable(f"{url} gave no timestamp: {getattr(error, 'reason', error)}") from None
    return reply


def read(reply: bytes, entry_id: str) -> Timestamp:
    """What a reply says, whether or not it is true."""
    response = _decoded(reply)
    try:
        said, signed = response.tst_info, response.signed_data
        certificates = list(map(x509.load_der_x509_certificate, signed.certificates))
        signers = {(signer.issuer, signer.serial_number) for signer in signed.signer_infos}
        (own,) = (
            certificate
            for certificate in certificates
            if (certificate.issuer, certificate.serial_number) in signers
        )
        digest, stamp = said.message_imprint.message, Timestamp(said.gen_time, own.subject.rfc4514_string())
    # Any seat chooses these bytes, and a malformed certificate raises errors of many types.
    except Exception:
        raise BadStamp("the reply lacks a timestamp, or the certificate that signed it") from None
    if digest.hex() != entry_id:
        raise BadStamp("it is of something else")
    return stamp


def check(reply: bytes, entry_id: str, roots: list[x509.Certificate]) -> Timestamp:
    """The same, if one of `roots` vouches for the authority at that time. Revocations are not looked up."""
    stamp = read(reply, entry_id)
    try:
        VerifierBuilder(roots=roots).build().verify(_decoded(reply), bytes.fromhex(entry_id))
    except Exception:
        raise BadStamp(f"it names {stamp.authority}, but no root that you trust vouches for it") from None
    return stamp


def _decoded(reply: bytes) -> TimeStampResponse:
    try:
        return decode_timestamp_response(_with_sorted_certificates(reply))
    except ValueError:
        raise BadStamp("the reply is not of RFC 3161") from None


def _with_sorted_certificates(reply: bytes) -> bytes:
    """The library reads only strict DER, in which a set is sorted, and DigiCert sends its chain in order.

    The signature does not cover the certificates, so they may be moved. A malformed reply is left as it is.
    """
    start, end = 0, len(reply)
    try:
        for place in _PLACE_OF_CERTIFICATES:
            _, start, end = _der_values(reply, start, end)[place]
        certificates = [reply[tag:last] for tag, _, last in _der_values(reply, start, end)]
    except IndexError:
        return reply
    return reply[:start] + b"".join(sorted(certificates)) + reply[end:]


def _der_values(encoded: bytes, start: int, end: int) -> list[tuple[int, int, int]]:
    """For each value in this range, give where its tag is, where its content starts, and where it ends."""
    values = []
    while start < end:
        content, length = start + 2, encoded[start + 1]
        # A length of 128 or more is given by so many further bytes (X.690, section 8.1.3.5).
        if length & 0x80:
            content += length & 0x7F
            length = int.from_bytes(encoded[start + 2 : content])
        if content + length > end:
            raise IndexError("a value is longer than what holds it")
        values.append((start, content, start := content + length))
    return values
