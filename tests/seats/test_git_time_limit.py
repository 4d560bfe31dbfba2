"""A remote that never answers costs a seat no more than `SEAT_GIT_SECONDS`."""

import socket
import time

import pytest

from seatledger.seats import Unavailable
from support import git


@pytest.mark.timeout(60)
def test_a_remote_that_never_answers_is_given_up(ada, study, monkeypatch):
    monkeypatch.setenv("SEAT_GIT_SECONDS", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        git(study, "remote", "add", "origin", f"http://127.0.0.1:{silent.getsockname()[1]}/study.git")
        began = time.monotonic()
        with pytest.raises(Unavailable, match="not pushed"):
            ada.mirror()
    assert time.monotonic() - began < 30
