# SPDX-License-Identifier: GPL-2.0
"""Runs rdma-core's own test suite, as Debian ships it, on one device."""

import functools
import gzip
import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from rig import artifacts
from rig.endpoint import Endpoint
from rig.guest import Guest

SHIPPED = "usr/share/doc/rdma-core/tests"
DRIVER = artifacts.ROOT / "qemu-test/programs/rdma_core_suite.py"
FOR_OTHER_VENDORS = ("test_efa", "test_cuda")
FOR_MLX5 = "test_mlx5"


@dataclass
class Report:
    """Tests are named like test_qp.QPTest.test_query_rc_qp."""

    passed: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)  # With the reason.
    failed: dict[str, str] = field(default_factory=dict)  # With the traceback.
    seconds: dict[str, float] = field(default_factory=dict)

    def failures(self) -> str:
        return "\n".join(f"{name}\n{trace}" for name, trace in self.failed.items())


def floor(guest: Guest, documented: int, elsewhere: int) -> int:
    """How many tests must pass. The manual's figures are for Debian 12's suite on Linux 6.12."""
    return documented if (artifacts.HOST_SUITE, guest.machine.kernel) == ("bookworm", "6.12") else elsewhere


@functools.cache
def _unpacked(kernel: artifacts.Kernel, with_mlx5: bool) -> Path:
    """Debian compresses the larger files. Compiling them here saves the guest from doing it slowly."""
    package = artifacts.scratch() / f"rdma-core-{kernel.directory.name}-{with_mlx5}/tests"
    package.mkdir(parents=True)
    for file in (kernel.user_space / SHIPPED).iterdir():
        if not file.name.startswith(FOR_OTHER_VENDORS) and (with_mlx5 or not file.name.startswith(FOR_MLX5)):
            content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            (package / file.name.removesuffix(".gz")).write_bytes(content)
    artifacts.in_root(kernel.user_space, "/usr/bin/python3", "-m", "compileall", "-q", package)
    return package


def run(end: Endpoint, only: str = "", without: str = "", ipv6: bool = False, timeout: float = 600) -> Report:
    """Runs the tests that suit the device, whose names match the regular expression `only` and not `without`."""
    __tracebackhide__ = True
    suite = _unpacked(artifacts.kernel(end.guest.machine.kernel), end.link_type == "softhca-mlx5")
    arguments = [DRIVER, suite, end.device, end.gid_index(ipv6), end.address(ipv6), only, without]
    output = end.run(f"/usr/bin/python3 {shlex.join(map(str, arguments))}", timeout=timeout).stdout
    report = Report()
    for line in output.splitlines():
        if line.startswith("outcome "):
            name, outcome, detail, seconds = json.loads(line.removeprefix("outcome "))
            report.seconds[name] = seconds
            if outcome == "passed":
                report.passed.add(name)
            else:
                getattr(report, outcome)[name] = detail
    return report
