import os
import subprocess
import sys

import psutil
import pytest
from cells import FakeGpus, device_request, ending, run, script_job, until
from msgspec.structs import replace

from seatledger.charter import InputError, Unavailable
from seatledger.engine.executors import open_executor
from seatledger.engine.executors.choice import survey
from seatledger.engine.host import devices
from seatledger.engine.host.turns import Turns

CARDS = [
    {"uuid": "GPU-aa10"},
    {"uuid": "GPU-ffff", "withheld": True},
    {"uuid": "GPU-aa20", "model": "Tesla K80", "capability": [3, 7]},
    {"uuid": "GPU-cc30", "capability": [8, 6], "instances": [{"uuid": "MIG-d1"}, {"uuid": "MIG-d2"}]},
]
# Above the largest process id that Linux or macOS gives out.
HOST_PID = 2**22 + 1


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    return FakeGpus(monkeypatch, tmp_path, CARDS)


@pytest.fixture
def stranger():
    """The id of a live process that is no descendant of this one."""
    return os.getppid()


def visible():
    return [gpu.uuid for gpu in devices.visible_gpus()]


def chosen(engine=False, **changes):
    asked = device_request(**changes)
    [found] = asked.choose([survey(with_gpus=asked.with_gpus, engine=engine)])
    return [device.uuid or device.kind for device in found]


def test_all_cards_and_instances_are_visible_by_default(gpus):
    assert visible() == ["GPU-aa10", "GPU-aa20", "MIG-d1", "MIG-d2"]
    assert devices.visible_gpus()[1].model == "Tesla K80"


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("1, 0", ["GPU-aa20", "GPU-aa10"]),
        ("0,-1,1", ["GPU-aa10"]),
        ("1,9,0", ["GPU-aa20"]),
        ("0,1,0", []),
        ("GPU-aa2,GPU-aa10", ["GPU-aa20", "GPU-aa10"]),
        ("GPU-aa", []),
        ("GPU-ffff", []),
        ("MIG-d2,MIG-d1", ["MIG-d2", "MIG-d1"]),
        ("MIG-GPU-cc30/2/0", ["MIG-d2"]),
        ("2", ["MIG-d1"]),
    ],
)
def test_cuda_visible_devices(gpus, monkeypatch, listed, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert visible() == expected


def test_a_slurm_job_gets_only_its_allocation(gpus, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert (visible(), devices.usable_cores()) == ([], 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert visible() == ["GPU-aa20"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"device": "cuda:1"}, ["GPU-aa20"]),
        ({"device": "gpu-AA1"}, ["GPU-aa10"]),
        ({"device": "cpu"}, ["cpu"]),
        ({"policy": "cpu"}, ["cpu"]),
        ({"allowed": lambda device: device.uuid == "MIG-d2"}, ["MIG-d2"]),
        ({"allowed": lambda device: device.kind == "cpu"}, ["cpu"]),
    ],
)
def test_choice(gpus, changes, expected):
    assert chosen(**changes) == expected


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"allowed": lambda _: False}, Unavailable, "GPU-aa10 .* not authorized.*cpu .* not authorized"),
        ({"allowed": lambda device: device.kind == "cpu", "policy": "gpu"}, Unavailable, "not authorized"),
        ({"device": "cuda:9"}, Unavailable, "cuda:9 is not among GPU-aa10"),
        ({"device": "mps"}, Unavailable, "mps is not among"),
        ({"device": "GPU-aa"}, InputError, "several GPUs"),
        ({"device": "tpu"}, InputError, "none of cpu, cuda"),
        ({"device": "cuda", "policy": "cpu"}, InputError, "against the plan"),
        ({"device": "cpu", "policy": "gpu"}, InputError, "against the plan"),
        ({"jobs": 0}, InputError, "at least 1"),
    ],
)
def test_a_choice_that_can_never_serve_says_why(gpus, changes, error, message):
    with pytest.raises(error, match=message):
        chosen(**changes)


