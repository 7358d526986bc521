# SPDX-License-Identifier: GPL-2.0
"""The pytest side of the rig: fixtures, guests that outlast a test, and verdicts drawn from the kernel's console."""

import functools
import socket
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from _pytest.terminal import TerminalReporter

from rig import artifacts, pair
from rig.guest import Guest
from rig.machine import Machine, kernel_name

ATTEMPTS = 3
IDLE_GUESTS = pytest.StashKey[dict[Machine, Guest]]()
GUESTS_OF_TEST = pytest.StashKey[list[Guest]]()
RERUN = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kernel", type=kernel_name, action="append", default=[],
                     help="run every test on this kernel, whatever its `kernels` mark says; may be repeated")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[IDLE_GUESTS] = dict[Machine, Guest]()
    config.stash[RERUN] = list[str]()


def pytest_unconfigure(config: pytest.Config) -> None:
    for idle in config.stash[IDLE_GUESTS].values():
        idle.close()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    mark = metafunc.definition.get_closest_marker("kernels")
    chosen = metafunc.config.getoption("kernel")
    if mark and not chosen:
        chosen = [*mark.args, *(pytest.param(name, marks=pytest.mark.full) for name in mark.kwargs.get("full", ()))]
    if chosen and "kernel" in metafunc.fixturenames:
        metafunc.parametrize("kernel", chosen)


@pytest.fixture
def kernel() -> str:
    """The name of the guest's kernel. The `kernels` mark runs a test on others."""
    return Machine.kernel


@pytest.fixture
def boot(request: pytest.FixtureRequest) -> Callable[..., Guest]:
    """boot(Machine(...)) gives a clean guest: an idle one if there is one. It is reset and checked after the test."""
    idle = request.config.stash[IDLE_GUESTS]

    def release(used: Guest, reusable: bool) -> None:
        if used.alive:
            used.reset()
            if not reusable or idle.setdefault(used.machine, used) is not used:
                used.close()

    def obtain(machine: Machine, cable: socket.socket | None = None) -> Guest:
        found = None if cable else idle.pop(machine, None)
        if not (found and found.alive):
            found = Guest(machine, cable)
        request.node.stash[GUESTS_OF_TEST].append(found)
        request.addfinalizer(functools.partial(release, found, reusable=cable is None))
        return found

    return obtain


@pytest.fixture
def guest(request: pytest.FixtureRequest, boot: Callable[..., Guest], kernel: str) -> Guest:
    """A guest with no RDMA driver loaded. The `machine` mark takes the fields of Machine."""
    mark = request.node.get_closest_marker("machine")
    return boot(Machine(kernel, **(mark.kwargs if mark else {})))


@pytest.fixture
def connect(guest: Guest) -> Callable[..., pair.Pair]:
    """connect(server_type, client_type, ...) makes two devices on a veth pair; see rig.pair.connect."""
    return functools.partial(pair.connect, guest)


@pytest.fixture
def connect_guests(boot: Callable[..., Guest], kernel: str) -> Iterator[Callable[..., pair.Pair]]:
    """connect_guests(server_type, client_type) boots two guests joined by a virtual Ethernet cable."""
    one, other = socket.socketpair()
    with one, other:
        yield functools.partial(pair.connect_guests, boot(Machine(kernel), one), boot(Machine(kernel), other))


@pytest.fixture(scope="session")
def program() -> Callable[[str], Path]:
    """program("name") compiles programs/name.c or programs/name.cpp, and gives its path in the guest."""
    return artifacts.program


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    """Fails a test whose kernel complained or died, drops that guest, and shows the console with any failure."""
    report = (yield).get_result()
    for used in item.stash[GUESTS_OF_TEST]:
        if call.when == "call":
            try:
                used.check()
            except AssertionError as trouble:
                used.close()
                report.longrepr = f"{report.longrepr or ''}\n{trouble}".strip()
                report.outcome = "failed"
                vars(report).pop("wasxfail", None)
        if report.failed:
            report.sections.append((f"console of the {used.machine.kernel} guest", used.console()[-40_000:]))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool:
    """Runs a test again if the emulator's own fault killed its guest, and for no other reason."""
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for attempts_left in reversed(range(ATTEMPTS)):
        item.stash[GUESTS_OF_TEST] = list[Guest]()
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if not (attempts_left and any(used.hit_emulator_fault() for used in item.stash[GUESTS_OF_TEST])):
            break
        item.config.stash[RERUN].append(item.nodeid)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_terminal_summary(terminalreporter: TerminalReporter, config: pytest.Config) -> None:
    for test in config.stash[RERUN]:
        terminalreporter.write_line(f"RERUN {test}: the emulator's int3 fault killed its guest", yellow=True)
