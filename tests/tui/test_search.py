"""The search tab, on candidates that really run."""

import pytest
from searches import edit, search


@pytest.fixture
def clock():
    """Here the time is the real one."""


@pytest.mark.slow
async def test_the_tab_follows_a_search_to_its_confirmation(ada, bob, eve, hunt, watching):
    async with watching(eve, size=(100, 34)) as it:
        await it.press("8")
        await it.sees("7 Live", without=["Search"])

        ada.submit("prereg", search(search={"confirm": 2}))
        edit(hunt, 0.7, "# [bold]a comment\x1b[2J\n")
        best = ada.propose("hunt", "[red]A large step", run=True)
        bob.propose("hunt", "A step back", settings={"bonus": -0.1}, run=True)
        await it.poll()
        await it.press("8")
        await it.sees("8 Search", f"champion #{best.index}", "○ dropped", "A step back", "bonus=-0.1")
        await it.press("l")
        await it.sees("[red]A large step", "+LEVEL = 0.7", "bob: 1 run,", without=["A step back"])

        ada.conclude("hunt")
        ada.run("hunt")
        await it.poll()
        await it.sees("confirmed gain 0.1000")
        for tab in "123456781":
            await it.press(tab)
        await it.press("8", "enter")
        await it.sees(f"candidate #{best.index}")
