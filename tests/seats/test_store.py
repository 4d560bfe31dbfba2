"""Two clones, each with a home of its own, that share weights and data through a store."""

import gc
import io
import os
import shutil
import tarfile

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile
from msgspec.structs import replace
from servers import S3_SECRET, s3_server

from scripts import commit, script, started, statuses
from seatledger.charter.entries.payloads import Check
from seatledger.engine.builtin import pins
from seatledger.seats import InputError, Refused, Seat, SeatError, Unavailable
from seatledger.seats.home.keyring import Keyring
from seatledger.seats.home.paths import Home
from seatledger.seats.running.listener import Listener
from seatledger.seats.store.backends import open_store
from support import cli, git, lines, plan, problems, receipt

TESTED = {
    "test_command": ["python3", "evaluate.py"],
    "stages": [{"name": "final", "seeds": [1], "test": True}],
}
# It scores the data, and the files that it can see in the store.
READER = """
import json, os, pathlib, sys
said = sum(len(it.read_text()) for it in pathlib.Path(sys.argv[1]).rglob("*.txt"))
seen = len(list(pathlib.Path(os.environ["CONTROL"], "store").rglob("*.tar")))
pathlib.Path(os.environ["SEAT_OUTPUT"], "weights").write_text(str(said))
pathlib.Path(os.environ["SEAT_METRICS"]).write_text(json.dumps({"accuracy": said, "seen": seen}))
"""


class Notes(Listener):
    def __init__(self):
        self.said = []

    def notice(self, text):
        self.said.append(text)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.fixture
def ada(study, tmp_path, store, request):
    git(tmp_path, "init", "--bare", "remote.git")
    seat = Seat.init(
        study, "ada", remote=str(tmp_path / "remote.git") if "bob" in request.fixturenames else None
    )
    seat.listener = Notes()
    use(seat, store)
    return seat


@pytest.fixture
def bob(ada, tmp_path):
    ada.admit("bob", ["researcher", "auditor"], Keyring(Home(tmp_path / "bob")).generate("bob").key)
    seat = Seat.clone(str(tmp_path / "remote.git"), tmp_path / "clone", "bob", home=tmp_path / "bob")
    seat.listener = Notes()
    return seat


def use(seat, address):
    seat.submit("charter", replace(seat.charter(), store=str(address)))


def first(seat, name="own"):
    return seat.results(name).rows[0].receipt


def held(store):
    return {it.name: it.read_bytes() for it in store.glob("seatledger/*")}


def local(seat):
    return {it.name for it in seat.study.folder.glob("artifacts/local/[!.]*")}


@pytest.fixture
def corpus(ada, code, tmp_path):
    for name, text in {"a.txt": "12345", "é/b.txt": "678", ".git/config": "hunter2"}.items():
        (tmp_path / "corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "corpus" / name).write_text(text)
    ada.data.add("corpus", tmp_path / "corpus", raw=True)
    commit(code, {"read.py": READER})
    ada.submit("prereg", script("a", "b", command=["python3", "read.py", "{data.corpus}"], data=["corpus"]))


@pytest.mark.slow
def test_a_colleague_gets_weights_and_data_but_no_log(ada, bob, corpus, store, tmp_path):
    with pytest.raises(InputError, match=r"not in the store either.*seat store send"):
        bob.run("own")
    ada.run("own", only={"model": "a"})
    weights = first(ada).payload.artifacts["weights"].digest
    (data,) = held(store).keys() - {weights}
    assert b"hunter2" not in b"".join(held(store).values())

    whole = held(store)[data]
    for name, content in {"corpus/a.txt": b"54321", "corpus/__pycache__/a.pyc": b"code"}.items():
        with (
            tarfile.open(store / "seatledger" / data, "w") as archive,
            tarfile.open(fileobj=io.BytesIO(whole)) as good,
        ):
            files = {it.name: good.extractfile(it).read() for it in good} | {name: content}
            for path, text in files.items():
                (member := tarfile.TarInfo(path)).size = len(text)
                archive.addfile(member, io.BytesIO(text))
        with pytest.raises(Unavailable, match="is not the data that plan own pinned"):
            bob.run("own")
    (store / "seatledger" / data).write_bytes(whole)
    bob.run("own")
    assert [row.score for row in bob.results("own").rows] == [8, 8]
    theirs = bob.results("own").rows[1].receipt.payload
    assert theirs.metrics["seen"] == (theirs.evidence.isolation == "copy")
    assert first(ada).payload.metrics["seen"] == 0 or theirs.evidence.isolation == "copy"

    (store / "seatledger" / weights).write_bytes(b"other")
    shutil.rmtree(bob.study.folder / "artifacts/local")
    with pytest.raises(Unavailable, match="in the store has been altered"):
        bob.get(first(bob).id, tmp_path / "got")
    assert (local(bob), (tmp_path / "got").exists()) == (set(), False)
    assert ada.send_files().files == 1
    assert sorted(bob.get(first(bob).id, tmp_path / "got").absent) == ["output", "train-step"]
    assert (tmp_path / "got/output/weights").read_text() == "8"
    assert bob.audit().verdict == "clean"


def test_no_data_is_fetched_for_code_that_is_not_here(ada, bob, corpus, tmp_path, monkeypatch):
    ada.run("own", max_cells=1)
    notices = []
    bob.listener.notice = notices.append
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path)
        with pytest.raises(InputError, match="inside a clone of its repository"):
            bob.run("own")
    assert not notices
    bob.run("own")
    assert any("corpus" in it for it in notices)


