"""`seat serve`, in a real browser, while a real script trains."""

import io
import subprocess
import sys
import urllib.error
import urllib.request

import numpy as np
import pytest
from browsing import CHROMIUM, browser, serving
from PIL import Image
from playwright.sync_api import expect
from searches import edit, search

from seatledger.templates.analysis.bands import band, points_of, smoothed
from seatledger.templates.figures.runs import LEFT, RIGHT
from support import SEAT, commit_code, lines

HOSTILE = "<img src=x onerror=alert(1)>"
# Its second seed waits for the test, and then waits again in its test step.
TRAIN = f"""\
import json, os, pathlib, sys, time
phase, rate, seed, output = sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), pathlib.Path(sys.argv[4])
def wait(name):
    while (rate, seed) == (0.2, 2) and not pathlib.Path(os.environ["GATES"], name).exists():
        time.sleep(0.05)
if phase == "test":
    print(json.dumps(dict(loss=0.4242)), flush=True)
    wait("end")
    sys.exit()
print({HOSTILE!r})
(output / "model.html").write_text({HOSTILE!r})
for step in range(1, 7):
    print(json.dumps(dict(step=step, loss=1 / (rate * step) + seed, norm=100.0 * step + seed)), flush=True)
    if step in (3, 5):
        wait(str(step))
"""


def fetched(address, **headers):
    try:
        return urllib.request.urlopen(urllib.request.Request(address, headers=headers))
    except urllib.error.HTTPError as error:
        return error


