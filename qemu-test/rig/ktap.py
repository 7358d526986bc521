# SPDX-License-Identifier: GPL-2.0
"""Reads the KTAP in which KUnit reports one suite."""

import re
from dataclasses import dataclass

VARIANT = re.compile(r"^ {8}(ok|not ok) \d+ (?:- )?(\S+)(.*# SKIP)?", re.MULTILINE)
CASE = re.compile(r"^ {4}(ok|not ok) \d+ (?:- )?(\S+)(.*# SKIP)?", re.MULTILINE)
PLAN = re.compile(r"^ {4}1\.\.(\d+)$", re.MULTILINE)
VERDICT = re.compile(r"^(ok|not ok) \d+ ", re.MULTILINE)


@dataclass(frozen=True)
class Suite:
    passed: list[str]
    failed: list[str]
    skipped: list[str]
    complete: bool  # Every planned case has a result, and the suite as a whole says "ok".


def parse(text: str) -> Suite:
    cases = CASE.findall(text)
    plan, verdict = PLAN.search(text), VERDICT.search(text)
    results = VARIANT.findall(text) or cases  # A suite's cases all take parameters, or none does.
    return Suite(passed=[name for result, name, skip in results if result == "ok" and not skip],
                 failed=[name for result, name, _ in cases + VARIANT.findall(text) if result != "ok"],
                 skipped=[name for _, name, skip in results if skip],
                 complete=bool(plan and int(plan[1]) == len(cases) and verdict and verdict[1] == "ok"))