def test_engine_cells_get_only_gpus_that_torch_has_kernels_for(gpus, monkeypatch, tmp_path):
    (tmp_path / "torch.py").write_text(
        "import os\nfrom types import SimpleNamespace as N\n"
        "cuda = N(get_arch_list=os.environ['BUILT_FOR'].split)\nbackends = N(mps=N(is_available=bool))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("BUILT_FOR", "sm_75 sm_80 sm_90a compute_120")
    assert chosen(engine=True) == ["GPU-aa10", "MIG-d1", "MIG-d2"]
    monkeypatch.setenv("BUILT_FOR", "")
    assert chosen(engine=True) == ["cpu"]
    with pytest.raises(Unavailable, match="cannot be used by the installed torch"):
        chosen(engine=True, policy="gpu")


def test_the_lock_holds_across_processes_and_dies_with_its_holder(gpus):
    gpu = devices.visible_gpus()[0]
    hold = (
        "from seatledger.engine.host.devices import *; GpuLock(visible_gpus()[0]); print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        with pytest.raises(devices.Busy, match=rf"held by another run \(process {holder.pid}\)"):
            devices.GpuLock(gpu)
        # To a watcher, the holder's own work is not foreign.
        work = gpus.compute(gpu.uuid, holder.pid)
        gpus.compute(gpu.uuid, os.getpid())
        assert [each.pid for each in devices.foreign_processes(gpu)] == [os.getpid()]
        holder.kill()
    work.unlink()
    devices.GpuLock(gpu).release()
    assert (gpus.folder / "seatledger-GPU-aa10.lock").stat().st_mode & 0o777 == 0o666


def test_in_a_container_one_unknown_process_is_taken_for_the_cell(gpus):
    gpu = devices.visible_gpus()[0]
    lock = devices.GpuLock(gpu)
    gpus.compute(gpu.uuid, HOST_PID)
    assert devices.foreign_processes(gpu) == []
    gpus.compute(gpu.uuid, HOST_PID + 1)
    assert len(devices.foreign_processes(gpu)) == 1
    lock.release()
    with pytest.raises(devices.Busy, match=f"foreign process {HOST_PID}, {HOST_PID + 1}"):
        devices.GpuLock(gpu)


def test_a_desktop_daemon_does_not_hold_the_gpu_but_a_job_that_draws_does(gpus, stranger):
    gpu = devices.visible_gpus()[0]
    gpus.compute(gpu.uuid, stranger, draws=True, memory=260 * 2**20)
    gpus.compute(gpu.uuid, HOST_PID, draws=True, memory=176 * 2**20)
    lock = devices.GpuLock(gpu)
    gpus.compute(gpu.uuid, HOST_PID + 1)
    assert devices.foreign_processes(gpu) == []
    lock.release()
    for how in ({"draws": True, "memory": 6 * 2**30}, {"memory": 260 * 2**20}):
        gpus.compute(gpu.uuid, stranger, **how)
        with pytest.raises(devices.Busy, match=f"foreign process {stranger}, {HOST_PID + 1}$"):
            devices.GpuLock(gpu)


def test_under_gvisor_process_1_is_the_cell(gpus):
    gpu = devices.visible_gpus()[0]
    gpus.compute(gpu.uuid, 1, times=2)
    first = devices.GpuProcess(1, 2**30)
    assert devices.gpu_processes(gpu, psutil.Process()) == ([first], [])
    # Before a cell, or beside one that is listed under its own id, it is somebody else's work.
    with pytest.raises(devices.Busy, match=r"foreign process 1$"):
        devices.GpuLock(gpu)
    gpus.compute(gpu.uuid, os.getpid())
    assert devices.gpu_processes(gpu, psutil.Process())[1] == [first]


def test_work_waits_for_a_gpu_and_says_why(gpus, monkeypatch, stranger):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    foreign = gpus.compute("GPU-aa10", stranger)
    options = {"allowed": lambda _: True, "engine": False}
    with open_executor("local", **options) as first, open_executor("local", **options) as second:
        assert first.capacity == 2
        slot = first.acquire()
        assert slot.device.uuid == "GPU-aa20"
        assert second.acquire() is None
        assert f"in use by foreign process {stranger}" in second.waiting_reason()
        assert "held by another run" in second.waiting_reason()
        first.release(slot)
        foreign.unlink()
        assert {second.acquire().device.uuid, second.acquire().device.uuid} == {"GPU-aa10", "GPU-aa20"}


def test_a_run_takes_all_its_gpus_or_none_and_small_runs_cannot_starve_it(gpus, monkeypatch, stranger):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    both = [replace(gpu, model="alike") for gpu in devices.visible_gpus()]
    small, large, other = Turns(), Turns(), Turns()
    with small.take(both, 1)[1]:
        for waiting, reason in ((large, "GPU-aa10.* is held"), (other, "is reserved")):
            with pytest.raises(devices.Busy, match=f"needs 2 GPUs at once; .*{reason}"):
                waiting.take(both, 2)
    with pytest.raises(devices.Busy, match=r"GPU-aa10.* is reserved.*GPU-aa20.* is reserved"):
        small.take(both, 1)
    with large.take(both, 2)[1], pytest.raises(devices.Busy, match=r"GPU-aa10.* is held.*GPU-aa20.* is held"):
        other.take(both, 2)
    # Nothing is kept idle for a run that a stranger holds up.
    gpus.compute("GPU-aa10", stranger)
    with pytest.raises(devices.Busy, match="foreign"):
        other.take(both, 2)
    taken, locks = small.take(both, 1)
    locks.close()
    assert taken == (both[1],)
    assert devices.alike([both[0], replace(both[1], model="other"), replace(both[1], uuid="MIG-1")], 2) == []


def test_a_run_sees_one_gpu_and_notices_company(gpus, tmp_path, stranger):
    script = """
        mark = Path(sys.argv[1], os.environ["CUDA_VISIBLE_DEVICES"], str(os.getpid()))
        mark.parent.mkdir(exist_ok=True)
        mark.touch()
        time.sleep(1.3)
        mark.unlink()
        report(accuracy=1)
    """
    job = script_job(tmp_path, script, gpus.folder)
    with open_executor("local", allowed=lambda _: True, engine=False, device="cuda:1") as executor:
        alone = run(executor, job).result
        executor.start(executor.acquire(), replace(job, folder=str(tmp_path / "again")))
        until(lambda: any((gpus.folder / "GPU-aa20").iterdir()))
        gpus.compute("GPU-aa20", stranger)
        accompanied = ending(executor).result
    assert (alone.evidence.shared, accompanied.evidence.shared) == (False, True)
    assert alone.evidence.device.uuid == "GPU-aa20"
    assert alone.costs["peak_allocated_bytes"] == 2**30
    assert "nvidia driver: 580.65.06" in (tmp_path / "run" / "environment.txt").read_text()
