"""What a command left in a run's folder, laid out by hand and then read."""

import msgspec
from cells import job

from seatledger.charter.plans.plan import Items, Metric, Read
from seatledger.engine.command.output.advice import numbers_seen
from seatledger.engine.command.output.metrics import read_numbers
from seatledger.engine.command.output.origins import Origins
from seatledger.engine.command.output.written import RunFiles, Written
from seatledger.engine.job import CommandJob


class Output:
    def __init__(self, folder):
        self.folder = folder
        self.written = Written(*(folder / name for name in ("output", "beside", "metrics", "printed.log")))

    def put(self, path, content):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def read(self, metric, *reads, items=None, cut_off=False, **changes):
        """`metric` is a name, or the fields of a metric."""
        fields = {"goal": "max"} | ({"name": metric} if isinstance(metric, str) else metric)
        own = job(
            "",
            CommandJob,
            metric=Metric(**fields),
            read=msgspec.convert(reads, list[Read]),
            items=items and msgspec.convert(items, Items),
            **changes,
        )
        return read_numbers(own, self._files(own), cut_off=cut_off)

    def score(self, metric, *reads, **changes):
        return self.read(metric, *reads, **changes).values[
            metric if isinstance(metric, str) else metric["name"]
        ]

    def advice(self, metric, **changes):
        own = job("", CommandJob, metric=Metric(name=metric, goal="max"), **changes)
        return numbers_seen(own, self._files(own))

    def _files(self, own):
        return RunFiles(self.written, own.values, Origins([0]), self.folder)


def printed(pattern="", **fields):
    return {"from": "stdout", "pattern": pattern, **fields}


def at(path, **fields):
    return {"from": f"{{output}}/{path}", **fields}
