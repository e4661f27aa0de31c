# Every target does its own set-up, in .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

NATIVE := $(shell find csrc examples kernels tests/native -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu*')
PACKAGES := $(shell find python -name __init__.py)
PIP := .venv/bin/python -m pip install --quiet
EDITABLE := $(PIP) --no-build-isolation --config-settings=build-dir=build/python --editable
SANITIZE ?= address,undefined
SANITIZED := -O1 -fsanitize=$(SANITIZE) -fno-sanitize-recover=all
# A comma in the folder's name would split the linker's options.
NATIVE_BUILD := build/$(shell echo $(SANITIZE) | tr , -)

.PHONY: demo test test-native test-install test-full test-gpu bench lint format clean

demo: .venv/.installed
	.venv/bin/fastmargin demo --overwrite

test: .venv/.dev test-native
	.venv/bin/pytest -m "not slow"

test-full: .venv/.dev test-native
	$(MAKE) test-native SANITIZE=thread
	.venv/bin/pytest
	$(MAKE) test-install

# torch's cache of GPU memory would hide a kernel's overrun from the sanitizer.
test-gpu: .venv/.dev
	@.venv/bin/python -c 'import sys, fastmargin.engines.plan as plan; \
	  cause = plan._gpu_obstacle(None); sys.exit(cause and f"test-gpu needs a GPU: {cause}")'
	.venv/bin/pytest -m gpu
	@command -v compute-sanitizer >/dev/null || \
	  { echo "test-gpu needs the CUDA toolkit's compute-sanitizer on the PATH" >&2; exit 1; }
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck --error-exitcode 1 \
	  --report-api-errors no --target-processes all .venv/bin/pytest -m gpu tests/ops

test-native: .venv/.tools
	.venv/bin/cmake -S . -B $(NATIVE_BUILD) -G Ninja --log-level=WARNING \
	  -DFASTMARGIN_NATIVE_TESTS=ON -DFASTMARGIN_CUDA=OFF -DCMAKE_BUILD_TYPE=None \
	  -DCMAKE_C_FLAGS="$(SANITIZED)" -DCMAKE_CXX_FLAGS="$(SANITIZED)"
	.venv/bin/cmake --build $(NATIVE_BUILD)
	.venv/bin/ctest --test-dir $(NATIVE_BUILD) --output-on-failure

# One GPU architecture is enough to show that a CUDA build installs.
test-install: export CUDAARCHS ?= 75-real
test-install: .venv/.tools
	tests/install/c_library.sh
	PYTHON=$(PYTHON) tests/install/python_package.sh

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
	$(EDITABLE) '.[bench,confocal,dce,her2,oct]'
	@touch $@

.venv/.dev: pyproject.toml | .venv/.installed
	$(EDITABLE) '.[dev]'
	@touch $@
