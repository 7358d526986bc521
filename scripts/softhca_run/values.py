# SPDX-License-Identifier: GPL-2.0
"""Reads the values of options as people type them: in either case, and with or without a unit or a space before it."""

import os
import pwd
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

KINDS = ("buffer-changed", "unfenced", "stale-registration", "use-after-dereg", "queue-overflow", "connection-mismatch",
         "missing-receive", "refused-verb")
LINK_TYPES = {"rxe": "softhca", "t4": "softhca-t4", "irdma": "softhca-irdma", "mlx5": "softhca-mlx5",
              "in-tree-rxe": "rxe"}

_SECONDS = {name: seconds for names, seconds in {
    "ns nsec": 1e-9, "us µs μs usec": 1e-6, "ms msec millisecond milliseconds": 1e-3, "s sec secs second seconds": 1,
    "m min mins minute minutes": 60, "h hr hrs hour hours": 3600, "d day days": 86400}.items()
    for name in names.split()}
_MEBIBYTES = {prefix + rest: 1024 ** power for power, prefix in enumerate("kmgt", -1) for rest in ("", "b", "i", "ib")}
_BITS = {prefix + rest: 1000 ** power for power, prefix in enumerate("kmg", 1)
         for rest in ("", "b", "bit", "bits", "bps", "b/s", "bit/s", "bits/s")}


@dataclass(frozen=True)
class User:
    uid: int
    gid: int
    name: str
    home: str


def _quantity(text: str, units: Mapping[str, float], what: str) -> float:
    """`units` has the empty one too. A comma is refused, since 1,500 means two things."""
    match = re.fullmatch(r"((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?)\s*(\S*)", text.strip().lower())
    if not match or match[2] not in units:
        raise ArgumentTypeError(f"'{text}' is not {what}")
    return float(match[1]) * units[match[2]]


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= (value := int(text, 16 if "x" in text.lower() else 10)) <= most:
            raise ArgumentTypeError(f"{text} is not from {least} to {most}")
        return value
    return number


def percentage(text: str) -> float:
    if (value := _quantity(text, {"": 1, "%": 1}, "a percentage from 0 to 100")) > 100:
        raise ArgumentTypeError(f"{text} is not from 0 to 100")
    return value


def seconds(text: str) -> float:
    """Also takes a sum, such as 1h30m."""
    terms = re.split(r"(?<=[dhms])\s*(?=[0-9])", text.lower())
    bare = {"": 1} if len(terms) == 1 else {}
    total = sum(_quantity(term, {**_SECONDS, **bare}, "a time such as 90, 90s or 5min") for term in terms)
    return min(total, 365 * 86400)


def delay_in_ms(text: str) -> float:
    if (value := 1000 * _quantity(text, {**_SECONDS, "": 1e-3}, "a time such as 2, 2ms or 500us")) > 60_000:
        raise ArgumentTypeError(f"{text} is more than a minute")
    return value


def bits_per_second(text: str) -> int:
    """A capital B after a capital prefix counts bytes, as in 100MB/s."""
    value = _quantity(text, {**_BITS, "": 1e6}, "a rate such as 100mbit or 10Gbps")
    if value < 1000:
        raise ArgumentTypeError(f"'{text}' is not a rate of 1kbit or more")
    return round(value * (8 if re.search(r"[kKMG]B(/s|ps)?\s*$", text) else 1))


def mebibytes(text: str) -> int:
    """Memory is counted in powers of two, so 4GB is 4GiB."""
    return round(_quantity(text, {**_MEBIBYTES, "": 1}, "a size such as 512M or 4GB"))


def guest_memory(text: str) -> int:
    if (size := mebibytes(text)) < 256:
        raise ArgumentTypeError(f"a guest needs at least 256M, and '{text}' is {size}M")
    return size


def link_types(text: str) -> list[str]:
    """Takes a list of formats. One of softhca's may also go by its link type."""
    known = {**{kind: kind for kind in LINK_TYPES.values()}, **LINK_TYPES}
    names = [name.strip() for name in text.lower().replace("_", "-").split(",")]
    if unknown := [name for name in names if name not in known]:
        raise ArgumentTypeError(f"'{unknown[0]}' is none of {', '.join(LINK_TYPES)}")
    return [known[name] for name in names]


def guest_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", text):
        raise ArgumentTypeError(f"'{text}' is not a name: use up to 64 letters, digits, dots and dashes")
    return text


def variable(text: str) -> str:
    if not re.match(r"[A-Za-z_]\w*(=|\Z)", text, re.ASCII):
        raise ArgumentTypeError(f"'{text}' is neither NAME nor NAME=VALUE")
    return text


def kinds(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in set(names) - set(KINDS):
        raise ArgumentTypeError(f"'{name}' is not one of {', '.join(KINDS)}")
    return names


def parameter(text: str) -> tuple[str, str]:
    name, given, value = text.partition("=")
    if not given:
        raise ArgumentTypeError("it takes NAME=VALUE")
    return name.strip(), value.strip()


def user(text: str) -> User:
    try:
        entry = pwd.getpwuid(int(text)) if text.isdecimal() else pwd.getpwnam(text)
    except KeyError:
        if not text.isdecimal():
            raise ArgumentTypeError(f"there is no user '{text}'") from None
        return User(int(text), int(text), text, "/")
    return User(entry.pw_uid, entry.pw_gid, entry.pw_name, entry.pw_dir)


def _path(text: str) -> Path:
    """A shell leaves the tilde in --option=~/name."""
    return Path(os.path.abspath(os.path.expanduser(text)))


def directory(text: str) -> Path:
    if not os.path.isdir(path := _path(text)):
        raise ArgumentTypeError(f"{text} is not a directory")
    return path.resolve()


def input_file(text: str) -> Path:
    if not (os.path.isfile(path := _path(text)) and os.access(path, os.R_OK)):
        raise ArgumentTypeError(f"{text} is not a file that can be read")
    return path.resolve()


def output_file(text: str) -> Path:
    path = _path(text)
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise ArgumentTypeError(f"{text} cannot be written")
    return path


def output_directory(text: str) -> Path:
    if not os.access(path := directory(text), os.W_OK):
        raise ArgumentTypeError(f"{text} cannot be written")
    return path
