PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo docs test test-browser test-heavy test-gpu test-cluster test-install test-layer lint bench

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@

# The first run must end with status 1: it has found the fault.
demo: AGAINST := --reference torch:mm --example examples/matmul.py:example
demo: $(READY)
	$(BIN)/trueport explore --kernel examples/matmul.py:faulty $(AGAINST); test $$? -eq 1
	$(BIN)/trueport explore --kernel examples/matmul.py:sound $(AGAINST)

# Rewrites the generated pages, and builds the manual into build/site. A broken link fails.
docs: $(READY)
	$(BIN)/python docs/generate.py
	$(BIN)/mkdocs build --strict

# The files run side by side, so thread pools would only compete.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

# Sweeps all of ATen, and runs real models, Inductor and FBGEMM. It installs over 1 GB.
test-heavy: $(READY)
	$(BIN)/pip install --quiet transformers
	$(BIN)/pip install --quiet --no-deps fbgemm-gpu-cpu==1.8.0
	$(BIN)/pytest -q -m heavy tests/atk tests/backends tests/check tests/int8

# Needs a build of torch for CUDA, so name your own environment: make test-gpu BIN=/your/env/bin
test-gpu: $(if $(filter .venv/bin,$(BIN)),$(READY))
	$(BIN)/python -m pytest -q -rs -m heavy tests/backends/test_gpu.py

test-cluster: $(READY)
	$(BIN)/pytest -q -m heavy tests/cluster

# Installs the last commit, and a wheel, with each extra alone, and follows the tutorials.
test-install: $(READY)
	$(BIN)/pytest -q -m heavy tests/project/test_install.py tests/project/test_tutorials.py

# Compiles whole generated layers, which takes minutes and 5 GB of memory.
test-layer: $(READY)
	$(BIN)/pytest -q -m heavy tests/layer

.venv/.browser: $(READY)
	$(BIN)/pip install --quiet playwright axe-playwright-python
	touch $@

# Opens the HTML report in the Chromium on PATH.
test-browser: .venv/.browser
	$(BIN)/pytest -q -m heavy tests/report

# The quick part of the browser's, the install's and the sweep's tests.
.PHONY: test-slices
test-slices: .venv/.browser
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -m slice --numprocesses 2 --dist loadfile \
		tests/check/commands/test_sweep.py tests/project/test_install.py tests/report

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python benchmarks/explore.py
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/pip install --quiet transformers
	$(BIN)/python benchmarks/watch_overhead.py
	$(BIN)/python benchmarks/bisecting.py
	$(BIN)/python benchmarks/layer_overhead.py
