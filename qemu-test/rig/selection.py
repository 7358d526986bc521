# SPDX-License-Identifier: GPL-2.0
"""Shares a test's cases between `make test` and `make test-full`."""

from collections.abc import Iterable

import pytest


def quick(count: int, cases: Iterable[object]) -> list[object]:
    """For `parametrize`: the first `count` cases run in `make test`, and the others only in `make test-full`."""
    return [case if index < count else pytest.param(*(case if isinstance(case, tuple) else (case,)),
                                                    marks=pytest.mark.full) for index, case in enumerate(cases)]
