"""An output of more than is ever held twice."""

import pytest

from scripts import commit, script, started
from seatledger.engine.command.output.packing import SPARE_BYTES

# Its numbers are in its output. It goes on from the large file if that is there, and says so.
LARGE = f"""
import json, os, pathlib, sys
output, control = pathlib.Path(os.environ["SEAT_OUTPUT"]), pathlib.Path(os.environ["CONTROL"])
had = (output / "model").stat().st_size if (output / "model").exists() else 0
with (control / "started").open("a") as log:
    print(had, file=log)
with (output / "model").open("ab") as model:
    model.truncate({SPARE_BYTES} + 1)
scores = {{}} if (control / "broken").exists() else {{"accuracy": had}}
(output / "scores.json").write_text(json.dumps(scores))
"""
READ = [{"from": "{output}/scores.json"}]


@pytest.fixture
def large(code):
    commit(code, {"large.py": LARGE})
    return script("a", command=["python3", "large.py"], read=READ, attempts=1)


def test_it_is_on_the_disk_once_when_its_receipt_is_signed(ada, large, tmp_path, monkeypatch):
    ada.submit("prereg", large)
    send, sizes = ada.writer.send, []

    def measuring(payload, **how):
        files = (it.lstat() for top in (ada.home.folder, ada.study.folder) for it in top.rglob("*"))
        sizes.append(sum({it.st_ino: it.st_size for it in files}.values()))
        return send(payload, **how)

    monkeypatch.setattr(ada.writer, "send", measuring)
    assert ada.run("own").receipts == {"completed": 1}
    assert SPARE_BYTES < max(sizes) < 1.1 * SPARE_BYTES
    ada.get(ada.results("own").rows[0].receipt.id, tmp_path / "got")
    assert (tmp_path / "got/output/model").stat().st_size == SPARE_BYTES + 1


def test_it_is_put_back_for_a_run_that_goes_on(ada, large, tmp_path):
    ada.submit("prereg", large)
    (tmp_path / "broken").touch()
    assert ada.run("own").blocked == 1
    (tmp_path / "broken").unlink()
    ada.retry("own", "It gave no number.")
    ada.run("own")
    assert started(tmp_path) == ["0", str(SPARE_BYTES + 1)]
    assert ada.results("own").rows[0].score == SPARE_BYTES + 1
