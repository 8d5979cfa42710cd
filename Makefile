PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
SYNC := $(UV) sync --locked --inexact --quiet --extra pocl --extra jre

export SPARK_LOCAL_IP := 127.0.0.1
export AWS_EC2_METADATA_DISABLED := true
# Or each of the many processes that the tests start would compile pyspark and torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-servers test-spark35 lint format bench setup servers

demo: .venv/.runtime
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/pytest -m "not servers"

# Side by side, since the tests of servers spend much of their time waiting.
test-all: servers .tools/spark35/.ready
	$(MAKE) --jobs=2 --output-sync --keep-going test-servers test test-spark35

test-servers:
	$(BIN)/pytest -m servers

test-spark35: .tools/spark35/.ready
	.tools/spark35/bin/pytest -m "not servers" tests/spark

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: servers .tools/bench/.ready
	.tools/bench/bin/python -m benchmarks $(SUITES)

setup: .venv/.development

servers: setup
	tests/servers/install.sh

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv==0.13.15

.venv/.runtime: pyproject.toml uv.lock | $(UV)
	$(SYNC) --no-dev
	touch $@

# torch comes through pip, at the locked versions, because pip honours a machine's own choice of
# build: a CPU-only one saves several GB.
.venv/.development: pyproject.toml uv.lock | $(UV)
	$(SYNC) --extra s3 --extra hdfs --extra images
	$(UV) export --locked --quiet --extra torch --no-hashes --no-emit-project -o .venv/locked.txt
	$(BIN)/pip install --quiet --no-compile --constraint .venv/locked.txt torch
	touch $@

.tools/spark35/.ready: pyproject.toml uv.lock | $(UV)
	UV_PROJECT_ENVIRONMENT=$(@D) $(SYNC) --extra s3 --extra images --no-install-package pyspark
	$(UV) pip install --quiet --python $(@D) pyspark==3.5.10
	touch $@

.tools/bench/.ready: pyproject.toml benchmarks/peers.txt | setup
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r benchmarks/peers.txt --editable '.[s3,images,pocl,jre]'
	touch $@
