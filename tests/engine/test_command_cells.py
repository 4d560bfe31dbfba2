import json
import sys
import tarfile
from pathlib import Path

import psutil
import pytest
from cells import ISOLATIONS, commit, device_request, ending, gone, isolate, run, script_job, until
from msgspec.structs import replace

from seatledger.charter.entries.values import digest
from seatledger.charter.plans.plan import Pins
from seatledger.engine.command import pin_source
from seatledger.engine.data import fingerprint
from seatledger.engine.events import Interrupted
from seatledger.engine.executors.local.executor import LocalExecutor
from seatledger.engine.executors.local.messages import Timeouts
from seatledger.engine.job import checkpoint_files


def opened():
    return LocalExecutor(device_request(device="cpu"), "", Timeouts(grace=0.5, signal=0.1))


@pytest.fixture(scope="module", params=ISOLATIONS)
def executor(request):
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, request.param)
        for name in ("SEAT_HOME", "SEAT_NAME", "SEAT_STUDY", "SEAT_DATA_OLD", "API_TOKEN"):
            monkeypatch.setenv(name, "hunter2")
        made = opened()
    with made:
        yield made


def text(result, role):
    return Path(result.files[role]).read_text()


def test_what_a_command_is_told_and_what_is_recorded(executor, tmp_path):
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("to be")
    script = """
        print(json.dumps({"arguments": sys.argv[1:], "variables": dict(os.environ)}))
        ballast = b"x" * 2**27
        report(accuracy=0.5, size=len(Path(os.environ["SEAT_DATA_MY_TEXT"]).read_text()), note="hunter2")
    """
    values = {"model": "wide; echo $HOME", "lr": 0.1}
    arguments = ["{model}", "--lr={lr}", "{stage}/{seed}"]
    job = script_job(
        tmp_path, script, *arguments, values=values, data={"my-text": str(corpus)}, time_limit=60
    )
    result = run(executor, job).result
    told = json.loads(text(result, "output"))
    assert told["arguments"] == ["wide; echo $HOME", "--lr=0.1", "select/1"]
    ours = {name for name in told["variables"] if name.startswith("SEAT_")}
    assert ours == {"SEAT_METRICS", "SEAT_OUTPUT", "SEAT_DATA_MY_TEXT"}
    assert [told["variables"][name] for name in ("API_TOKEN", "OMP_NUM_THREADS")] == ["hunter2", "1"]
    assert (result.status, result.metrics) == ("completed", {"accuracy": 0.5, "size": 5})
    evidence = result.evidence
    assert (evidence.source, evidence.settings) == (job.pins.source.digest, digest(values))
    assert evidence.data == {"my-text": fingerprint(corpus).digest}
    assert (evidence.dirty, evidence.time_limit, evidence.threads) == ([], 60, 1)
    assert 2**27 < result.costs["peak_allocated_bytes"] < 2**29
    assert 0 < result.costs["wall_seconds"] < 60
    assert "hunter2" not in repr(result) + text(result, "environment")


def test_the_team_goes_on_working_while_a_cell_runs(executor, tmp_path):
    script = """
        (output / "started").touch()
        while not (output / "go").exists():
            time.sleep(0.01)
        import model
        report(accuracy=model.accuracy)
    """
    job = script_job(tmp_path, script, files={"model.py": "accuracy = 1"})
    commit(tmp_path / "code", {"model.py": "accuracy = 2"})
    slot = executor.acquire()
    executor.start(slot, job)
    until((tmp_path / "run/output/started").exists)
    commit(tmp_path / "code", {"model.py": "accuracy = 3"})
    (tmp_path / "code/model.py").write_text("accuracy = 4")
    (tmp_path / "run/output/go").touch()
    result = ending(executor).result
    executor.release(slot)
    assert (result.metrics, result.evidence.dirty) == ({"accuracy": 1}, [])


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_a_project_on_the_import_path_is_imported_as_pinned(tmp_path, monkeypatch, isolation):
    isolate(monkeypatch, isolation)
    files = {"src/model.py": "accuracy = 1"}
    job = script_job(tmp_path, "import model; report(accuracy=model.accuracy)", files=files)
    (tmp_path / "code/src/model.py").write_text("accuracy = 2")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "code/src"))
    with opened() as executor:
        assert run(executor, job).result.metrics == {"accuracy": 1}


def test_a_command_starts_in_its_folder_with_an_interpreter_that_git_ignores(executor, tmp_path):
    job = script_job(tmp_path, "report(accuracy=1)", files={".gitignore": "venv"})
    folder = tmp_path / "code/plans"
    (folder / "venv").mkdir(parents=True)
    (folder / "venv/python").symlink_to(sys.executable)
    pins = Pins(source=pin_source(folder, [])[0])
    job = replace(job, pins=pins, command=["venv/python", "../train.py"])
    assert run(executor, job).result.metrics == {"accuracy": 1}
    astray = Pins(source=replace(pins.source, folder="../.."))
    assert "not inside its source" in run(executor, replace(job, pins=astray)).cause


def test_a_crash_keeps_output_out_of_its_cause_and_leaves_no_stale_metrics(executor, tmp_path):
    script = """
        if not (output / "checkpoint").exists():
            (output / "checkpoint").touch()
            report(accuracy=1)
            sys.exit("token " + os.environ["API_TOKEN"])
    """
    job = script_job(tmp_path, script)
    first, second = run(executor, job), run(executor, job)
    assert (first.cause, first.kind, first.local_detail) == ("exit status 1", 1, "token hunter2\n")
    assert ("wrote no metrics" in second.cause, "No number was seen" in second.local_detail) == (True, True)
    missing = run(executor, replace(job, command=["no-such-program"]))
    assert (missing.needs_repair, "no-such-program" in missing.local_detail) == (True, True)
    assert missing.cause == "the command cannot be started (No such file or directory)"


