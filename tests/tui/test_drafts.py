"""The screen, while a plan that has not been run changes its shape."""

import pytest
from searches import search

from support import plan


@pytest.mark.slow
async def test_every_tab_follows_a_plan_that_becomes_a_search_and_a_plan_again(ada, eve, hunt, watching):
    ada.submit("prereg", plan(name="hunt"))
    async with watching(eve, size=(100, 34)) as user:
        await user.press("2")
        await user.sees("small", "big")
        ada.revise("hunt", "A search suits it better.", document=search())
        await user.poll()
        await user.sees("8 Search", "start", without=["small"])
        await user.press(*"13456728")
        await user.sees("Nothing has been proposed.")

        other = plan(name="hunt", axes={"width": [64, 512]}, stages=[{"name": "wide", "seeds": [3]}])
        ada.revise("hunt", "A sweep after all.", document=other)
        await user.poll()
        await user.sees("Big beats small.", without=["8 Search", "Nothing has been proposed."])
        await user.press(*"345672")
        await user.sees("wide", "512")
        assert user.said == ""
