"""A real two-node cluster on loopback. Each node has one CPU and its own store; the second has two GPUs."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from cells import STAND_INS, FakeGpus, commit, device_request, ending, gone, job, run, script_job, until
from msgspec.structs import replace
from searches import edit, search

from seatledger.charter import InputError, Unavailable
from seatledger.charter.plans.plan import DataPin, Pins
from seatledger.engine.command import input_digest
from seatledger.engine.data.store import Split, save
from seatledger.engine.events import Advanced, Interrupted
from seatledger.engine.executors import open_executor
from seatledger.engine.executors.local.messages import Timeouts
from seatledger.engine.sandbox import obstacle
from support import problems

ray = pytest.importorskip("ray")

from ray._private.node import Node  # noqa: E402
from ray._private.parameter import RayParams  # noqa: E402
from ray._private.utils import write_ray_address  # noqa: E402

from seatledger.engine.executors.ray.executor import RayExecutor  # noqa: E402


def opened(**changes):
    return RayExecutor(device_request(**{"device": "cpu"} | changes), "", Timeouts(grace=2))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    # Ray's sockets need a short path.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(dir="/tmp") as short:
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setenv("RAY_TMPDIR", short)
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 1, "GPU": 0}')
        patch.setenv("SEAT_RAY_CACHE", str(folder / "head"))
        # Without these, a node that joins asks the routing table for the way to a public address.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_worker_niceness", "0")
        # The API server would query cloud metadata addresses.
        patch.setattr(Node, "start_api_server", lambda *_, **__: None)
        with ray.init("local", include_dashboard=False, log_to_driver=False):
            patch.delenv("RAY_OVERRIDE_RESOURCES")
            patch.setenv("SEAT_RAY_CACHE", str(folder / "second"))
            gpus = FakeGpus(patch, folder, [{"uuid": "GPU-aa10"}, {"uuid": "GPU-bb20"}])
            settings = RayParams(
                gcs_address=ray.get_runtime_context().gcs_address,
                node_ip_address="127.0.0.1",
                num_cpus=1,
                num_gpus=2,
                object_store_memory=100 << 20,
                node_manager_port=0,
                dashboard_agent_listen_port=None,
                include_log_monitor=False,
            )
            second = Node(settings, head=False, shutdown_at_exit=False, spawn_reaper=False)
            try:
                until(lambda: ray.cluster_resources().get("CPU") == 2)
                yield SimpleNamespace(folder=folder, second=second, gpus=gpus)
            finally:
                second.kill_all_processes(check_alive=False, allow_graceful=False)


def test_an_address_that_cannot_serve_is_refused_at_once(monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setattr(ray, "is_initialized", lambda: False)
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(Unavailable, match="no Ray cluster answers"):
            opened()
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1")
    with pytest.raises(InputError, match="HOST:PORT"):
        opened()


@pytest.mark.parametrize(
    ("address", "error"), [("", Unavailable), ("auto", Unavailable), ("local", InputError)]
)
def test_with_no_cluster_the_seat_starts_none_and_says_how_to(monkeypatch, tmp_path, address, error):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(error, match="ray start --head"):
        opened()


@pytest.mark.slow
def test_a_node_with_other_code_is_left_out(cluster, monkeypatch):
    monkeypatch.setattr("seatledger.engine.executors.ray.pool.install_digest", lambda: "a" * 64)
    with pytest.raises(Unavailable, match="another version of seatledger"):
        opened()


def test_the_cluster_of_these_tests_stays_on_loopback(cluster):
    assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
    commands = [" ".join(child.cmdline()) for child in psutil.Process().children() if not gone(child.pid)]
    assert any("gcs_server" in command for command in commands)
    assert not any("dashboard/dashboard.py" in command for command in commands)


def test_engine_results_equal_the_local_executors(cluster, tmp_path):
    random = np.random.default_rng(0)
    splits = [Split(random.integers(0, 256, (n, 8, 8, 1), np.uint8), np.arange(n) % 2) for n in (128, 32)]
    data = save(tmp_path / "store", "images", ["even", "odd"], *splits, "")
    values = {"rule": "fa", "network": "minicnn", "data": "noise", "epochs": 1, "batch_size": 16}
    options = {"allowed": lambda _: True, "engine": True, "device": "cpu", "jobs": 1}
    seen = []
    with open_executor("local", **options) as local, open_executor("ray", **options) as on_ray:
        for name, executor in (("local", local), ("ray", on_ray)):
            train = job(tmp_path / name, values=values, data={"noise": str(data.path)})
            trained = run(executor, train).result
            tested = run(executor, replace(train, phase="test")).result
            assert all(Path(path).is_relative_to(tmp_path / name) for path in trained.files.values())
            files = [Path(trained.files[role]).read_bytes() for role in ("weights", "environment")]
            seen.append((trained.status, trained.metrics, trained.evidence, tested.metrics, files))
    assert seen[0] == seen[1]
    assert seen[0][0] == "completed"


@pytest.mark.slow
def test_a_cell_gets_only_an_authorized_gpu_that_is_free(cluster, tmp_path):
    with pytest.raises(Unavailable, match=r"GPU-aa10 .* is not authorized"):
        opened(device="cuda", allowed=lambda _: False)
    foreign = cluster.gpus.compute("GPU-bb20", os.getpid())
    with opened(device=None, allowed=lambda device: device.uuid == "GPU-bb20") as executor:
        assert executor.capacity == 1
        until(lambda: executor.acquire() or "foreign process" in executor.waiting_reason())
        assert executor.acquire() is None
        foreign.unlink()
        script = "print(os.environ['CUDA_VISIBLE_DEVICES']); report(accuracy=1)"
        result = run(executor, script_job(tmp_path, script)).result
        until(lambda: ray.available_resources().get("GPU") == 1)
    assert Path(result.files["output"]).read_text() == "GPU-bb20\n"
    assert (result.evidence.device.uuid, result.evidence.shared) == ("GPU-bb20", False)


def test_a_cell_gets_several_gpus_of_one_node(cluster, tmp_path):
    with pytest.raises(Unavailable, match="takes 3 whole GPUs"):
        opened(device=None, gpus=3)
    with opened(device=None, gpus=2) as executor:
        slot = until(lambda: executor.acquire(2))
        assert (executor.capacity, ray.available_resources().get("GPU", 0)) == (1, 0)
        executor.start(
            slot, script_job(tmp_path, "print(os.environ['CUDA_VISIBLE_DEVICES']); report(accuracy=1)")
        )
        result = ending(executor).result
        executor.release(slot)
        assert len(executor.acquire(1).devices) == 1
    assert sorted(Path(result.files["output"]).read_text().strip().split(",")) == ["GPU-aa10", "GPU-bb20"]


@pytest.mark.slow
def test_an_input_or_a_folder_that_cannot_be_used_needs_repair(cluster, tmp_path):
    work = script_job(tmp_path, "report(accuracy=1)")
    (tmp_path / "file").touch()
    other = Pins(source=work.pins.source, data={"corpus": DataPin(digest="a" * 64, test="a" * 64)})
    with opened(jobs=1) as executor:
        for cause, change in {
            "source is missing": {"repository": str(tmp_path / "moved")},
            "'corpus' is missing": {"data": {"corpus": str(tmp_path / "moved")}},
            "not what the plan pins": {"data": {"corpus": str(tmp_path / "file")}, "pins": other},
            "cannot be written": {"folder": str(tmp_path / "file/run")},
        }.items():
            slot = until(executor.acquire)
            executor.start(slot, replace(work, **change))
            ended = ending(executor)
            executor.release(slot)
            assert (ended.needs_repair, cause in ended.cause, "/" in ended.cause) == (True, True, False)


@pytest.mark.skipif(bool(obstacle()), reason="needs bubblewrap")
@pytest.mark.slow
def test_a_node_gets_inputs_hides_sealed_data_and_sends_back_what_is_beside_the_code(cluster, tmp_path):
    script = """
        paths = (sys.argv[1], *output.parents[2].glob("*/sealed"))
        seen = sum(subprocess.run(["cat", path]).returncode == 0 for path in paths)
        if not Path("model").exists():
            Path("model").write_text(Path("tokens.bin").read_text())
        report(accuracy=int(Path("model").read_text()), seen=seen)
    """
    (sealed := tmp_path / "sealed").write_text("answers")
    work = script_job(tmp_path, script, sealed, files={".gitignore": "*.bin"}, data={"test": str(sealed)})
    (tmp_path / "code/tokens.bin").write_text("7")
    pinned = replace(work.pins, inputs={"*.bin": input_digest(tmp_path / "code", ["tokens.bin"])})
    inputs = {"inputs": {"*.bin": ["tokens.bin"]}, "inputs_root": str(tmp_path / "code")}
    work = replace(work, pins=pinned, sealed=work.data, **inputs)
    with opened() as executor:
        assert run(executor, work).result.metrics == {"accuracy": 7, "seen": 0}
        assert (tmp_path / "run/beside/model").read_text() == "7"
        test = replace(work, phase="test", command=[*work.command[:-1], "{data.test}"])
        tested = run(executor, test).result.metrics
    assert (tested["accuracy"], tested["seen"] > 0) == (7, True)


RESUMING = """
    corpus = Path(os.environ["SEAT_DATA_CORPUS"])
    if (output / "checkpoint").exists():
        print(corpus)
        report(accuracy=len((corpus / "linked").read_text()))
    else:
        signal.signal(signal.SIGTERM, lambda *_: ((output / "checkpoint").touch(), sys.exit(1)))
        (output / f"pid-{os.getpid()}").touch()
        time.sleep(120)
