# SPDX-License-Identifier: GPL-2.0
"""Reads the KTAP in which KUnit reports one suite."""

import re
from dataclasses import dataclass

RESULT = re.compile(r"^ {4}( {4})?(ok|not ok) \d+ (?:- )?(\S+)(.*# SKIP)?", re.MULTILINE)
PLAN = re.compile(r"^ {4}1\.\.(\d+)$", re.MULTILINE)
VERDICT = re.compile(r"^(ok|not ok) \d+ ", re.MULTILINE)


@dataclass(frozen=True)
class Suite:
    passed: list[str]
    failed: list[str]
    skipped: list[str]
    complete: bool  # Every planned case has a result, and the suite as a whole says "ok".


def parse(text: str) -> Suite:
    """A case that takes parameters counts once for each. Their results come before its own, indented further."""
    passed, failed, skipped = list[str](), list[str](), list[str]()
    cases, after_variant = 0, False
    for variant, result, name, skip in RESULT.findall(text):
        cases += not variant
        if result != "ok":
            failed.append(name)
        elif variant or not after_variant:
            (skipped if skip else passed).append(name)
        after_variant = bool(variant)
    plan, verdict = PLAN.search(text), VERDICT.search(text)
    return Suite(passed, failed, skipped, bool(plan and int(plan[1]) == cases and verdict and verdict[1] == "ok"))
