PYTHON ?= python3
DATA ?= digits
BIN := .venv/bin

.PHONY: train sweep test lint bench

train: .venv/ready
	$(BIN)/python -m src.train data=$(DATA) $(ARGS)

sweep: .venv/ready
	$(BIN)/python -m src.train -m data=$(DATA) report=false \
		model=cnn2block,cnn3block,mnist_cnn lr=0.01,0.04 seed=0,1,2 $(ARGS)

test: .venv/ready
	$(BIN)/python -m pytest -n 2 $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready .venv-bench/ready
	$(BIN)/python scripts/bench.py --peers .venv-bench/bin/python $(ARGS)

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# The peers live apart: once TensorFlow is installed, TensorBoard imports it and slows every run.
.venv-bench/ready: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet ".[bench]"
	touch $@