def test_the_test_phase_sees_exactly_the_weights(executor, tmp_path):
    script = """
        if sys.argv[1] == "train":
            (output / "nested").mkdir(exist_ok=True)
            (output / "nested/model").write_text("0.75")
            if not (output / "last").exists():
                (output / "last").symlink_to(output / "nested/model")
        report(accuracy=float((output / "last").read_text()), files=len(list(output.rglob("*"))))
        if sys.argv[1] == "test":
            (output / "predictions").touch()
    """
    train = script_job(tmp_path, script, "train")
    test = replace(train, phase="test", command=[*train.command[:-1], "test"])
    assert "no weights" in run(executor, test).cause
    trained = run(executor, train).result
    weights = Path(trained.files["weights"]).read_bytes()
    (tmp_path / "run/output/nested/model").write_text("0.99")
    (tmp_path / "run/output/planted").touch()
    assert run(executor, test).result.metrics == {"accuracy": 0.75, "files": 3}
    elsewhere = run(executor, replace(train, folder=str(tmp_path / "elsewhere"))).result
    assert (
        Path(elsewhere.files["weights"]).read_bytes()
        == weights
        == Path(trained.files["weights"]).read_bytes()
    )


def test_what_is_written_beside_the_code_lasts_across_attempts_and_reaches_the_test(executor, tmp_path):
    script = """
        import model
        if not Path("logs/epoch").exists():
            Path("logs").mkdir()
            Path("logs/epoch").write_text("1")
            Path("tracked").write_text("2")
            os.remove("deleted")
            (output / f"pid-{os.getpid()}").touch()
            time.sleep(120)
        report(accuracy=int("".join(open(name).read() for name in ("logs/epoch", "tracked", "deleted"))))
    """
    job = script_job(tmp_path, script, files={"tracked": "0", "deleted": "3", "model.py": ""})
    slot = executor.acquire()
    executor.start(slot, job)
    [mark] = until(lambda: list(tmp_path.glob("run/output/pid-*")))
    cell = psutil.Process(int(mark.name.removeprefix("pid-")))
    cell.parent().kill()
    assert isinstance(ending(executor), Interrupted)
    executor.release(slot)
    assert sorted(file.name for file in checkpoint_files(tmp_path / "run")) == ["epoch", mark.name, "tracked"]
    trained = run(executor, job).result
    assert (trained.metrics, trained.evidence.dirty) == ({"accuracy": 123}, [])
    (tmp_path / "run/beside/logs/epoch").write_text("9")
    assert run(executor, replace(job, phase="test")).result.metrics == {"accuracy": 123}
    assert (tmp_path / "code/tracked").read_text() == "0"
    # Where a revision has changed the tracked file since, the pinned one is what runs.
    revised = Pins(source=pin_source(commit(tmp_path / "code", {"tracked": "7"}), [])[0])
    assert run(executor, replace(job, phase="test", pins=revised)).result.metrics == {"accuracy": 173}


def test_nothing_about_its_output_costs_a_finished_run(executor, tmp_path):
    script = """
        import shutil
        shutil.rmtree(output)
        output.mkdir()
        (output / "best").symlink_to(Path("train.py").resolve())
        (output / "broken").symlink_to("nothing")
        os.mkfifo(output / "pipe")
        os.mkfifo("pipe")
        for root in (bytes(output), b"."):
            os.mkdir(root + b"/shut")
            os.close(os.open(root + b"/shut/caf\\xe9", os.O_CREAT, 0))
            os.chmod(root + b"/shut", 0)
        report(accuracy=1)
    """
    result = run(executor, script_job(tmp_path, script)).result
    assert (result.status, result.detail.endswith("kept only as links: 1")) == ("completed", True)
    with tarfile.open(result.files["weights"]) as weights:
        assert weights.getnames() == ["best", "broken", "shut/caf\udce9", ".seat/beside/shut/caf\udce9"]


WITH_CHILDREN = """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    apart = sys.platform == "linux"
    children = [subprocess.Popen(["sleep", "120"], start_new_session=own) for own in (False, apart)]
    report(accuracy=0.25, first=children[0].pid, second=children[1].pid)
    time.sleep(float(sys.argv[1]))
"""


@pytest.mark.parametrize(("seconds", "limit", "status"), [(0, None, "completed"), (120, 1.0, "timeout")])
def test_all_that_a_command_started_ends_with_it(executor, tmp_path, seconds, limit, status):
    result = run(executor, script_job(tmp_path, WITH_CHILDREN, seconds, time_limit=limit)).result
    assert (result.status, result.metrics["accuracy"]) == (status, 0.25)
    assert gone(result.metrics["first"])
    assert gone(result.metrics["second"])


def test_the_time_limit_spans_attempts_that_resume(executor, tmp_path):
    script = "(output / 'checkpoint').touch(); time.sleep(0.6); sys.exit(1)"
    job = script_job(tmp_path, script)
    assert run(executor, job).cause == "exit status 1"
    result = run(executor, replace(job, time_limit=1.0)).result
    assert (result.status, result.metrics) == ("timeout", {})
    assert result.costs["wall_seconds"] >= 1.0
