"""Every tab and screen, on plans of every shape."""

import asyncio
import gc
import threading
import weakref

import pytest

from seatledger.charter.entries.payloads import KINDS
from seatledger.seats.tui.panes import ledger
from support import plan, receipt


@pytest.mark.slow
async def test_every_screen_at_80_by_24(busy, eve, watching):
    async with watching(eve) as it:
        for name, keys in {
            "overview": [],
            "matrix": ["2"],
            "receipt": ["enter"],
            "receipt-proof": ["down"] * 4,
            "findings": ["escape", "3"],
            "finding-form": ["f"],
            "ruling-form": ["escape", "u"],
            "response-form": ["escape", "a"],
            "seats": ["escape", "4"],
            "ledger": ["5"],
            "pareto": ["6"],
            "menu": ["c"],
            "keys": ["escape", "question_mark"],
            "palette": ["escape", "ctrl+p"],
        }.items():
            await it.press(*keys)
            await it.matches(name)
        await it.press("escape", "t")
        assert not it.app.current_theme.dark
        await it.matches("pareto")


@pytest.mark.slow
async def test_the_cursor_leads_to_entries(busy, eve, watching):
    async with watching(eve) as it:
        await it.press("tab", "down")
        await it.sees("abandoned-attempts #4")
        await it.press("enter")
        await it.sees("claim #4", "≈ qualified abandoned-attempts")
        await it.press("escape", "shift+tab", "enter", "down", "enter", "n")
        await it.sees("receipt #17", "2 of 2", "○ open major finding #32", "Curve: accuracy")
        await it.press("c", "p")
        await it.sees("receipt #15", "Curve: train_loss", without=["finding #32"])
        await it.press("escape", "tab", "down", "enter")
        await it.sees("receipt #17", without=["2 of 2"])
        await it.press("escape", "shift+tab", "right", "right", "enter")
        assert "No entry" in it.said
        await it.pilot.click("#grid", offset=(20, 6))
        await it.sees("rule=sdil network=resnet", "▸ running")
        await it.pilot.click("Tabs", offset=(37, 0))
        await it.sees("Devices in use")
        await it.press("tab", "enter")
        await it.sees("claim #33", "▸ running")
        await it.press("escape", "shift+tab", "end", "enter")
        await it.sees("seat eve", "1 of 34 entries")
        await it.press("6", "down", "enter")
        await it.sees("receipt #7")
        await it.press("escape", "c", "up", "enter")
        await it.sees("cost macs", "2,000")
        await it.press("tab", "enter")
        assert "with no result" in it.said


@pytest.mark.slow
async def test_search_and_filters(busy, ada, eve, watching, monkeypatch):
    monkeypatch.setattr(ledger, "_STRIDE", 10)
    async with watching(eve) as it:
        await it.press("slash")
        await it.type("RULE=DFA resnet")
        await it.sees("4 of 34 entries", "#29", "#26", without=["searched"])
        ada.note("rule=dfa on resnet needs a second look")
        ada.note("lunch")
        await it.poll()
        await it.sees("5 of 36 entries", "#34", without=["lunch"])
        await it.press("enter", "k", *["down"] * (1 + [*KINDS].index("check")), "enter")
        await it.sees("kind check", "0 of 36 entries")
        await it.press("k", "down", "enter")
        await it.sees("kind claim", "2 of 36 entries")
        await it.press("s", "down", "enter")
        await it.sees("seat ada", "No entry matches")
        await it.press("escape", "n")
        await it.sees("2 of 36 entries · only new", "lunch")
        await it.press("n", "pagedown", "down")
        chosen = it.app.main.pane.entries()
        ada.note("tea")
        await it.poll()
        assert it.app.main.pane.entries() == chosen != [35]
        await it.press("end")
        await it.sees("order local")
        await it.press("right", "right", "right")
        await it.sees("a round every 30 min", without=["#0"])
        await it.pilot.click("#entries", offset=(40, 2), times=2)
        await it.sees("esc Back")
        await it.press("escape", "left", "left", "left")
        await it.press("slash")
        await it.type(eve.show(17)["id"][:12])
        await it.sees("2 of 37 entries", "#32", "#17")


async def test_a_study_with_no_plan_and_a_reader_with_no_key(stranger, watching):
    async with watching(stranger) as it:
        await it.matches("empty")
        for key, words in ("2", "No plan is"), ("6", "No plan is"), ("3", "No findings"), ("4", "No run is"):
            await it.press(key, "down", "p", "f", "a", "u")
            await it.sees(words, "read-only", without=["Sign a"])
        await it.press("r")
        assert "on a receipt first" in it.said
        await it.press("5")
        await it.sees("⏎ Open  k Kind")
        await it.pilot.click("Footer", offset=(3, 0))
        await it.sees("charter #0", "0 hashes lead")


