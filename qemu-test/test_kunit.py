# SPDX-License-Identifier: GPL-2.0
"""Runs the KUnit suites, which a module built with SOFTHCA_KUNIT=1 starts as it loads into a debug kernel."""

import os
import subprocess

import pytest

from rig import Machine, artifacts, ktap


@pytest.mark.kernels("debug", full=["debug-backports"])
def test_kunit_suites_pass(boot, kernel, record_property, capsys):
    pattern = os.environ.get("SOFTHCA_KUNIT_FILTER")
    chosen = f" kunit.filter_glob={pattern}" if pattern else ""
    guest = boot(Machine(kernel, kernel_arguments=f"kunit.autorun=1{chosen}"))
    guest.run("ip link set lo up; ip link add kunit0 up type dummy; ip address add 192.0.2.1/24 dev kunit0")
    guest.load(kunit=True, timeout=300)

    names = guest.run("ls /sys/kernel/debug/kunit").stdout.split()
    suites = {name: ktap.parse(guest.run(f"cat /sys/kernel/debug/kunit/{name}/results").stdout) for name in names}
    with capsys.disabled():
        print()
        for name, suite in suites.items():
            print(f"  {name}: {len(suite.passed)} passed", *(f"FAILED {case}" for case in suite.failed),
                  *(f"SKIPPED {case}" for case in suite.skipped), sep=", ")

    passed = sum(len(suite.passed) for suite in suites.values())
    record_property("cases", passed)
    assert passed > 0
    assert [name for name, suite in suites.items() if suite.failed or suite.skipped or not suite.complete] == []


@pytest.mark.kernels("debug")
def test_release_module_holds_no_test_code(kernel):
    path = artifacts.module(kernel).path
    listing = subprocess.run(["objdump", "--section-headers", "--syms", path], capture_output=True, text=True,
                             check=True).stdout
    assert "init_module" in listing
    assert [line for line in listing.replace(str(path), "").splitlines() if "kunit" in line.lower()] == []
