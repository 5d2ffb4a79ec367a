PYTHON ?= python3
DATA ?= digits
BIN := .venv/bin
IN_VENV := $(PYTHON) scripts/make.py

.PHONY: train sweep test lint bench install-dev

train:
	$(IN_VENV) train data=$(DATA) $(ARGS)

sweep:
	$(IN_VENV) train -m data=$(DATA) report=false tuned=none \
		model=cnn2block,cnn3block,mnist_cnn lr=0.01,0.04 seed=0,1,2 $(ARGS)

test:
	$(IN_VENV) test $(ARGS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install-dev .venv-bench/ready $(if $(AUTOGLUON),.venv-autogluon/ready)
	$(BIN)/python scripts/bench.py --peers .venv-bench/bin/python \
		$(if $(AUTOGLUON),--autogluon .venv-autogluon/bin/python) $(ARGS)

install-dev:
	$(IN_VENV) install-dev

# The peers live apart: once TensorFlow is installed, TensorBoard imports it and slows every run.
.venv-bench/ready: pyproject.toml
	$(BIN)/python -m venv .venv-bench
	.venv-bench/bin/pip install ".[bench]"
	touch $@

# AutoGluon needs an older Python, PyTorch and torchmetrics than cnnlab: give AUTOGLUON=python3.13.
.venv-autogluon/ready:
	$(AUTOGLUON) -m venv .venv-autogluon
	.venv-autogluon/bin/pip install autogluon.multimodal==1.6.3 torch==2.10.0 torchvision==0.25.0
	touch $@
