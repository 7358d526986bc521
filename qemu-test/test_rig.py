# SPDX-License-Identifier: GPL-2.0
"""The rig itself: a verdict is worth something only if trouble in a guest reaches it."""

import time

import pytest

from rig import CommandFailed, Guest, GuestDied, KernelTrouble, ktap


def test_failures_and_timeouts_raise(guest):
    result = guest.run("echo out; echo err >&2; exit 3", check=False)
    assert (result.status, result.stdout, result.stderr) == (3, "out\n", "err\n")
    with pytest.raises(CommandFailed, match="status 1"):
        guest.run("false; true")
    with pytest.raises(CommandFailed, match="still running"):
        guest.run("sleep 600", timeout=0.2)


def test_the_guests_clock_keeps_the_hosts_time(guest):
    def read_between_the_hosts():
        return time.monotonic(), float(guest.run("cat /proc/uptime").stdout.split()[0]), time.monotonic()

    before_start, start, after_start = read_between_the_hosts()
    time.sleep(1)
    before_end, end, after_end = read_between_the_hosts()
    assert 0.95 * (before_end - after_start) < end - start < 1.05 * (after_end - before_start)


def test_kernel_warning_and_death_are_noticed():
    with Guest() as guest:
        guest.run("echo 'WARNING: CPU: 0 PID: 1 at _ZN7softhca2Qp3runEv+0x10/0x20' >/dev/kmsg")
        with pytest.raises(KernelTrouble):
            guest.check()
        assert "softhca::Qp::run()" in guest.console()
        with pytest.raises(GuestDied):
            guest.run("echo c >/proc/sysrq-trigger")


def test_ktap_tells_outcomes_apart():
    suite = ktap.parse("KTAP version 1\n1..1\n    # Subtest: s\n    1..3\n        ok 1 inner\n    ok 1 good\n"
                       "    not ok 2 bad\n    ok 3 absent # SKIP why\nnot ok 1 s\n")
    assert suite == ktap.Suite(passed=["inner"], failed=["bad"], skipped=["absent"], complete=False)
    assert not ktap.parse("    1..2\n    ok 1 first\nok 1 s\n").complete
    assert ktap.parse("    1..1\n    ok 1 first\nok 1 s\n").complete
