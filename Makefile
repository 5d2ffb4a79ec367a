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

bench: .venv/ready .venv-bench/ready $(if $(AUTOGLUON),.venv-autogluon/ready)
	$(BIN)/python scripts/bench.py --peers .venv-bench/bin/python \
		$(if $(AUTOGLUON),--autogluon .venv-autogluon/bin/python) $(ARGS)

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# The peers live apart: once TensorFlow is installed, TensorBoard imports it and slows every run.
.venv-bench/ready: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet ".[bench]"
	touch $@

# AutoGluon needs an older PyTorch and torchmetrics than cnnlab does.
.venv-autogluon/ready:
	$(PYTHON) -m venv .venv-autogluon
	.venv-autogluon/bin/pip install --quiet autogluon.multimodal==1.6.3 torch==2.10.0 torchvision==0.25.0
	touch $@