def test_a_failed_upload_costs_no_result_and_clean_keeps_every_only_copy(ada, code, store, study):
    ada.submit("prereg", script("wide", "crash", attempts=1))
    store.rename(away := store.with_name("away"))
    ada.run("own")
    assert statuses(ada) == ["completed", "missing"]
    assert "not yet in the store" in ada.listener.said[-1]
    assert not store.exists()
    before = local(ada)
    assert "not a folder on this machine" in cli("clean", expect=4).stdout
    assert local(ada) == before

    away.rename(store)
    ada.mirror()
    weights = first(ada).payload.artifacts["weights"].digest
    assert list(held(store)) == [weights]
    good = held(store)[weights]
    (store / "seatledger" / weights).write_bytes(bytes(len(good)))
    assert (ada.clean(dry_run=True).files.count, local(ada)) == (1, before)
    cleaned = ada.clean()
    assert (cleaned.files.count, cleaned.run_folders.count) == (1, 0), "a blocked run may go on"
    assert (local(ada), held(store)) == (before - {weights}, {weights: good})
    assert (ada.fetch_files().files, local(ada)) == (1, before)

    (store / "seatledger" / weights).unlink()
    (store / "seatledger" / weights).symlink_to(study / "artifacts/local" / weights)
    ada.fail("own", "It never works.")
    cleaned = ada.clean()
    assert (cleaned.files.count, cleaned.run_folders.count, local(ada)) == (0, 1, before)
    use(ada, "")
    assert list(ada.clean().kept) == ["the only copy, since the study has no store"]


def test_a_log_is_sent_only_if_the_plan_that_it_ran_under_says_so(ada, bob, code, store):
    ada.submit("prereg", script("a"))
    ada.run("own")
    log = first(ada).payload.artifacts["output"]
    ada.revise("own", "Publish the logs.", document=script("a", store_output=True))
    bob.submit("prereg", plan())
    made = bob.submit("receipt", receipt())
    payload = bob.ask(lambda state: state.admitted(made.body.index))
    bob.submit("receipt", replace(payload, run=replace(payload.run, cell=(1, 1)), artifacts={"weights": log}))
    assert (ada.send_files().files, log.digest in held(store)) == (0, False)
    ada.clean()
    assert log.digest in local(ada)


@pytest.mark.slow
def test_a_run_that_was_unsealed_is_tested_by_another_seat(ada, bob, code, tmp_path, monkeypatch):
    monkeypatch.setenv("MODE", "fast")
    ada.submit("prereg", script("a", "wide", **TESTED))
    ada.run("own", only={"model": "a"})

    class StopAtTheTestStep(Notes):
        def is_cancelled(self):
            return len(list(ada.log(kind="unseal"))) == 2

    with pytest.raises(SeatError, match="cancelled"):
        Seat(ada.study.folder, listener=StopAtTheTestStep()).run("own")
    ada.send_files()
    bob.run("own")
    assert len(started(tmp_path)) == 2, "nothing is trained twice"
    tested = bob.results("own").rows[1].receipt
    assert (tested.seat, tested.payload.metrics, tested.payload.test) == (
        "bob",
        {"accuracy": 0.701},
        {"accuracy": 0.691},
    )
    assert "training's output stayed where it ran" in tested.payload.detail
    assert bob.audit().verdict == "clean", bob.audit().problems


@pytest.mark.parametrize(
    "address",
    [
        "s3://KEY:hunter2/x@bucket",
        "https://hunter2@host/store",
        "sftp://ada:hunter2@host/store",
        "az://box/store?sig=hunter2",
        "simplecache::s3://hunter2",
        "hunter2/relative",
        "memory://hunter2",
    ],
)
def test_a_store_is_a_place_and_holds_no_secret(tmp_path, address):
    seat = Seat.init(tmp_path / "plain", "ada")
    use(seat, "sftp://ada@host:2222/store")
    with pytest.raises(Refused, match="store: ") as refusal:
        use(seat, address)
    assert b"hunter2" not in b"".join([*lines(seat.study.folder), str(refusal.value).encode()])


class Blobs(MemoryFileSystem):
    """Like adlfs, it publishes whatever a file holds when that is closed, and ignores `autocommit`."""

    def _open(self, path, mode="rb", **_):
        return Blob(self, path, mode) if mode == "wb" else super()._open(path)

    def pipe_file(self, path, value):
        super()._open(path, "wb").write(value)


