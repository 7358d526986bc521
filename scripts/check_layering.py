# SPDX-License-Identifier: GPL-2.0
"""Checks that includes and the shim's calls run one way, that core/ names no back end, and that C++ needs nothing from
the kernel.

usage: check_layering.py CHECKOUT [OBJECT...]     The objects are all those that kbuild made.
"""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

C_HEADERS = ("core/api.h", "core/env.h", "core/verbs.h", "core/counters.h", "core/fault/api.h",
             "core/placement/api.h", "core/strict/api.h")
FOUNDATION = ("core/base/", "core/limits.h", *C_HEADERS)

# Each directory of the core, from the bottom up, and those that it stands on. It may include those, and all that they
# may, and nothing else.
STANDS_ON: dict[str, tuple[str, ...]] = {
    "base": (),
    "placement": ("base",),
    "memory": ("base",),
    "queue": ("memory",),
    "fault": ("base",),
    "qp": ("queue", "fault"),
    "strict": ("qp",),
    "roce/wire": ("base",),
    "roce/path": ("qp", "roce/wire"),
    "roce/port": ("roce/path",),
    "roce/features": ("roce/port",),
    "roce/rc": ("roce/features",),
    "roce/tid": ("roce/features",),
    "roce/uc": ("roce/port",),
    "roce/ud": ("roce/port",),
}

# The shim's rooms, from the bottom up. A room includes and calls only itself and those before it, and of those it sees
# only the header that has the room's name. The files in shim/ itself come last.
ROOMS = ("exec", "paging", "net", "inspect", "verbs")
ROOM_HEADERS = tuple(f"shim/{room}/{room}.h" for room in ROOMS)
SHIM_FOUNDATION = ("shim/softhca.h", "shim/compat.h", "uapi/", *C_HEADERS)


def reach(layer: str) -> set[str]:
    return {f"core/{layer}/"}.union(*map(reach, STANDS_ON[layer]))


# For the files under each prefix, the prefixes of what they may include. The first that matches applies.
MAY_INCLUDE = {
    **dict.fromkeys(C_HEADERS, C_HEADERS),
    # Fault rules name packets in RoCE's words. A QP sees only rule.h and injector.h, which do not.
    "core/fault/packet_words.h": ("core/fault/", "core/roce/wire/", "uapi/", *FOUNDATION),
    **{f"core/{layer}/": (*sorted(reach(layer)), "uapi/", *FOUNDATION) for layer in STANDS_ON},
    "core/roce/": ("core/roce/fabric.h", *sorted(reach("roce/features")), *FOUNDATION),
    "core/entry/": ("core/entry/", "core/roce/fabric.h", "core/placement/", *sorted(reach("strict")), "uapi/",
                    *FOUNDATION),
    "core/": FOUNDATION,
    "hw/": ("hw/", "uapi/", "core/queue/", *FOUNDATION),
    "uapi/": ("uapi/", "core/base/"),
    "shim/compat.h": ("probed.h",),
    "shim/softhca.h": SHIM_FOUNDATION,
    **{f"shim/{room}/": (f"shim/{room}/", *ROOM_HEADERS[:floor], *SHIM_FOUNDATION) for floor, room in enumerate(ROOMS)},
    "shim/": ("shim/device.h", *ROOM_HEADERS, *SHIM_FOUNDATION),
}

# Formats that lack a host half, or datagram queues, borrow these for kernel consumers.
LENT_QUEUES = "hw/rxe/work_queues.h"

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
KERNEL_HEADER = re.compile(r"(linux|asm|asm-generic|net|rdma|kunit|trace|crypto|sys)/")
BACK_END = re.compile(r"(?<![a-z0-9])[tT]4(?![a-z0-9])|kT4|(?i:irdma|cxgb|mlx5)")
RUNTIME_SYMBOL = re.compile(r"env_\w+|_*mem(cpy|move|set|cmp|chr)|__(a|hwa|ub|t)san_\w+|__stack_chk_\w+|"
                            r"__x86_(indirect|return)_thunk\w*|__fentry__|_mcount|__cxa_pure_virtual")


def include_problem(name: str, quoted: bool, header: str) -> str | None:
    if not quoted:
        in_shim = name.startswith("shim/")
        shared_with_c = name in C_HEADERS and header == "linux/types.h"
        return None if in_shim or shared_with_c or not KERNEL_HEADER.match(header) else "only shim/ sees the kernel"
    allowed = next(targets for prefix, targets in MAY_INCLUDE.items() if name.startswith(prefix))
    if not header.startswith(allowed):
        return f"this file may include only {', '.join(allowed)}"
    here, there = name.split("/"), header.split("/")
    across = here[0] == there[0] == "hw" and len(here) > 2 and len(there) > 2 and here[1] != there[1]
    if across and header != LENT_QUEUES:
        return "one back end may not include another"
    return None


def source_problems(root: Path) -> Iterator[str]:
    for path in sorted(path for part in ("core", "hw", "shim", "uapi") for path in (root / part).rglob("*")):
        if path.suffix not in (".c", ".cpp", ".h"):
            continue
        name = str(path.relative_to(root))
        for number, line in enumerate(path.read_text().splitlines(), start=1):
            if (found := INCLUDE.match(line)) and (problem := include_problem(name, found[1] == '"', found[2])):
                yield f"{name}:{number}: includes {found[2]}, but {problem}"
            if name.startswith("core/") and (found := BACK_END.search(line)):
                yield f"{name}:{number}: core/ names a back end: {found[0]}"


def symbols(which: str, objects: list[str]) -> set[str]:
    command = ["nm", "--format=just-symbols", "--demangle", "--extern-only", which, *objects]
    return set(subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines())


def symbol_problems(objects: list[str]) -> Iterator[str]:
    for symbol in sorted(symbols("--undefined-only", objects) - symbols("--defined-only", objects)):
        if not RUNTIME_SYMBOL.fullmatch(symbol):
            yield f"core/ and hw/ need {symbol}, which is neither theirs nor declared in core/env.h"


def floor_of(path: str) -> int:
    room = Path(path).parent.name
    return ROOMS.index(room) if room in ROOMS else len(ROOMS)


def call_problems(objects: list[str]) -> Iterator[str]:
    home = {symbol: path for path in objects for symbol in symbols("--defined-only", [path])}
    needs = {path: symbols("--undefined-only", [path]) & home.keys() for path in objects}
    for path in objects:
        for symbol in sorted(needs[path]):
            if floor_of(home[symbol]) > floor_of(path):
                yield f"{path[path.rindex('shim/'):]} uses {symbol}, which is in a room above its own"
    uses = {path: {home[symbol] for symbol in needs[path]} for path in objects}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield "these files of the shim call each other in a circle: " + ", ".join(Path(o).stem for o in error.args[1])


def main() -> int:
    problems = list(source_problems(Path(sys.argv[1])))
    if objects := sys.argv[2:]:
        shim = [path for path in objects if "/shim/" in path]
        problems += [*call_problems(shim), *symbol_problems([path for path in objects if path not in shim])]
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
