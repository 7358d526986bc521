# SPDX-License-Identifier: GPL-2.0
"""Adds up JUnit reports, given as PATH:EXIT_STATUS, into the line "N passed, N failed"; fails if anything did.

In place of a status, "kept" marks the report of an earlier run. The property `kept` does the same for one case.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def was_kept(case: ElementTree.Element) -> bool:
    return case.find("properties/property[@name='kept']") is not None


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if was_kept(case):
        return "passed"
    return "passed" if case.find("skipped") is None and case.get("status") != "disabled" else "skipped"


def count(report: Path, status: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    if report.exists():
        for case in ElementTree.parse(report).iter("testcase"):
            # A test that runs a whole suite, as KUnit's does, says in a property how many cases passed.
            inner = case.find("properties/property[@name='cases']")
            result = outcome(case)
            cases = int(inner.attrib["value"]) if inner is not None and result == "passed" else 1
            counts[result] += cases
            if result == "passed" and (status == "kept" or was_kept(case)):
                counts["kept"] += cases
    if not counts["failed"] and (status not in ("0", "kept") or not counts):
        print(f"the {report.stem} tests did not run to their end")
        counts["failed"] = 1
    return counts


def main() -> int:
    total: Counter[str] = Counter()
    for argument in sys.argv[1:]:
        path, _, status = argument.rpartition(":")
        total += count(Path(path), status)
    if total["skipped"]:
        print(f"{total['skipped']} skipped")
    if total["kept"]:
        print(f"{total['kept']} of the passes are from an earlier run on these sources; SOFTHCA_AFRESH=1 repeats them")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