class Blob(AbstractBufferedFile):
    def _upload_chunk(self, final=False):
        self.fs.pipe_file(self.path, self.buffer.getvalue())


@pytest.mark.parametrize("protocol", ["az", "memory"])
def test_an_upload_that_is_cut_is_never_held(protocol, monkeypatch):
    """A file of `memory` can be seen while it is written, as one on an SFTP server can."""
    system = Blobs() if protocol == "az" else MemoryFileSystem()
    monkeypatch.setattr(fsspec.core, "url_to_fs", lambda *_, **__: (system, f"/{protocol}"))
    store = open_store(f"{protocol}://lab")

    def cut():
        yield b"the start"
        assert (store.sizes(), store.size("data")) == ({}, None)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.write("data", cut())
    gc.collect()
    assert system.find(f"/{protocol}") == []
    store.write("data", [b"all ", b"of it"])
    assert (store.sizes(), b"".join(store.read("data"))) == ({"data": 9}, b"all of it")


@pytest.fixture(scope="module")
def s3():
    with s3_server() as system:
        yield system


@pytest.mark.slow
def test_through_s3(s3, ada, bob, corpus, tmp_path, monkeypatch):
    use(ada, "s3://lab/ours")
    ada.revise(
        "own",
        "Share the logs.",
        document=script(
            "a", "b", command=["python3", "read.py", "{data.corpus}"], data=["corpus"], store_output=True
        ),
    )
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        assert ada.run("own", only={"model": "a"}).receipts == {"completed": 1}
    assert "not yet in the store" in ada.listener.said[-1]
    assert not s3.exists("lab/ours")
    assert ada.send_files().files == 4
    assert ada.clean().files.count == 3
    assert local(ada) == set()
    assert bob.replay(first(ada).id, confirm=lambda _: True).agrees
    assert bob.get(first(ada).id, tmp_path / "got").absent == {}
    assert "absent-weights" not in problems(bob)
    assert S3_SECRET.encode() not in b"".join(lines(bob.study.folder))

    def failing():
        yield b"the start"
        raise Unavailable("cut off")

    with pytest.raises(Unavailable, match="cut off"):
        open_store("s3://lab/ours").write("partial", failing())
    assert not s3.exists("lab/ours/seatledger/partial")


@pytest.mark.stress
def test_a_file_of_several_parts_through_s3(s3):
    store, content = open_store("s3://lab/large"), [os.urandom(1 << 20) for _ in range(120)]
    store.write("large", content)
    assert b"".join(store.read("large")) == b"".join(content)
    assert store.sizes() == {"large": 120 << 20}


@pytest.mark.stress
def test_the_engine_replays_tests_and_transfers_in_another_clone(s3, ada, bob):
    use(ada, "s3://lab/engine")
    ada.data.fetch("digits")
    ada.submit("check", Check(name="x0", source=pins.source().digest, passed=True))
    small = {
        "name": "small",
        "hypothesis": "It learns.",
        "engine": True,
        "axes": {"rule": ["bp"], "network": ["microcnn2"]},
        "settings": {"data": "digits", "steps": 60, "batch_size": 32},
        "metric": {"name": "accuracy", "goal": "max"},
        "stages": [{"name": "x2", "seeds": [1, 2], "test": True}],
    }
    ada.submit("prereg", small)

    class StopAtTheTestStep(Notes):
        def is_cancelled(self):
            return len(list(ada.log(kind="unseal"))) == 2

    with pytest.raises(SeatError, match="cancelled"):
        Seat(ada.study.folder, listener=StopAtTheTestStep()).run("small")
    ada.send_files()
    assert bob.run("small").receipts == {"completed": 1}
    assert any("fetching the weights of" in it for it in bob.listener.said)
    assert bob.replay(first(bob, "small").id).agrees
    assert bob.audit().verdict == "clean"
    onward = {
        "name": "onward",
        "axes": small["axes"] | {"transfer": ["probe"]},
        "transfer": {"plan": "small", "stage": "x2"},
    }
    bob.submit("prereg", small | onward | {"stages": [{"name": "x1", "seeds": [1]}]})
    bob.run("onward")
    assert first(bob, "onward").payload.evidence.origin == first(bob, "small").id


def test_data_that_cannot_be_read_is_not_taken_for_data_that_is_elsewhere(ada, corpus, store, tmp_path):
    (loop := tmp_path / "corpus/loop").symlink_to("loop")
    assert "corpus/loop" in ada.send_files().problems[0]
    loop.unlink()
    (tmp_path / "corpus").rename(tmp_path / "aside")
    assert (ada.send_files().problems, held(store)) == ([], {})
    (tmp_path / "aside").rename(tmp_path / "corpus")
    assert ada.send_files().files == 1