@pytest.mark.slow
async def test_plans_of_one_axis_and_of_many(ada, watching):
    ada.submit("prereg", plan(name="line", axes={"lr": [0.1, 0.01]}))
    ada.submit("receipt", receipt(plan="line", cell={"lr": 0.01}))
    ada.submit("prereg", plan(name="six", axes={name: [0, 1] for name in "abcdef"}))
    stages = [{"name": "tune", "seeds": [1], "selects": True}, {"name": "confirm", "seeds": [2, 3]}]
    axes = {"model": ["small", "big"], "data": ["a", "b"], "noisy": [False, True]}
    ada.submit("prereg", plan(name="cube", axes=axes, grid={"lr": [0.1, 0.2]}, stages=stages))
    cells = [row.cell.axes | row.point for row in ada.results("cube").rows if row.stage.selects]
    ada.submit_many(
        "receipt", [receipt(plan="cube", stage="tune", cell=it, accuracy=it["lr"]) for it in cells]
    )
    ada.select("cube")
    async with watching(ada) as it:
        await it.press("2")
        await it.matches("three-axes")
        await it.press("x", "end", "enter", "s", "down", "enter")
        await it.sees("across noisy", "stage confirm", "0 of 16 runs", "model=small data=a noisy=false")
        await it.press("p", "home", "enter")
        await it.matches("one-axis")
        await it.press("6")
        await it.sees("plan line", "No receipt reports a cost")
        await it.press("ctrl+p")
        await it.type("plan six")
        await it.sees("Plan six", without=["Go to Matrix", "Plan line"])
        await it.press("enter")
        await it.sees("0 of 64 runs", "a c d e f")
        await it.press("end", "right")
        await it.sees("a=1 c=1 d=1 e=1 f=1 b=1")


async def test_panels_keep_metrics_apart(ada, watching):
    loss = {"when": {"model": "big"}, "metric": {"name": "loss", "goal": "min"}}
    ada.submit("prereg", plan(overrides=[loss]))
    ada.submit("receipt", receipt(accuracy=1.7e308, costs={"flops": 1e-300}))
    ada.submit("receipt", receipt(lr=0.01, accuracy=-1.7e308, costs={"flops": 0}))
    ada.submit("receipt", receipt("big", metrics={"loss": 2}, costs={"flops": 5}))
    async with watching(ada) as it:
        await it.press("2")
        await it.sees("mixed metrics")
        await it.press("6")
        await it.sees("higher is better", "1.70e308┤", without=["big 0.1"])
        await it.press("v", "down", "enter")
        await it.sees("lower is better", "big 0.1", without=["small 0.1"])


async def test_ten_thousand_cells(ada, watching):
    ada.submit("prereg", plan(axes={"model": list(range(100)), "lr": list(range(100))}))
    last = ada.submit("receipt", receipt(99, 99, 0.75))
    async with watching(ada) as it:
        await it.press("2", "end")
        it.app.screen.query_one("#grid").action_move(0, 99)
        await it.sees("model=99 lr=99", "✓ 0.7500")
        await it.press("enter")
        await it.sees(f"receipt #{last.body.index}", "reported by hand")


async def test_an_entry_follows_the_theme_and_the_size(busy, eve, watching):
    async with watching(eve) as it:
        await it.press("2", "enter", "end", "c")
        dark = it.app.screen.query_one("#title").styles.background
        await it.press("escape", "t")
        await it.pilot.resize_terminal(100, 30)
        await it.press("down", "enter")
        await it.sees("receipt #15", "Result", "Curve: accuracy", without=["receipt #7"])
        assert it.app.screen.query_one("#title").styles.background.brightness > 0.5 > dark.brightness
        assert it.app.screen.size == (100, 30)


async def test_an_entry_that_is_slow_to_come_says_so(busy, eve, watching):
    async with watching(eve) as it:
        await it.press("2", "enter", "escape", "down")
        free = threading.Event()
        held = asyncio.ensure_future(it.app.background.reads.call(lambda _: free.wait()))
        try:
            it.app.simulate_key("enter")
            await it.sees("Reading #15…", without=["receipt #7", "0.9100"])
        finally:
            free.set()
        await held
        await it.sees("receipt #15", "0.7200")


async def test_an_entry_may_come_while_its_screen_is_being_taken_down(ada, watching):
    async with watching(ada) as it:
        await it.press("5", "enter")
        screen = it.app.screen
        await screen.remove_children()
        screen.show()
        await it.settle()
        await it.press("escape")
        await it.sees("order local", without=["esc Back"])


@pytest.mark.slow
async def test_the_footer_lets_go_of_the_keys_that_it_showed(ada, watching):
    async with watching(ada) as it:
        await it.sees("q Quit")
        first = weakref.ref(it.app.screen.query_one("Footer").children[0])
        await it.press(*"2345" * 3)
        gc.collect()
        assert first() is None
