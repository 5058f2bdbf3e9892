PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo runners test test-devices test-wheel test-windows campaign lint fuzz bench bench-peers samples docs

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	mkdir -p build
	$(BIN)/armnnc convert samples/digits_int8.tflite -o build/digits.armnn --data samples/digits.npz --report build/digits.html
	$(BIN)/armnnc convert samples/digits_float.onnx -o build/digits_float.armnn --data samples/digits.npz

# Tests that need a missing runtime are skipped with a loud reason, and fail where CI is set.
runners: $(READY)
	@$(BIN)/python -m tests.support.oracle

# Compiled first, or under PYTHONDONTWRITEBYTECODE each command that a test starts would compile it all again.
test: runners
	$(BIN)/python -m compileall -q armnnc
	$(BIN)/pytest --quiet --numprocesses auto

test-devices: runners
	ARMNNC_ALL_CASES=1 $(BIN)/pytest --quiet --numprocesses auto tests/target/test_backends.py

# Downloads and builds the runners anew, in an empty cache.
test-wheel: $(READY)
	ARMNNC_EMPTY_CACHE=1 $(BIN)/pytest --quiet tests/test_project.py -k wheel

test-windows: $(READY)
	$(BIN)/python -m tools.windows

# For example: make campaign FLAGS='--on CpuAcc --count 500 --seed 20000'
campaign: $(READY)
	$(BIN)/python -m tools.campaign $(FLAGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: $(READY)
	$(BIN)/python -m tools.fuzz --rounds 20000

bench: $(READY)
	$(BIN)/python -m benchmarks

build/trained/chat/smollm2.test.npz: | $(READY)
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks.trained_models build/trained

bench-peers: build/trained/chat/smollm2.test.npz
	$(BIN)/python -m benchmarks.peers build/trained
	$(BIN)/python -m benchmarks.jobs build/trained

samples: $(READY)
	$(BIN)/pip install --quiet scikit-learn
	$(BIN)/python -m samples.make

docs: $(READY)
	$(BIN)/python -m tools.docs_tables
