"""The devices of this host: which are visible, who holds each GPU, and who else computes on it."""

import fcntl
import os
import platform
import re
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import psutil

from ...charter import Unavailable
from ...charter.entries.payloads import Device

_ASK_TORCH = """
import json, torch
print(json.dumps({"cuda": torch.cuda.get_arch_list(), "mps": torch.backends.mps.is_available()}))
"""

# A remote desktop keeps a compute context for its video encoder, with up to some 500 MiB.
_DESKTOP_BYTES = 2**30


class GpuProcess(msgspec.Struct, frozen=True):
    pid: int
    # Bytes of GPU memory; 0 where the driver does not say.
    memory: int


class _Card(msgspec.Struct, frozen=True):
    uuid: str
    # The card itself, or in MIG mode its instances, each under its "GPU instance/compute instance" ids.
    parts: dict[str, Device]


class _TorchSupport(msgspec.Struct, frozen=True):
    # Such as "sm_80" or "compute_90". Empty unless this build of torch works with the driver.
    cuda: list[str]
    mps: bool


@cache
def cpu() -> Device:
    if sys.platform == "darwin":
        model = subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    else:
        # ARM kernels give a part number where others give a name.
        listing = Path("/proc/cpuinfo").read_text()
        name = re.search(r"^model name\s*:(.+)", listing, re.MULTILINE)
        part = re.search(r"^CPU part\s*:(.+)", listing, re.MULTILINE)
        model = name[1] if name else platform.machine() + (part[1] if part else "")
    return Device(kind="cpu", model=" ".join(model.split()), host=socket.gethostname())


def usable_cores() -> int:
    """The cores that this process may use, within its affinity, container quota and Slurm allocation."""
    limits = [os.cpu_count() or 1]
    if sys.platform == "linux":
        limits.append(len(os.sched_getaffinity(0)))
        with suppress(OSError, ValueError):
            quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
            limits.append(quota // period)
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ["SLURM_CPUS_ON_NODE"]))
    return max(1, min(limits))


def visible_gpus() -> list[Device]:
    """The GPUs that this process may use, in the order in which CUDA would number them."""
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return [msgspec.structs.replace(cpu(), kind="mps")]
    cards = _cards()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        # Slurm sets the variable for a job that was given GPUs, so a job without it was given none.
        return [] if "SLURM_JOB_ID" in os.environ else [gpu for card in cards for gpu in card.parts.values()]
    visible: list[Device] = []
    for name in listed.split(","):
        # CUDA stops at the first entry that it cannot use, and sees nothing if one is repeated.
        if len(found := _named(name.strip(), cards)) != 1:
            break
        if found[0] in visible:
            return []
        visible += found
    return visible


def _named(name: str, cards: list[_Card]) -> list[Device]:
    if by_ids := re.fullmatch(r"MIG-(GPU-[^/]+)/(\d+/\d+)", name):
        uuid, ids = by_ids.groups()
        return [card.parts[ids] for card in cards if card.uuid.startswith(uuid) and ids in card.parts]
    if name.startswith("MIG-"):
        return [gpu for card in cards for gpu in card.parts.values() if gpu.uuid.startswith(name)]
    if index := re.match(r"\d+", name):
        cards = cards[int(index[0]) :][:1]
    else:
        cards = [card for card in cards if name.startswith("GPU-") and card.uuid.startswith(name)]
    # A card in MIG mode stands for its first instance.
    return [gpu for card in cards for gpu in list(card.parts.values())[:1]]


@contextmanager
def _nvml() -> Iterator[Any]:
    import pynvml

    pynvml.nvmlInit()
    try:
        yield pynvml
    finally:
        pynvml.nvmlShutdown()


def _unanswered() -> suppress:
    """Skips a block that NVML cannot answer: there is no driver, no such feature or no permission."""
    import pynvml

    return suppress(pynvml.NVMLError)


def _cards() -> list[_Card]:
    def device(handle: object) -> Device:
        model, uuid = nvml.nvmlDeviceGetName(handle), nvml.nvmlDeviceGetUUID(handle)
        return Device(kind="cuda", model=model, host=socket.gethostname(), uuid=uuid)

    def parts(handle: object) -> dict[str, Device]:
        with _unanswered():
            if nvml.nvmlDeviceGetMigMode(handle)[0] == nvml.NVML_DEVICE_MIG_ENABLE:
                instances = {}
                for place in range(nvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
                    with _unanswered():
                        part = nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, place)
                        ids = nvml.nvmlDeviceGetGpuInstanceId(part), nvml.nvmlDeviceGetComputeInstanceId(part)
                        instances[f"{ids[0]}/{ids[1]}"] = device(part)
                return instances
        return {"": device(handle)}

    cards = []
    with _unanswered(), _nvml() as nvml:
        for index in range(nvml.nvmlDeviceGetCount()):
            # A card that a cgroup withholds is counted, but cannot be opened. CUDA gives it no number.
            with _unanswered():
                handle = nvml.nvmlDeviceGetHandleByIndex(index)
                cards.append(_Card(nvml.nvmlDeviceGetUUID(handle), parts(handle)))
    return cards


def driver_version() -> str:
    with _unanswered(), _nvml() as nvml:
        return str(nvml.nvmlSystemGetDriverVersion())
    return ""


