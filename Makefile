PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo lint test test-full

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@# Compile the CPU loops now, so that the first fit starts at once.
	$(BIN)/python -c "import litepde, numpy; litepde.fit(numpy.random.rand(4, 3, 1, 16), steps=2, quiet=True)"
	touch $@

.venv/.developing: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,peers]"
	touch $@

# ONNX Runtime's C++ library, for the compiled examples.
build/onnxruntime:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --override-channels --channel conda-forge "onnxruntime-cpp=1.24.2=*cpu"

demo: .venv/.installed
	$(BIN)/litepde demo --overwrite

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

test: .venv/.developing
	$(BIN)/pytest --numprocesses auto -m "not slow"

test-full: .venv/.developing
	$(BIN)/pytest --numprocesses auto -m slow
