# Every target does its own set-up, in .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

NATIVE := $(shell find csrc kernels tests/native -name '*.h' -o -name '*.cpp' -o -name '*.cu*')
PACKAGES := $(shell find python -name __init__.py)
PIP := .venv/bin/python -m pip install --quiet
EDITABLE := $(PIP) --no-build-isolation --config-settings=build-dir=build/python --editable
SANITIZE ?= address,undefined

.PHONY: demo test test-native test-full bench lint format clean

demo: .venv/.installed
	.venv/bin/fastmargin demo

test: .venv/.dev test-native
	.venv/bin/pytest -m "not slow"

test-full: .venv/.dev test-native
	$(MAKE) test-native SANITIZE=thread
	.venv/bin/pytest

test-native: .venv/.tools
	.venv/bin/cmake -S . -B build/$(SANITIZE) -G Ninja --log-level=WARNING \
	  -DFASTMARGIN_NATIVE_TESTS=ON -DFASTMARGIN_CUDA=OFF \
	  -DCMAKE_CXX_FLAGS="-O1 -fsanitize=$(SANITIZE) -fno-sanitize-recover=all"
	.venv/bin/cmake --build build/$(SANITIZE)
	.venv/bin/ctest --test-dir build/$(SANITIZE) --output-on-failure

bench: .venv/.dev
	.venv/bin/pytest benchmarks --benchmark-columns=min,median,max,rounds --benchmark-time-unit=ms

lint: .venv/.dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/clang-format --dry-run --Werror $(NATIVE)
	.venv/bin/mypy
	.venv/bin/stubtest --mypy-config-file pyproject.toml fastmargin._core
	.venv/bin/lint-imports

format: .venv/.dev
	.venv/bin/ruff check --fix-only
	.venv/bin/ruff format
	.venv/bin/clang-format -i $(NATIVE)

clean:
	rm -rf .venv build

.venv/.tools:
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip cmake ninja pybind11 scikit-build-core
	@touch $@

.venv/.installed: .venv/.tools pyproject.toml CMakeLists.txt kernels/CMakeLists.txt $(NATIVE) $(PACKAGES)
	@echo "Installing fastmargin in .venv. The first time, torch takes a few minutes."
	$(EDITABLE) .
	@touch $@

.venv/.dev: pyproject.toml | .venv/.installed
	$(EDITABLE) '.[dev]'
	@touch $@
