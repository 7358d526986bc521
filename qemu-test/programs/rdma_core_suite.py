# SPDX-License-Identifier: GPL-2.0
"""Runs rdma-core's tests inside a guest, and prints one line for each. rig/rdma_core.py starts it and reads them.

usage: rdma_core_suite.py DIRECTORY DEVICE GID_INDEX ADDRESS ONLY WITHOUT
"""

import gc
import importlib
import json
import multiprocessing
import os
import random
import re
import sys
import time
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def flattened(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for member in suite:
        if isinstance(member, unittest.TestSuite):
            yield from flattened(member)
        else:
            yield member


def load(directory: Path, device: str, gid_index: str, address: str) -> list[unittest.TestCase]:
    sys.path[:0] = [str(directory), str(directory.parent)]
    sys.argv[1:] = ["--dev", device, "--gid", gid_index]
    importlib.import_module("args_parser").parser.parse_args()
    suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module("tests"))

    # The rdma_cm tests look for their address under the device's PCI parent, and skip on a veth, which has none.
    def use_our_address(test: Any, name: str, port: int, index: int) -> None:
        test.args.append([name, port, index, address, None])

    importlib.import_module("tests.base").RDMACMBaseTest._get_ip_mac = use_our_address
    return list(flattened(suite))


def outcome_of(test: unittest.TestCase) -> tuple[str, str]:
    result = unittest.TestResult()
    test.run(result)
    if problems := result.errors + result.failures:
        return "failed", "\n".join(trace for _, trace in problems)
    return ("skipped", result.skipped[0][1]) if result.skipped else ("passed", "")


def main(directory: str, device: str, gid_index: str, address: str, only: str, without: str) -> None:
    multiprocessing.set_start_method("fork")  # The tests assume it, and Python 3.14 has another default.
    # pyverbs closes a context's objects through weak references, which the collector clears first. It then closes
    # them after their context, and can crash. So cycles are never collected, not even on exit.
    gc.disable()
    tests = load(Path(directory), device, gid_index, address)
    while tests:
        test = tests.pop(0)  # A test holds its verbs objects for as long as anything refers to it.
        name = test.id().removeprefix("tests.")
        if re.search(only, name) and not (without and re.search(without, name)):
            random.seed(name)  # Some tests skip if the options that they draw are refused.
            started = time.monotonic()
            print("\noutcome", json.dumps([name, *outcome_of(test), time.monotonic() - started]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
