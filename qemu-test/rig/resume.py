# SPDX-License-Identifier: GPL-2.0
"""Keeps a file for each test that passes in the directory of --keep, and does not run a test that has one.

scripts/run-tests names that directory after the sources and the system, so a change to either starts a new one.
"""

import hashlib
import json
import re
from pathlib import Path

import pytest

from rig import artifacts

KEPT = ("kept", "yes")  # The property by which scripts/count_results.py tells such a test from one that skipped.


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--keep", type=Path, help="record passes in this directory, and run no test that it has")


def _record_of(item: pytest.Item) -> Path | None:
    """Some tests read the manual, so the name also covers the pages that the test's file names."""
    if not (directory := item.config.getoption("keep")):
        return None
    digest = hashlib.sha256(f"{item.path.name} {item.name} {item.config.getoption('usual_kernel')}".encode())
    for page in re.findall(r'"(docs/[\w.-]+|README\.md)"', item.path.read_text()):
        digest.update((artifacts.ROOT / page).read_bytes())
    return Path(directory, digest.hexdigest()[:32])


def keep(item: pytest.Item, reports: list[pytest.TestReport]) -> None:
    """A test that ran after an edit says nothing about the sources that the directory is named after."""
    record = _record_of(item)
    if record and all(report.passed for report in reports):
        if artifacts.on_host(artifacts.ROOT / "scripts/digest-sources") in record.parts:
            record.with_suffix(".new").write_text(json.dumps(dict(item.user_properties)))
            record.with_suffix(".new").rename(record)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if (record := _record_of(item)) and record.exists():
        item.user_properties += [*json.loads(record.read_text()).items(), KEPT]
        pytest.skip("it passed in an earlier run")


def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    return ("kept", "k", "PASSED EARLIER") if report.skipped and KEPT[0] in dict(report.user_properties) else None
