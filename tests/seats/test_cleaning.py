"""`seat clean` harms no command that runs beside it, and costs no training later."""

import shutil

import pytest
from msgspec.structs import replace

from scripts import script, started
from seatledger.seats import Seat
from seatledger.seats.study.artifacts import Artifacts
from support import cli

CORRECTED = [{"from": "{metrics}", "rename": {"unused": "other"}}]


@pytest.fixture
def weights(ada, code, tmp_path):
    """The local weights of a finished plan's one run, which are in the store as well."""
    (tmp_path / "store").mkdir()
    ada.submit("charter", replace(ada.charter(), store=str(tmp_path / "store")))
    ada.submit("prereg", script("a"))
    ada.run("own")
    [row] = ada.results("own").rows
    return Artifacts(ada.study.folder).find(row.receipt.payload.artifacts["weights"].digest)


def clean_after(monkeypatch, method, weights):
    """Run a real `seat clean` at the worst moment: just after this process has first seen the weights."""
    original, answers = getattr(Artifacts, method), []

    def racing(*arguments, **options):
        found = original(*arguments, **options)
        if not answers and weights in (found if isinstance(found, list) else [found]):
            answers.append(cli("clean", "--json").json)
        return found

    monkeypatch.setattr(Artifacts, method, racing)
    return answers


def test_beside_get(ada, weights, tmp_path, monkeypatch):
    answers = clean_after(monkeypatch, "find", weights)
    assert "output/weights" in ada.get(ada.results("own").rows[0].receipt.index, tmp_path / "got").files
    assert any("clean again" in why for why in answers[0]["kept"])
    assert (cli("clean", "--json").json["files"]["count"], weights.exists()) == (1, False)


def test_beside_a_search_for_unsent_files_or_another_clean(ada, weights, monkeypatch):
    for command in (ada.send_files, ada.clean):
        ada.fetch_files()
        with monkeypatch.context() as patch:
            answers = clean_after(patch, "files", weights)
            command()
        assert answers[0]["files"]["count"] == 1


def test_beside_a_run_that_reads_its_output_again(ada, weights, tmp_path, monkeypatch):
    ada.revise("own", "Read it another way.", document=script("a", read=CORRECTED))
    answers = clean_after(monkeypatch, "find", weights)
    assert (ada.run("own").receipts, len(answers), len(started(tmp_path))) == ({"completed": 1}, 1, 1)


def test_before_a_corrected_read(ada, weights, study, tmp_path):
    ada.clean()
    assert not weights.exists()
    ada.revise("own", "Read it another way.", document=script("a", read=CORRECTED))
    cli("run", "own")
    [row] = Seat(study).results("own").rows
    assert (row.status, len(started(tmp_path))) == ("completed", 1)


def test_a_run_says_so_if_the_store_has_lost_its_weights(ada, weights, tmp_path):
    ada.clean()
    shutil.rmtree(tmp_path / "store/seatledger")
    ada.revise("own", "Read it another way.", document=script("a", read=CORRECTED))
    assert "cannot be read again, so it runs again" in cli("run", "own").stderr
