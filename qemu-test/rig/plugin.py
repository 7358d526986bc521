# SPDX-License-Identifier: GPL-2.0
"""The pytest side of the rig: fixtures, guests that outlast a test, and verdicts drawn from the kernel's console."""

import dataclasses
import functools
import socket
import warnings
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from rig import artifacts, pair, resume
from rig.guest import Guest
from softhca_run.vm.machine import Machine, kernel_name

ATTEMPTS = 3
IDLE_GUESTS = pytest.StashKey[dict[Machine, Guest]]()
GUESTS_OF_TEST = pytest.StashKey[list[Guest]]()
USUAL_KERNEL = "6.12"  # Where a test runs unless its `kernels` mark names others.


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kernel", type=kernel_name, action="append", default=[],
                     help="run every test on this kernel, whatever its `kernels` mark says; may be repeated")
    parser.addoption("--usual-kernel", type=kernel_name, default=Machine.kernel,
                     help=f"run only the tests that {USUAL_KERNEL} would get, and on this kernel instead")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[IDLE_GUESTS] = dict[Machine, Guest]()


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


def _machine_of(item: pytest.Item) -> Machine | None:
    """None for a test that needs no guest, or picks its own."""
    if "kernel" not in getattr(item, "fixturenames", ()):
        return None
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    mark = item.get_closest_marker("machine")
    return Machine(parameters.get("kernel", USUAL_KERNEL), **(mark.kwargs if mark else {}))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Gives all the tests of an unusual machine to one worker, so that it boots once. They start first, being long."""
    machines = {item: _machine_of(item) for item in items}
    if config.getoption("usual_kernel") != USUAL_KERNEL and not config.getoption("kernel"):
        suited = [item for item, machine in machines.items() if machine and machine.kernel == USUAL_KERNEL]
        config.hook.pytest_deselected(items=[item for item in items if item not in suited])
        items[:] = suited
    unusual = [machine for machine in dict.fromkeys(machines.values()) if machine not in (None, Machine(USUAL_KERNEL))]
    for item in items:
        if (machine := machines[item]) and machine in unusual:
            item.add_marker(pytest.mark.xdist_group(f"machine{unusual.index(machine)}"))
    items.sort(key=lambda item: machines[item] not in unusual)


@pytest.fixture
def kernel() -> str:
    """The name of the guest's kernel. The `kernels` mark runs a test on others."""
    return USUAL_KERNEL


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
        if machine.kernel == USUAL_KERNEL:
            machine = dataclasses.replace(machine, kernel=request.config.getoption("usual_kernel"))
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
        warnings.warn(f"RERUN {item.nodeid}: the emulator's int3 fault killed its guest")
    resume.keep(item, reports)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
