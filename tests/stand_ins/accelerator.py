"""The real engine, computing on the CPU whatever device it is given. FAKE_FAULT spoils its check."""

import os

from msgspec.structs import replace

from seatledger.engine.builtin import trainer
from seatledger.engine.x0 import agreement

warm_up = trainer.warm_up


def run(job, progress):
    fault, compare = os.environ.get("FAKE_FAULT"), agreement.compare_with_cpu
    if fault == "crash":
        raise RuntimeError("no kernel image")
    if fault == "differ":
        agreement.compare_with_cpu = lambda *given, **how: [
            replace(it, error=0.5, passed=False) if it.rule == "fa" else it for it in compare(*given, **how)
        ]
    return trainer.run(replace(job, devices=(replace(job.device, kind="cpu"),)), progress)
