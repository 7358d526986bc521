# SPDX-License-Identifier: GPL-2.0
"""Reads the KTAP in which KUnit reports one suite."""

import re
from dataclasses import dataclass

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
    return Suite(passed=[name for result, name, skip in cases if result == "ok" and not skip],
                 failed=[name for result, name, _ in cases if result != "ok"],
                 skipped=[name for _, name, skip in cases if skip],
                 complete=bool(plan and int(plan[1]) == len(cases) and verdict and verdict[1] == "ok"))
