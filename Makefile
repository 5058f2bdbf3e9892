PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-devices lint fuzz bench samples docs oracle

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	mkdir -p build
	$(BIN)/armnnc convert samples/digits_int8.tflite -o build/digits.armnn --data samples/digits.npz --report build/digits.html
	$(BIN)/armnnc convert samples/digits_float.onnx -o build/digits_float.armnn --data samples/digits.npz

# Tests that need a missing runtime are skipped with a loud reason, and fail where CI is set.
oracle:
	@for flavour in 23.08 20.08 23.08-arm64; do \
		tools/oracle/install $$flavour >/dev/null || echo "*** CANNOT SET UP THE REAL ARM NN $$flavour: ITS TESTS WILL NOT RUN ***"; \
	done

test: $(READY) oracle
	$(BIN)/pytest --quiet --numprocesses auto

test-devices: $(READY) oracle
	ARMNNC_ALL_CASES=1 $(BIN)/pytest --quiet --numprocesses auto tests/test_backends.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: $(READY)
	$(BIN)/python -m tools.fuzz --rounds 20000

bench: $(READY)
	$(BIN)/python -m benchmarks

samples: $(READY)
	$(BIN)/pip install --quiet scikit-learn
	$(BIN)/python -m samples.make

docs: $(READY)
	$(BIN)/python -m tools.docs_tables
