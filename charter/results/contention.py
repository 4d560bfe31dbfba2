"""Whether other work on the machine lengthened a run's wall time, and by how much it can have."""

from ..entries.payloads import Receipt
from ..state.selection import finite

# A run is contended if it lost more than this share of its time, and more than this many seconds.
SHARE, FLOOR_SECONDS = 0.1, 0.1


def least_seconds(receipt: Receipt) -> float | None:
    """Estimates the least wall time of a contended run on a quiet machine. Any other run gives None."""
    costs, evidence = receipt.costs, receipt.evidence
    wall, cpu, waited = (finite(costs.get(f"{name}_seconds")) for name in ("wall", "cpu", "waited"))
    threads = evidence.threads or 1
    if wall is None:
        return None
    if waited is not None and evidence.isolation:
        # A command's wait is that of all its processes together, however many threads they choose to run.
        lost, least = waited, max(0.0, wall - waited)
    elif cpu is None:
        return None
    elif waited is not None:
        # It is the longest wait of one thread, and each of the others may have waited at another time.
        lost, least = waited, max(wall - waited * threads, cpu / threads)
    elif evidence.network and evidence.device and evidence.device.kind == "cpu":
        # Where the kernel counts no waits. On a CPU the engine always has a thread at work.
        lost, least = wall - cpu, cpu / threads
    else:
        return None
    return min(wall, least) if lost > max(SHARE * wall, FLOOR_SECONDS) else None


def is_contended(receipt: Receipt) -> bool:
    return least_seconds(receipt) is not None
