PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
MODEL := HuggingFaceTB/SmolLM3-3B
AGENTS := .cache/agents
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
# One torch thread for each worker, since threads that share a core spin while they wait for each other.
# The summary gives the reason for each skip. LangChain brings a plugin that is slow to import and unused.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -rfEs -p no:langsmith_plugin

# Without bytecode on disk, each process that a test starts would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve test test-quick lint-report lint test-slow test-engines test-gguf test-agents test-weights bench

serve: $(VENV)/.serve
	@if $(BIN)/python -m turnrail.cli.needs_gguf $(ARGS); then $(MAKE) --no-print-directory $(VENV)/.gguf; fi
	$(BIN)/turnrail serve $(ARGS)

# The linters run beside the tests. Either can fail without stopping the other.
test: $(VENV)/.dev
	@$(MAKE) --jobs=2 --keep-going --no-print-directory lint-report test-quick

# The SDK loops are all slow tests, and merely importing their frameworks takes seconds.
test-quick: $(VENV)/.dev
	$(PYTEST) --dist loadfile --ignore tests/server/clients/test_loops.py

# What `lint` prints, in one piece, so that it does not mix with the tests' progress.
lint-report:
	@report=$$($(MAKE) lint 2>&1); status=$$?; printf '\n%s\n' "$$report"; exit $$status

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: $(VENV)/.dev
	$(PYTEST) --dist worksteal -m slow

test-engines: $(VENV)/.dev
	OMP_NUM_THREADS=1 tests/runtime/engines/contract/run.sh $(abspath $(BIN)/python) -rfEs

test-gguf: $(VENV)/.dev-gguf
	$(PYTEST) --dist loadgroup -m gguf tests/gguf tests/runtime/engines/contract/test_contract.py

test-agents: $(VENV)/.dev $(AGENTS)/.installed
	tests/agents/run.sh $(abspath $(BIN)/python) $(abspath $(AGENTS))/node_modules/.bin $(ARGS)

# The slow suite runs these on Granite. A model that reasons is too large and slow for CI.
test-weights: $(VENV)/.dev
	$(BIN)/pytest -rfEs -p no:langsmith_plugin --timeout 3600 -m slow tests/weights --model $(MODEL)

bench: $(VENV)/.dev-gguf
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.serve: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.gguf: $(VENV)/.serve
	@echo "Compiling llama.cpp for this machine. It takes some minutes, once."
	$(INSTALL) --editable '.[gguf]'
	touch $@

# The tests only read trl's chat templates, so its own dependencies are left out. So are instructor's, which
# are all here already: it asks for an older jiter than the pinned SDKs allow, and works with theirs.
# Compiling every module would take most of the install's time, and the tests import few of them.
$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[dev]'
	$(INSTALL) --no-compile --no-deps trl instructor
	touch $@ $(VENV)/.serve

# The others are what llama.cpp's converter imports.
$(VENV)/.dev-gguf: $(VENV)/.dev
	wheel=$$($(BIN)/python -m tests.support.llama_build) && $(INSTALL) "$$wheel" gguf protobuf sentencepiece
	touch $@

$(AGENTS)/.installed: tests/agents/versions.txt
	mkdir -p $(AGENTS)
	npm install --prefix $(AGENTS) --no-save --no-package-lock --no-audit --no-fund $$(cat $<)
	touch $@
