# SPDX-License-Identifier: GPL-2.0
"""Shares a test's cases between `make test` and `make test-full`."""

from collections.abc import Iterable

import pytest

from rig import LINK_TYPES


def quick(count: int, cases: Iterable[object]) -> list[object]:
    """For `parametrize`: the first `count` cases run in `make test`, and the others only in `make test-full`."""
    return [case if index < count else pytest.param(*(case if isinstance(case, tuple) else (case,)),
                                                    marks=pytest.mark.full) for index, case in enumerate(cases)]


def each_format(usual: str) -> pytest.MarkDecorator:
    """Gives `link_type` every format in `make test-full`, and only `usual` in `make test`."""
    return pytest.mark.parametrize("link_type", quick(1, sorted(LINK_TYPES, key=lambda name: name != usual)))
