PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= train-step pretrain pci scan evaluate to-accuracy features

.PHONY: setup demo test lint bench gpu-check

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/python -m plankexp.train pretrain=mae out=runs/demo
	$(BIN)/plankexp predict runs/demo/model.safetensors "$$(ls -td runs/cache/demo-*/ | head -n 1)demo/images/test.png" --out found

test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	for name in $(BENCHMARKS); do $(BIN)/python scripts/benchmark.py $$name --json runs/bench/$$name.json || exit; done

gpu-check: setup
	$(BIN)/python scripts/gpu_check.py
