# SPDX-License-Identifier: GPL-2.0
"""Adds up JUnit reports, given as PATH:EXIT_STATUS, into the line "N passed, N failed"; fails if anything did."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None and case.get("status") != "disabled" else "skipped"


def count(report: Path, status: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    if report.exists():
        for case in ElementTree.parse(report).iter("testcase"):
            # A test that runs a whole suite, as KUnit's does, says in a property how many cases passed.
            inner = case.find("properties/property[@name='cases']")
            result = outcome(case)
            counts[result] += int(inner.attrib["value"]) if inner is not None and result == "passed" else 1
    if not counts["failed"] and (status != 0 or not counts):
        print(f"the {report.stem} tests did not run to their end")
        counts["failed"] = 1
    return counts


def main() -> int:
    total: Counter[str] = Counter()
    for argument in sys.argv[1:]:
        path, _, status = argument.rpartition(":")
        total += count(Path(path), int(status))
    if total["skipped"]:
        print(f"{total['skipped']} skipped")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