def usable_by_torch(gpus: list[Device]) -> list[Device]:
    """Keep the GPUs for which the installed torch has kernels. Another process imports it to find out."""
    if not gpus:
        return []
    asked = subprocess.run([sys.executable, "-P", "-c", _ASK_TORCH], capture_output=True, check=False)
    if asked.returncode:
        raise Unavailable(f"torch does not start: {asked.stderr.decode(errors='replace').strip()[-400:]}")
    support = msgspec.json.decode(asked.stdout.splitlines()[-1], type=_TorchSupport)
    return [gpu for gpu in gpus if (support.mps if gpu.kind == "mps" else _has_kernels(gpu, support.cuda))]


def _has_kernels(gpu: Device, architectures: list[str]) -> bool:
    card = next(card for card in _cards() if gpu in card.parts.values())
    with _nvml() as nvml:
        have = nvml.nvmlDeviceGetCudaComputeCapability(nvml.nvmlDeviceGetHandleByUUID(card.uuid))
    # A binary runs on later minor versions of its own major one; PTX compiles for anything later.
    return any(
        (int(major), int(minor)) <= have and (form == "compute" or int(major) == have[0])
        for form, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    )


def label(device: Device) -> str:
    return f"{device.uuid or device.kind} ({device.model}) on {device.host}"


def alike(gpus: Iterable[Device], count: int) -> list[list[Device]]:
    """Group the GPUs from which one run may take `count`: whole cards of one model, if that is several.

    A run's time is judged by its model of device, and MIG instances cannot work together.
    """
    groups: dict[str, list[Device]] = {}
    for gpu in (gpu for gpu in gpus if count == 1 or not gpu.uuid.startswith("MIG-")):
        groups.setdefault(gpu.model if count > 1 else "", []).append(gpu)
    return [group for group in groups.values() if len(group) >= count]


def _lock_file(gpu: Device, ending: str = "lock") -> Path:
    # Not TMPDIR, which differs between users and between jobs.
    return Path(os.environ.get("SEAT_GPU_LOCKS", "/tmp"), f"seatledger-{gpu.uuid or gpu.kind}.{ending}")


def open_lock(device: Device, ending: str = "lock") -> int:
    """Open the file that all users of this host lock to have a GPU, or the processor, to themselves."""
    path = _lock_file(device, ending)
    try:
        # Linux refuses O_CREAT on another user's file in /tmp, so creating is a step apart.
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            path.chmod(0o666)
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except OSError as error:
        raise Unavailable(f"cannot open the lock {path}: {error.strerror}") from None


class Busy(Exception):
    """A GPU is in use just now. The message says by whom."""


class Foreign(Busy):
    """Its user is no seat, and so takes no turns."""


class GpuLock:
    """Keeps every other seat on this host off one GPU, until it is released or its process ends.

    The file names the holder, so that any process can tell the holder's cells from foreign processes.
    """

    def __init__(self, gpu: Device) -> None:
        self._file = open_lock(gpu)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._file)
            holder = _holder(gpu)
            by = f" (process {holder.pid})" if holder else ""
            raise Busy(f"{label(gpu)} is held by another run{by}") from None
        os.ftruncate(self._file, 0)
        if others := [str(each.pid) for each in foreign_processes(gpu) if each.pid != os.getpid()]:
            self.release()
            raise Foreign(f"{label(gpu)} is in use by foreign process {', '.join(others)}")
        os.write(self._file, f"{os.getpid()} {psutil.Process().create_time()}".encode())

    def release(self) -> None:
        os.ftruncate(self._file, 0)
        os.close(self._file)


def _holder(gpu: Device) -> psutil.Process | None:
    with suppress(OSError, ValueError, psutil.Error):
        pid, created = _lock_file(gpu).read_text().split()
        holder = psutil.Process(int(pid))
        # A killed holder leaves its record behind, and its id may have been given out again.
        if abs(holder.create_time() - float(created)) < 60:
            return holder
    return None


def gpu_processes(gpu: Device, owner: psutil.Process | None) -> tuple[list[GpuProcess], list[GpuProcess]]:
    """The processes that compute on a GPU: those of `owner` and its descendants, and all others.

    Another that also draws, and holds little memory, is part of the desktop and is in neither list.
    """

    def family() -> set[int]:
        with suppress(psutil.Error):
            return {owner.pid, *(child.pid for child in owner.children(recursive=True))} if owner else set()
        return set()

    if gpu.kind != "cuda":
        return [], []
    # Asked before and after, so that one which starts or ends meanwhile is not taken for a stranger.
    pids = family()
    memory, drawing = dict[int, int](), set[int]()
    with _unanswered(), _nvml() as nvml:
        handle = nvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
        # Each listing of an id gives the memory of the whole process.
        memory = {it.pid: it.usedGpuMemory or 0 for it in nvml.nvmlDeviceGetComputeRunningProcesses(handle)}
        drawing = {it.pid for it in nvml.nvmlDeviceGetGraphicsRunningProcesses(handle)}
    pids |= family()
    found = [
        GpuProcess(pid, held)
        for pid, held in memory.items()
        if pid in pids or pid not in drawing or held >= _DESKTOP_BYTES
    ]
    own = [each for each in found if each.pid in pids]
    if owner and not own:
        # The cell must be listed under another id. Older drivers give a container the host's ids, which name
        # nothing here. To the driver a whole gVisor sandbox is one process, the first of its namespace.
        own = [each for each in found if each.pid == 1 or not psutil.pid_exists(each.pid)][:1]
    return own, [each for each in found if each not in own]


def foreign_processes(device: Device) -> list[GpuProcess]:
    """What computes on a GPU of this host, other than the seat that holds it and that seat's cells."""
    return gpu_processes(device, _holder(device))[1]