"""


DRIVER = """
import signal, sys
sys.path[0] = sys.argv[1]
from cells import *
from seatledger.engine.executors import open_executor
executor = open_executor("ray", allowed=lambda _: True, engine=False, device="cpu", jobs=1)
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
script = "(output / f'orphan-{os.getpid()}').touch(); time.sleep(120)"
executor.start(until(executor.acquire), script_job(Path.cwd(), script))
time.sleep(120)
"""


@pytest.mark.parametrize("by", ["variable", "file"])
def test_a_seat_joins_the_running_cluster_and_its_cells_die_with_it(cluster, tmp_path, by):
    address = ray.get_runtime_context().gcs_address
    variables = os.environ | {"RAY_ADDRESS": address if by == "variable" else ""}
    if by == "file":
        # As `ray start` does.
        write_ray_address(address)
    with subprocess.Popen(
        [sys.executable, "-c", DRIVER, STAND_INS.parent], cwd=tmp_path, env=variables
    ) as seat:
        try:
            [mark] = until(lambda: list(cluster.folder.glob("*/*/run/output/orphan-*")), 60)
        finally:
            seat.kill()
    until(lambda: gone(int(mark.name.removeprefix("orphan-"))))
    mark.unlink()


@pytest.mark.slow
def test_the_nodes_race_a_candidate(cluster, ada, hunt):
    ada.submit("prereg", search())
    edit(hunt, 0.7)
    raced = ada.propose("hunt", "A step", run=True, executor="ray", device="cpu")
    assert (raced.outcome, raced.score) == ("promoted", pytest.approx(0.7, abs=0.01))
    assert problems(ada) == ["allowed-access", "missing-runs"]


@pytest.mark.slow
def test_a_lost_node_is_an_interruption_and_a_checkpoint_moves_to_another(cluster, tmp_path):
    """Last, since the second node does not come back."""
    corpus = commit(tmp_path / "corpus", {"text": "to be"})
    (corpus / "linked").symlink_to(corpus / "text")
    work = script_job(tmp_path, RESUMING, data={"corpus": str(corpus)})

    def waiting(node):
        return [int(mark.name[4:]) for mark in (cluster.folder / node).glob("*/run/output/pid-*")]

    with opened() as executor:
        assert executor.capacity == 2
        slots = [until(executor.acquire), until(executor.acquire)]
        for slot in slots:
            executor.start(slot, replace(work, folder=str(tmp_path / str(slot.number))))
        until(lambda: waiting("head") and waiting("second"))
        assert {psutil.Process(*waiting(node)).nice() for node in ("head", "second")} == {os.nice(0)}
        cluster.second.kill_all_processes(check_alive=False, allow_graceful=False)
        [(lost, ended)] = until(lambda: [it for it in executor.poll(60) if not isinstance(it[1], Advanced)])
        assert (type(ended), ended.needs_repair, "was lost" in ended.cause) == (Interrupted, False, True)
        until(lambda: gone(*waiting("second")))
        [survivor] = set(slots) - {lost}
        for slot in slots:
            executor.release(slot)
        # What the stopped cell saved is now on the driver, and nowhere else.
        folder = tmp_path / str(survivor.number)
        assert (folder / "output/checkpoint").exists()
        until(lambda: not waiting("head"))
        result = run(executor, replace(work, folder=str(folder))).result
    assert (result.metrics, result.evidence.source) == ({"accuracy": 5}, work.pins.source.digest)
    assert Path(result.files["output"]).read_text().startswith(str(cluster.folder / "head"))