def test_a_band_is_over_the_runs_that_reach_each_step():
    short, long = points_of([2, 0], [3, 1]), points_of([0, 1, 2, 3, 4], [5, 4, float("nan"), 2, None])
    steps, mean, low, high = map(list, band([short, long], 100))
    assert (steps, mean, low, high) == ([0, 1, 2, 3], [3, 3, 3, 2], [1, 2, 3, 2], [5, 4, 3, 2])
    assert band([points_of(range(1001), range(1001))], 10).steps[[0, -1]].tolist() == [0, 1000]
    assert smoothed(points_of([1, 2, 3], [4, 1, 1]), 0.5)[1] == pytest.approx([4, 2, 2.5 / 1.75])


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_study_from_empty_to_damaged(ada, eve, study, tmp_path, monkeypatch):
    monkeypatch.chdir(commit_code(tmp_path / "code", {"train.py": TRAIN}))
    monkeypatch.setenv("GATES", str(tmp_path))
    expect.set_options(timeout=60_000)
    command = [sys.executable, "-S", "train.py"]
    plan = {
        "name": "rates",
        "hypothesis": HOSTILE,
        "command": [*command, "train", "{rate}", "{seed}", "{output}"],
        "test_command": [*command, "test", "{rate}", "{seed}", "{output}"],
        "read": [{"from": "stdout"}],
        "axes": {"rate": [0.1, 0.2]},
        "metric": {"name": "loss", "goal": "min"},
        "stages": [{"name": "final", "seeds": [1, 2], "test": True}],
    }
    with serving("--study", study) as server, browser() as chromium:
        page, troubles = chromium.new_page(), []
        page.on("dialog", troubles.append)
        page.on("pageerror", troubles.append)
        page.on(
            "request", lambda asked: asked.url.startswith((server.address, "data:")) or troubles.append(asked)
        )
        page.goto(server.address)
        expect(page.get_by_text("no plan yet")).to_be_visible()
        ada.submit("prereg", plan)
        page.get_by_role("link", name="rates").click()
        expect(page.get_by_text(HOSTILE)).to_be_visible()

        with subprocess.Popen(
            [*SEAT, "run", "rates", "--study", study, "--as", "ada", "--jobs", "2"]
        ) as runner:
            try:
                running = page.get_by_role("row").filter(has_text="running")
                expect(page.get_by_role("row").filter(has_text="completed")).to_have_count(3)
                page.get_by_label("Curve").select_option("norm")
                expect(running).to_contain_text("302")
                (tmp_path / "3").touch()
                expect(running).to_contain_text("502")
                watching = chromium.new_page()
                watching.goto(server.address + running.get_by_role("link").get_attribute("href"))
                (tmp_path / "5").touch()
                expect(watching.locator("pre").first).to_contain_text('"step": 6')
                while not list(ada.log(kind="unseal"))[3:]:
                    assert runner.poll() is None
                watching.wait_for_timeout(1000)
                assert "0.4242" not in watching.content() + running.inner_text()
            finally:
                for gate in ("3", "5", "end"):
                    (tmp_path / gate).touch()
        watching.get_by_text("The run's result is").get_by_role("link").click()
        expect(watching.get_by_role("row").filter(has_text="test loss")).to_contain_text("0.4242")
        expect(watching.locator("pre").first).to_contain_text(HOSTILE)
        file = fetched(server.address + watching.get_by_role("link", name="model.html").get_attribute("href"))
        assert (file.read().decode(), file.headers["Content-Type"]) == (HOSTILE, "application/octet-stream")
        eve.submit(
            "finding", {"about": f"#{watching.url.rpartition('-')[2]}", "severity": "minor", "title": "Odd"}
        )
        expect(watching.get_by_text("by eve: Odd")).to_be_visible()

        # The address holds the view.
        page.get_by_label("Only").fill("seed=2")
        page.keyboard.press("Enter")
        expect(page.get_by_text("2 of 4 runs")).to_be_visible()
        page.get_by_role("link", name="rate", exact=True).click()
        page.get_by_role("link", name="rate ↑").click()
        frame = page.locator("#plot").bounding_box()
        page.mouse.move(frame["x"] + frame["width"] * (LEFT + (RIGHT - LEFT) * 0.2), frame["y"] + 50)
        page.mouse.down()
        page.mouse.move(frame["x"] + frame["width"] * (LEFT + (RIGHT - LEFT) * 0.6), frame["y"] + 50)
        page.mouse.up()
        expect(page.get_by_role("link", name="Show all steps")).to_be_visible()
        phone = chromium.new_page(viewport={"width": 360, "height": 700}, color_scheme="dark")
        phone.goto(page.url)
        ends = [float(phone.get_by_label(name).input_value()) for name in ("From step", "To step")]
        assert ends == pytest.approx([2, 4], abs=0.02)
        assert phone.locator("tbody td:nth-child(2)").all_inner_texts() == ["0.2", "0.1"]
        assert phone.evaluate("document.documentElement.scrollWidth") == 360
        picture = Image.open(
            io.BytesIO(fetched(phone.locator("#plot img").evaluate("img => img.currentSrc")).read())
        )
        assert np.median(np.asarray(picture.convert("L"))) < 50

        page.get_by_role("link", name="Audit").click()
        expect(page.locator("#audit")).to_contain_text("Odd")
        assert not (study / "documents").exists()
        assert fetched(server.address, Host="evil.example").status == 400
        assert fetched(server.address[:-2] + "%C3%A9/").status == 403
        assert b"cannot be read" in fetched(f"{phone.url}&smooth=2").read()

        (file,) = study.glob("ledger/*.jsonl")
        file.write_bytes(b"\n".join([*lines(study), b"{}\n"]))
        expect(phone.get_by_text("The ledger is damaged")).to_be_visible()
        server.terminate()
        expect(phone.get_by_text("no longer served")).to_be_visible()
        assert troubles == []


def test_a_search_shows_its_tree_and_withholds_what_the_scorer_printed(ada, hunt, study):
    (hunt / "score.py").write_text((hunt / "score.py").read_text() + "print('the answer is 7411')\n")
    edit(hunt)
    ada.submit("prereg", search())
    edit(hunt, 0.7, f"print({HOSTILE!r})\n")
    better = ada.propose("hunt", HOSTILE, run=True).index
    ada.submit("note", {"about": f"#{better}", "text": "Higher is better"})
    with serving("hunt", "--study", study) as server:
        root = server.address.rpartition("/")[0]
        pages = [fetched(server.address), *(fetched(f"{root}/entry-{at}") for at in range(ada.status().size))]
        tree, *entries = (page.read().decode() for page in pages)
        files = [fetched(f"{root}/file-{len(entries) - 2}-{at}").read() for at in range(6)]
    assert f'href="entry-{better}"' in tree and "Higher is better" in tree
    assert all(word in entries[better] for word in ("+LEVEL = 0.7", "Higher is better", "&lt;img src=x"))
    assert not any(HOSTILE in page or "answer is 7411" in page for page in (tree, *entries))
    assert any(b"onerror" in file for file in files) and not any(b"answer is" in file for file in files)
