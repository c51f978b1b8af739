# Each target first installs what it needs: Debian packages, and pinned Python tools in .venv.
#
#   make          builds build/bin/kiln and build/python/tensorkiln
#   make demo     compiles a small model and classifies a digit
#   make test     runs the C++ and Python tests
#   make test-arm runs the kernels' tests and a bundle on an emulated Arm processor
#   make test-ray runs the tests that need a Ray cluster, which it starts off the network
#   make test-clients runs fastembed, Optimum, PyTorch, tritonclient and others with Kiln
#   make clients  runs every client library on ONNX Runtime and on Kiln, and compares them
#   make wheels   builds portable wheels in dist/; it needs micromamba
#   make sanitize runs the C++ tests and 100,000 mixed requests under the sanitizers
#   make fuzz     fuzzes each reader for FUZZ_SECONDS, from seeds that the tests make
#   make gpu      tests and benchmarks a GPU; GPU=opencl chooses that API over CUDA
#   make gpu-kit  gathers the same in build/gpu-kit, for a GPU machine with no network
#   make lint     checks format, layers, types and clang-tidy's rules
#   make format   rewrites the sources in the project's format
#   make docs     brings the table in docs/operators.md up to date

BUILD ?= build
VENV ?= .venv
PYTHON ?= python3
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
GPU ?= cuda
CLANG ?= clang++-19
FUZZ_SECONDS ?= 900

BIN := $(abspath $(VENV))/bin
CXX_FILES = $(shell find benchmarks examples include python src tests tools -name '*.cc' -o -name '*.[ch]')
TIDIED = ^(?!.*/site-packages/)
export ORT_DISABLE_TELEMETRY := 1
export PYTHONPATH := $(abspath $(BUILD))/python

.PHONY: all demo testable test test-arm test-ray test-clients clients wheels sanitize fuzz gpu gpu-kit lint format docs packages configure
.NOTPARALLEL:

# $(call build_sanitized,KIND,TARGETS) builds in $(BUILD)/KIND: see cmake/sanitizers.cmake.
define build_sanitized
	scripts/install_packages.sh requirements/debian-sanitizers.txt
	cmake -S . -B $(BUILD)/$1 -G Ninja -DCMAKE_CXX_COMPILER=$(CLANG) -DKILN_SANITIZE=$1 \
	    -DKILN_TESTS=ON -DKILN_WERROR=ON
	cmake --build $(BUILD)/$1 --parallel $(JOBS) --target $2
endef

# $(call install_into,ENVIRONMENT,REQUIREMENTS)
define install_into
	test -x $1/bin/pip || $(PYTHON) -m venv $1
	$1/bin/pip install --quiet --disable-pip-version-check --no-compile -r $2
endef

all: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target kiln_command kiln_python

demo: all
	$(BUILD)/bin/kiln compile examples/digits/digits.onnx -o $(BUILD)/digits.kiln
	$(BIN)/python examples/digits/classify.py $(BUILD)/digits.kiln examples/digits/sample.npy

# The Python tests also use the libraries, examples and mocks that `all` leaves out.
testable: configure $(VENV)/test.installed
	cmake --build $(BUILD) --parallel $(JOBS)

test: testable
	ctest --test-dir $(BUILD) --output-on-failure
	$(BIN)/python -m pytest -q

# ThreadSanitizer cannot follow threads that start in a forked child.
sanitize: all $(VENV)/test.installed
	$(BIN)/python tests/stress/make_packages.py $(BUILD)/tests/stress
	$(call build_sanitized,address,kiln_tests kiln_stress)
	$(BUILD)/address/bin/kiln_tests --gtest_brief=1 --gtest_filter=-InstalledNvrtc.*
	$(BUILD)/address/bin/kiln_stress $(BUILD)/tests/stress
	$(call build_sanitized,thread,kiln_runtime_tests kiln_stress)
	$(BUILD)/thread/bin/kiln_runtime_tests --gtest_brief=1 --gtest_filter=-*ForkedChild
	$(BUILD)/thread/bin/kiln_stress $(BUILD)/tests/stress

fuzz: testable
	$(call build_sanitized,fuzzer,kiln_fuzzers)
	tests/fuzz/run $(BIN)/python $(BUILD)/fuzzer $(FUZZ_SECONDS)

gpu: testable
	$(BUILD)/bin/kiln devices
	$(BIN)/python -m pytest -q --gpu $(GPU) --gpu-everywhere \
	    tests/python/kernels/gpu tests/python/compiler/frontend/operators \
	    tests/python/compiler/test_cases.py tests/python/compiler/passes/test_rewrites.py
	tests/oclgrind/run $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks gpu --backend $(GPU)

gpu-kit: packages
	KILN_WHEEL_PYTHONS=3.12 scripts/build_wheels.sh $(BUILD)/wheels $(BUILD)/wheels/abi3
	rm -rf $(BUILD)/gpu-kit
	mkdir $(BUILD)/gpu-kit
	cp -R --parents pyproject.toml benchmarks/*.py benchmarks/gpu_kit/*.py tests/python/*.py \
	    tests/python/kernels/gpu/*.py $(BUILD)/gpu-kit
	cp benchmarks/gpu_kit/run $(BUILD)/gpu-kit
	mv $(BUILD)/wheels/abi3/*.whl $(BUILD)/gpu-kit

test-arm: all $(VENV)/test.installed
	scripts/install_packages.sh requirements/debian-arm.txt
	cmake -S cmake/aarch64 -B $(BUILD)/aarch64 -G Ninja -DKILN_HOST_BUILD=$(abspath $(BUILD)) \
	    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DKILN_TESTS=ON -DKILN_WERROR=ON
	cmake --build $(BUILD)/aarch64 --parallel $(JOBS)
	qemu-aarch64 -cpu max $(BUILD)/aarch64/bin/kiln_kernel_tests --gtest_brief=1
	$(BIN)/python -m pytest -q tests/arm

test-ray: all $(VENV)/ray.installed
	tests/ray/run $(BIN)/python

# The clients have an environment of their own, since they limit the versions of common packages.
CLIENTS := $(VENV)/clients

test-clients: all
	$(call install_into,$(CLIENTS),requirements/clients.txt)
	$(CLIENTS)/bin/python -m pytest -q tests/pytorch tests/clients
	$(CLIENTS)/bin/python -m benchmarks.clients --clients fastembed optimum sentence-transformers

clients: all
	$(call install_into,$(CLIENTS),benchmarks/clients/requirements.txt)
	$(CLIENTS)/bin/python -m benchmarks.clients

wheels: packages
	scripts/build_wheels.sh $(BUILD)/wheels dist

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
	    -extra-arg=-Wno-unknown-warning-option -removed-arg=-fno-gnu-unique '$(TIDIED)'

format: $(VENV)/lint.installed
	@$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff format

docs: all
	sed -i '/^| Domain /,$$d' docs/operators.md
	$(BUILD)/bin/kiln operators >>docs/operators.md

configure: packages $(VENV)/build.installed
	@scripts/fetch_onnxruntime.sh $(BUILD)/onnxruntime
	cmake -S . -B $(BUILD) -G Ninja -DKILN_TESTS=ON -DKILN_PYTHON=ON \
	    -DPython_EXECUTABLE=$(BIN)/python $(CMAKE_FLAGS)

packages:
	@scripts/install_packages.sh requirements/debian.txt

$(VENV)/%.installed: $(wildcard requirements/*.txt) | packages
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements/$*.txt
	touch $@
