PYTHON ?= python3
BIN := .venv/bin
PACKAGES := ledger charter adapters engine templates seats

# The tests start hundreds of processes, and each would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint types stress bench gpu

demo: .venv/ready
	$(BIN)/seat demo

test: .venv/ready
	$(BIN)/pytest -n 2 --dist loadfile

# With the slow scenarios, for which CI has no time.
test-all: .venv/ready
	$(BIN)/pytest -n 2 --dist loadfile -m 'not stress'

lint: .venv/ready types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy reads the packages under the name that they install as.
types: .venv/ready
	mkdir -p build/types/seatledger
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/types/seatledger/$$package; done
	MYPYPATH=build/types $(BIN)/mypy --strict -p seatledger

# The largest scenarios are sampled. INJECT=--all tries every fault.
stress: .venv/ready
	$(BIN)/python tests/faults/inject.py $(INJECT)
	$(BIN)/python tests/faults/crowd.py
	$(BIN)/pytest -m stress -n 2 --dist loadfile -rs

# CIFAR10 is any edition that `seat data add` reads. Without it, the engine's peers are left out.
bench: .venv/ready .venv-peers/ready
	$(BIN)/python benchmarks/ledger.py
	-for part in build paint keys rounds; do $(BIN)/python benchmarks/tui.py $$part; done
	$(BIN)/python benchmarks/clones.py
	$(BIN)/python benchmarks/cells.py --dvc .venv-peers/bin/dvc $(if $(CIFAR10),"$(CIFAR10)")
	$(BIN)/python benchmarks/disk.py
	$(BIN)/python benchmarks/reading.py
	for part in race time calls; do $(BIN)/python benchmarks/search.py $$part; done
	$(BIN)/python benchmarks/rules.py
	$(BIN)/python benchmarks/calibration.py
	$(BIN)/python benchmarks/drift.py
	$(BIN)/python benchmarks/serve.py
	$(if $(CIFAR10),.venv-peers/bin/python benchmarks/engine.py "$(CIFAR10)")

# PARTS chooses among the parts. PARTS=decoders stops within ten minutes, and the next call goes on.
gpu: .venv-peers/ready
	.venv-peers/bin/python benchmarks/gpu.py "$(CIFAR10)" "$(TINYSHAKESPEARE)" $(if $(PARTS),--parts $(PARTS))

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[dev]"
	touch $@

# biotorch needs torchvision, which brings a torch of its own; both sides of those contests run on it.
.venv-peers/ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet torch==2.14.1 torchvision==0.29.1 mlflow==3.19.0 dvc==3.68.0 --editable ".[engine]"
	.venv-peers/bin/pip install --quiet --no-deps biotorch==0.0.16
	touch $@
