"""The processes behind the screen."""

import asyncio
import os
import signal
from operator import methodcaller

import psutil
import pytest

from seatledger.ledger.errors import IntegrityError, SeatError, Unavailable
from seatledger.seats import Seat
from seatledger.seats.tui.workers import Background


class Code:
    """A call made of text, as no other process can import a test's functions. It gives its `answer`."""

    def __init__(self, text):
        self.source = f"lambda seat: exec({text!r}, names := {{'seat': seat}}) or names.get('answer')"

    def __reduce__(self):
        return eval, (self.source, {})


@pytest.fixture
def background(ada):
    with Background(ada, []) as background:
        yield background


async def until(holds):
    while not holds():
        await asyncio.sleep(0.01)


async def test_a_process_passes_faults_on(background, study):
    with pytest.raises(SeatError, match="unexpected TypeError"):
        await background.audits.call(len)
    with pytest.raises(SeatError, match="nothing"):
        await background.audits.call(methodcaller("results", "nothing"))
    (study / "checkpoint").write_text("torn")
    with pytest.raises(IntegrityError, match="checkpoint"):
        await background.writes.call(Seat.audit)


async def test_a_process_that_dies_is_replaced(background):
    worker = background.audits
    with pytest.raises(Unavailable, match="has died"):
        await worker.call(Code("import os; os._exit(1)"))
    idle = await worker.call(Code("import os; answer = os.getpid()"))
    os.kill(idle, signal.SIGKILL)
    await until(lambda: not psutil.pid_exists(idle))
    assert (await worker.call(Seat.audit)).verdict == "clean"


async def test_a_call_is_heard_while_it_runs_and_cleans_up_when_the_screen_closes(background, tmp_path):
    code = f"""\
import os, signal
try:
    seat.listener.notice(str(os.getpid()))
    seat.listener.advanced(0, 5, 1000)
    signal.pause()
finally:
    open({str(tmp_path / "cleaned")!r}, "w").close()
"""
    call, listener = asyncio.ensure_future(background.replays.call(Code(code))), background.listener
    await until(lambda: listener.progress or call.done())
    assert listener.progress == "step 5 of 1,000"
    background.close()
    with pytest.raises(Unavailable, match="was stopped"):
        await call
    assert (tmp_path / "cleaned").exists() and not psutil.pid_exists(int(listener.notices[0]))


async def test_a_process_imports_nothing_from_the_current_folder(background, tmp_path, monkeypatch):
    (folder := tmp_path / "clone").mkdir()
    (folder / "multiprocessing.py").write_text("open('imported', 'w')")
    monkeypatch.chdir(folder)
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    # A replayed script still finds the modules beside it.
    assert await background.replays.call(Code("import os; answer = 'PYTHONSAFEPATH' not in os.environ"))
    assert not (folder / "imported").exists() and "PYTHONSAFEPATH" not in os.environ
