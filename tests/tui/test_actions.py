"""What the screen signs, and what it runs."""

import threading

import pytest
from textual.events import MouseDown
from textual.widgets import Input

from seatledger.charter.entries.payloads import Check
from seatledger.engine.builtin import pins
from seatledger.seats.tui.workers import calls
from seatledger.seats.tui.workers.pools import ProcessWorker
from support import fill, force, plan, receipt, signer_of

HOSTILE = "[/ [b]x[/i] [@click=app.quit]$y \x1b]0;t\x07\u202e"
SPELT = "[/ [b]x[/i] [@click=app.quit]$y \\x1b]0;t\\x07\\u202e"


def last(seat, kind):
    return list(seat.log(kind=kind))[-1].as_dict()


async def test_a_finding_is_filed_answered_and_upheld(bob, eve, watching):
    bob.submit("prereg", plan())
    first = fill(bob)[0]
    async with watching(eve) as it:
        await it.press("2", "u")
        assert "on a finding first" in it.said
        await it.press("f", "ctrl+s")
        await it.sees("Sign a finding", "✗ title: missing")
        await it.type("Wrong split")
        await it.press("enter", "enter", "down", "enter", "tab")
        await it.type("It read the test set.")
        await it.press("ctrl+s")
        await it.sees("✗ REJECTED", "1 open finding", "0.5000!", without=["Sign a finding"])
        assert last(eve, "finding")["payload"] == {
            "about": [first.id],
            "severity": "blocking",
            "title": "Wrong split",
            "detail": "It read the test set.",
        }

    async with watching(bob) as it:
        await it.sees("1 finding to answer")
        await it.press("3", "u", "a")
        await it.type("It did.\n✗ upheld by nobody")
        await it.pilot.click("Footer", offset=(18, 0))
        await it.sees("bob answered", "│ It did.", "│ ✗ upheld by nobody")

    async with watching(eve) as it:
        await it.press("2", "u")
        await it.sees("Sign a ruling", "Wrong split")
        await it.press("escape", "3", "enter", "u", "enter", "down", "enter", "tab")
        await it.type("Agreed")
        await it.press("ctrl+s")
        await it.sees("⊘ voided by ruling #10")
        await it.press("escape")
        await it.sees("◐ INCOMPLETE", "✗ upheld by eve", "0 open, of 1")


async def test_a_refusal_leaves_the_form_as_it_was(ada, watching):
    ada.submit("finding", {"about": 0, "severity": "minor", "title": "Too slow a cadence"})
    async with watching(ada) as it:
        await it.press("3", "u", "enter", "end", "enter", "tab")
        await it.type("It suits me")
        await it.press("ctrl+s")
        await it.sees("refused by rule not-own-entry", "It suits me", "dismissed")
        await it.press("escape")
        await it.sees("1 open, of 1", without=["Sign a ruling"])
    assert not list(ada.log(kind="ruling"))


@pytest.mark.slow
async def test_a_command_is_shown_before_it_is_replayed(commanded, bob, eve, watching, tmp_path):
    commanded(axes={"model": ["small"]})
    bob.run("tiny", device="cpu")
    (ran := tmp_path / "ran").unlink()
    async with watching(eve, worker=ProcessWorker, rounds=True) as it:
        await it.press("r")
        assert "not an admitted receipt" in it.said
        await it.press("2", "r")
        await it.sees("another seat's code", "train.py", "--seed")
        await it.press("enter", "n")
        assert await it.until(lambda: it.app.activity.replaying is None)
        assert not ran.exists() and not list(eve.log(kind="replay"))
        await it.press("r", "y", "enter")
        await it.sees("✓ agrees replay #")
    assert ran.exists() and last(eve, "replay")["payload"]["agrees"]


async def test_a_key_meant_for_a_form_cannot_approve_a_command(ada, watching, monkeypatch):
    opened, asked = threading.Event(), []

    def replay(seat, receipt, record, approved):
        asked.append(approved)
        opened.wait()
        return "train.py"

    monkeypatch.setattr(calls, "replay", replay)
    ada.submit("prereg", plan())
    async with watching(ada) as it:
        try:
            it.app.simulate_key("r")
            it.app.simulate_key("f")
            await it.sees("Sign a finding")
        finally:
            opened.set()
        await it.press("y")
        assert "Start it again" in it.said and asked == [""]


