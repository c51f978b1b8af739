# Each target first installs what it needs: Debian packages, and pinned Python tools in .venv.
#
#   make          builds build/bin/kiln and build/python/tensorkiln
#   make demo     compiles a small model and classifies a digit
#   make test     runs the C++ and Python tests
#   make test-ray runs the tests that need a Ray cluster, which it starts off the network
#   make stress   sends runners 100,000 requests under ThreadSanitizer and AddressSanitizer
#   make gpu      tests and benchmarks a GPU; GPU=opencl chooses that API over CUDA
#   make lint     checks format, layers, types and clang-tidy's rules
#   make format   rewrites the sources in the project's format
#   make docs     brings the table in docs/operators.md up to date

BUILD ?= build
VENV ?= .venv
PYTHON ?= python3
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
GPU ?= cuda

BIN := $(abspath $(VENV))/bin
CXX_FILES = $(shell find benchmarks examples include python src tests tools -name '*.cc' -o -name '*.[ch]')
# All that is compiled, but for nanobind's own sources and the sanitizers' copies of the runtime.
TIDIED = ^(?!.*(/site-packages/|/kiln_stress_address|/kiln_stress_thread.*/unity_src_))
export PYTHONPATH := $(abspath $(BUILD))/python

.PHONY: all demo test test-ray stress gpu lint format docs packages configure
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target kiln_command kiln_python

demo: all
	$(BUILD)/bin/kiln compile examples/digits/digits.onnx -o $(BUILD)/digits.kiln
	$(BIN)/python examples/digits/classify.py $(BUILD)/digits.kiln examples/digits/sample.npy

test: configure $(VENV)/test.installed
	cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --output-on-failure
	$(BIN)/python -m pytest -q

stress: all $(VENV)/test.installed
	cmake --build $(BUILD) --parallel $(JOBS) --target kiln_stress_thread kiln_stress_address
	$(BIN)/python tests/stress/make_packages.py $(BUILD)/tests/stress
	$(BUILD)/bin/kiln_stress_thread $(BUILD)/tests/stress
	$(BUILD)/bin/kiln_stress_address $(BUILD)/tests/stress

gpu: all $(VENV)/test.installed
	$(BUILD)/bin/kiln devices
	$(BIN)/python -m pytest -q --gpu $(GPU) --gpu-everywhere \
	    tests/python/gpu tests/python/operators tests/python/test_cases.py tests/python/test_rewrites.py
	$(BIN)/pip install --quiet --disable-pip-version-check -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks gpu --backend $(GPU)

test-ray: all $(VENV)/ray.installed
	tests/ray/run $(BIN)/python

# GCC checks the two warnings that are off: clang finds one in libstdc++, and one in GCC's flags.
lint: configure $(VENV)/lint.installed
	@echo clang-format; $(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python scripts/check_layers.py
	cmake --build $(BUILD) --target kiln_schema
	$(BIN)/run-clang-tidy.py -clang-tidy-binary $(BIN)/clang-tidy -config-file .clang-tidy -quiet \
	    -hide-progress -p $(BUILD) -j $(JOBS) -extra-arg=-Wno-deprecated-declarations \
	    -extra-arg=-Wno-unknown-warning-option '$(TIDIED)'

format: $(VENV)/lint.installed
	@$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff format

docs: all
	sed -i '/^| Domain /,$$d' docs/operators.md
	$(BUILD)/bin/kiln operators >>docs/operators.md

configure: packages $(VENV)/build.installed
	cmake -S . -B $(BUILD) -G Ninja -DKILN_TESTS=ON -DKILN_PYTHON=ON \
	    -DPython_EXECUTABLE=$(BIN)/python $(CMAKE_FLAGS)

packages:
	@scripts/install_packages.sh

$(VENV)/%.installed: $(wildcard requirements/*.txt) | packages
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements/$*.txt
	touch $@
