"""pytest-benchmark: two timings, in its table and in the file of --benchmark-json."""

import argparse
import heapq
import os
import random
from collections.abc import Iterator
from pathlib import Path

import pytest
import truth
from pytest_benchmark.fixture import BenchmarkFixture


def test_sorted(benchmark: BenchmarkFixture, numbers: list[float]) -> None:
    assert benchmark(sorted, numbers)[0] == min(numbers)


def test_nsmallest(benchmark: BenchmarkFixture, numbers: list[float]) -> None:
    assert benchmark(heapq.nsmallest, 10, numbers)[0] == min(numbers)


class Fixtures:
    """Gives the tests their input, and keeps the statistics of each one. Times are in seconds."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.values: dict[str, list[float]] = {}

    @pytest.fixture
    def numbers(self) -> list[float]:
        generator = random.Random(self.seed)
        return [generator.random() for _ in range(5000)]

    @pytest.fixture(autouse=True)
    def keep_statistics(self, benchmark: BenchmarkFixture) -> Iterator[None]:
        yield
        for name, value in benchmark.stats.stats.as_dict().items():
            if isinstance(value, int | float):
                self.values[f"{benchmark.name}/{name}"] = [value]


def main(seed: int, out: Path) -> None:
    fixtures = Fixtures(seed)
    # An empty configuration keeps out the settings of whichever project this file lies in.
    isolated = ["-c", os.devnull, f"--rootdir={Path(__file__).parent}", "-p", "no:cacheprovider"]
    options = ["--benchmark-max-time=0.2", f"--benchmark-json={out / 'benchmark.json'}"]
    if status := pytest.main([__file__, *isolated, *options], plugins=[fixtures]):
        raise SystemExit(status)
    truth.record("test_sorted/mean", fixtures.values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out)