@pytest.mark.parametrize("keys", [("2", "enter"), ("3", "enter", "escape", "u", "escape", "4", "5", "6")])
async def test_text_from_seats_stays_text(keys, ada, eve, study, watching):
    metric = {"name": HOSTILE, "goal": "max"}
    axes = {"model": [HOSTILE], "lr": [HOSTILE + "\n"]}
    ada.submit("charter", {"devices": [HOSTILE]})
    ada.submit("prereg", plan(hypothesis=HOSTILE, axes=axes, metric=metric))
    told = {"metrics": {HOSTILE: 1}, "costs": {HOSTILE: 1}, "detail": HOSTILE}
    signed = ada.submit("receipt", receipt(HOSTILE, HOSTILE + "\n", **told))
    found = eve.submit(
        "finding", {"about": signed.id, "severity": "minor", "title": HOSTILE, "detail": HOSTILE}
    )
    ada.submit("response", {"finding": found.id, "text": HOSTILE})
    force(study, signer_of(ada), "note", {HOSTILE: 1})
    async with watching(eve, size=(200, 30), toasts=True) as it:
        for key in ("1", *keys):
            await it.press(key)
            await it.sees(SPELT[:12])
            assert not {"\x1b", "\x07", "\u202e"} & set(it.text)
        it.app.background.listener.notice(f"notice {HOSTILE}")
        await it.poll()
        await it.sees(f"notice {SPELT[:30]}")


async def test_a_form_keeps_nothing_of_its_last_use(busy, eve, watching):
    async with watching(eve) as it:
        await it.press("3", "f")
        await it.type("Second thoughts")
        await it.press("tab", "enter", "home", "enter", "tab")
        await it.type("Never mind")
        labels = it.app.screen.query("Label")
        assert [str(one.content) for one in labels if one.styles.text_style.underline] == ["detail"]
        await it.press("shift+tab", "shift+tab", "shift+tab", "backspace", "ctrl+s")
        await it.sees("✗ about: missing", "Second thoughts", "Never mind")
        await it.press("escape", "f")
        await it.matches("finding-form")
        await it.press("tab", "tab", "ctrl+z", "escape", "u", "enter", "end", "enter", "escape", "u")
        await it.matches("ruling-form")
        await it.press("escape", "f")
        await it.type("Another doubt")
        await it.press("ctrl+s", "up", "a")
        await it.sees("Sign a response", "#34 Another doubt")
    assert last(eve, "finding")["payload"].get("detail", "") == ""


@pytest.mark.slow
async def test_an_engine_run_is_replayed_with_no_question(ada, eve, watching):
    ada.data.fetch("digits")
    ada.submit("check", Check(name="x0", source=pins.source().digest, passed=True))
    settings = {"data": "digits", "steps": 10, "batch_size": 32}
    ada.submit(
        "prereg", plan(engine=True, axes={"rule": ["bp"], "network": ["microcnn2"]}, settings=settings)
    )
    ada.run("tiny", device="cpu")
    async with watching(eve) as it:
        await it.press("2", "enter", "r")
        await it.sees("✓ agrees replay #", "Curve: accuracy")
    assert last(eve, "replay")["payload"]["agrees"]


async def test_a_screen_is_left_once_and_takes_no_other_with_it(ada, watching):
    async with watching(ada) as it:
        await it.press("5", "enter", "ctrl+p")
        # As when Enter and Escape come together.
        palette = it.app.screen
        palette.dismiss()
        palette.dismiss()
        await it.settle()
        await it.sees("charter #0", "esc Back")
        await it.press("f", "ctrl+p")
        await it.sees("Sign a finding", without=["Search for commands"])
        await it.press("escape", "ctrl+p")
        await it.type("All themes")
        await it.sees("Pick from every theme", without=["Go to"])
        await it.press("enter")
        await it.sees("Search for themes")


async def test_a_click_on_a_notice_that_has_just_gone(ada, watching):
    async with watching(ada, toasts=True) as it:
        await it.press("u")
        await it.sees("on a finding first")
        toast = it.app.screen.query_one("Toast")
        x, y = toast.content_region.offset
        with it.app.batch_update():
            await toast.remove()
            await it.app.on_event(MouseDown(None, x, y, 0, 0, 1, False, False, False))
        await it.press("5")
        await it.sees("order local")


async def test_a_letter_typed_as_the_palette_closes_starts_no_search(ada, watching, monkeypatch):
    async with watching(ada) as it:
        await it.press("ctrl+p")
        palette, searched = it.app.screen, []
        monkeypatch.setattr(palette, "_gather_commands", searched.append)
        palette.post_message(Input.Changed(palette.query_one(Input), "f"))
        palette.dismiss()
        await it.press("5")
        await it.sees("order local")
        assert not searched
