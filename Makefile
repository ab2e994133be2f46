# A short front for CMake. `make` builds build/trainfit and the library; `make test` runs the tests.
BUILD ?= build
CMAKE_FLAGS ?=
TESTS ?= .
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
MAKEFLAGS += --no-print-directory

.PHONY: all test test-python test-torch clean

all:
	@scripts/install-packages build
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS) -DCMAKE_RULE_MESSAGES=OFF --log-level=WARNING >/dev/null
	@cmake --build $(BUILD) -j $(JOBS)

test:
	@scripts/install-packages build test
	@$(MAKE) all CMAKE_FLAGS="$(CMAKE_FLAGS) -DTRAINFIT_TESTS=ON"
	@cd $(BUILD) && ctest --output-on-failure -j $(JOBS) -R '$(TESTS)'

test-python: test
	@scripts/test-python

test-torch:
	@scripts/test-torch

clean:
	rm -rf $(BUILD)
