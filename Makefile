# SPDX-License-Identifier: GPL-2.0
# The project's commands; `make help` lists them. Kbuild says how the module itself is built.

KDIR ?= /lib/modules/$(shell uname -r)/build
PYTHON := PYTHONPATH=$(CURDIR)/qemu-test:$(CURDIR)/scripts /usr/bin/python3
KBUILD = $(MAKE) -C $(KDIR) M=$(CURDIR)
RELEASE = $(or $(shell cut -s -d'"' -f2 $(KDIR)/include/generated/utsrelease.h 2>/dev/null), \
	$(error softhca: no kernel headers in $(KDIR): install them, or set KDIR))
INSTALLED = $(DESTDIR)/lib/modules/$(RELEASE)/updates/softhca.ko
DEPMOD = $(if $(DESTDIR),,depmod $(RELEASE))

.PHONY: all clean install uninstall deb setup demo shell check kunit test test-full stress fuzz coverage lint format \
	bench bench-uml bench-native help

all: ## Build softhca.ko for the running kernel, or for the headers in KDIR
	@echo "Building softhca.ko for Linux $(RELEASE)"
	+$(KBUILD) modules

clean: ## Remove what `make` and `make deb` built
	+if test -d $(KDIR); then $(KBUILD) clean; fi
	rm -f softhca-dkms_*.deb softhca-run_*.deb

install: all ## Install the module for that kernel, or stage it under DESTDIR
	install -D -m 644 softhca.ko $(INSTALLED)
	$(DEPMOD)

uninstall: ## Remove the installed module
	rm -f $(INSTALLED)
	if test -d $(dir $(INSTALLED)); then rmdir --ignore-fail-on-non-empty $(dir $(INSTALLED)); fi
	$(DEPMOD)

deb: ## Build two packages: softhca-dkms, the module, and softhca-run, which is scripts/run-in-guest
	@scripts/build-deb
	@scripts/build-run-deb

setup: ## Install missing packages, and fetch or build the current guest kernels
	@scripts/install-packages guest kernel native test
	@for kernel in 6.12 6.1 backports debug; do scripts/provide-kernel --refresh $$kernel || exit; done

demo: ## Run perftest between two devices in a guest
	@scripts/install-packages guest
	@$(PYTHON) -m rig.demo

shell: ## Open a shell in a guest that has two devices (ARGS: see scripts/run-in-guest --help)
	@scripts/run-in-guest $(ARGS)

check: ## Run the native tests and the simulator (ARGS go to ctest)
	@scripts/run-tests native $(ARGS)

kunit: ## Run the KUnit suites in the KASAN guest (ARGS go to pytest)
	@scripts/run-tests kunit $(ARGS)

test: ## Run the native, KUnit and guest tests
	@scripts/run-tests all $(ARGS)

test-full: ## Run those, and the long guest tests too
	@scripts/run-tests full $(ARGS)

stress: ## Run the long stress tests
	@scripts/run-tests stress $(ARGS)

fuzz: ## Run the fuzzers
	@scripts/run-tests fuzz $(ARGS)

coverage: ## Measure the native tests' line coverage
	@scripts/install-packages native
	@scripts/coverage $(ARGS)

lint: ## Run the linters and the layering check (ARGS name some of them)
	@scripts/lint $(ARGS)

format: ## Reformat the C++, and the C that runs in user space
	@scripts/lint reformat

bench: ## Compare softhca with rxe, siw and TCP in a guest (ARGS=--help)
	@scripts/install-packages guest bench
	@$(PYTHON) -m bench $(ARGS)

bench-uml: ## Compare them on the real processor, under User-Mode Linux (ARGS=--help)
	@scripts/install-packages guest kernel uml
	@$(PYTHON) -m bench uml $(ARGS)

bench-native: ## Run the microbenchmarks on this machine
	@scripts/install-packages native
	@scripts/bench-native $(ARGS)

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile
