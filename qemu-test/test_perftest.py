# SPDX-License-Identifier: GPL-2.0
"""Each of perftest's programs, in each of its modes that a format can express."""

import re
from collections import Counter
from dataclasses import dataclass

import pytest

from rig import LINK_TYPES, perftest
from rig.selection import each_format
from test_paging import give_huge_pages

RXE, T4, IRDMA, MLX5 = LINK_TYPES
PROGRAMS = [f"ib_{verb}_{kind}" for kind in ("bw", "lat") for verb in ("send", "write", "read", "atomic")]
ITERATIONS = 200  # More than the queues that the modes ask for, so that they wrap.


@dataclass(frozen=True)
class Mode:
    options: str
    programs: str = ""  # A pattern for the names of those that have the mode.
    formats: tuple[str, ...] = LINK_TYPES
    shows: str = ""  # A pattern in the client's output, where perftest might silently do something else.


# perftest sends inline, and posts through ibv_wr_*, only on adapters that it knows: T4, and mlx5 as a ConnectX.
MODES = [
    Mode("--use_old_post_send", shows=r"ibv_wr\* API *: OFF"),
    Mode("", formats=(MLX5,), shows=r"ibv_wr\* API *: ON"),
    Mode("-e", "send|read|atomic"),  # A WRITE completes nothing at its target.
    Mode("-R"),
    Mode("-b", "bw"),
    Mode("-l 10 -t 40", "bw"),
    Mode("-q 4 --mr_per_qp -Q 5 -t 20", "bw"),
    Mode("--recv_post_list 10 -r 40", "send_bw"),
    Mode("--use-srq -r 40", "send", (RXE, T4, MLX5)),
    Mode("-I 200 -s 200", "send|write", (T4, MLX5), r"Max inline data *: 200\["),
    Mode("-o 1", "read|atomic"),
    Mode("-A CMP_AND_SWAP", "atomic"),
    Mode("-c UC", "send|write", (RXE, MLX5)),
    Mode("-c UD", "send", (RXE, IRDMA, MLX5)),
    Mode("-c XRC", formats=(MLX5,)),
]
# These are variations on those, or take seconds each.
FURTHER_MODES = [
    Mode("-z"),
    Mode("-R -e", "send|read|atomic"),
    Mode("-R -c UD", "send", (RXE, IRDMA, MLX5)),
    Mode("-e -X 1", "send|read|atomic"),
    Mode("-b -e", "(send|read|atomic)_bw"),
    Mode("--reversed", "bw"),
    Mode("--use-srq -q 4 -b", "send_bw", (RXE, T4, MLX5)),
    Mode("--use-srq -R", "send", (RXE, T4, MLX5)),
    Mode("-I 200 -s 200 --use_old_post_send", "send|write", (MLX5,), r"Max inline data *: 200\["),
    Mode("-I 200 -s 200 -l 10", "(send|write)_bw", (T4, MLX5), r"Max inline data *: 200\["),
    Mode("-l 10 --use_old_post_send", "bw", (MLX5,)),
    *(Mode(f"-c {service} {option}", "send", formats) for option in ("-e", "--use-srq")
      for service, formats in (("UC", (RXE, MLX5)), ("UD", (RXE, MLX5)))),
    Mode("-c UD -e", "send", (IRDMA,)),
    Mode("-c UD -b", "send_bw", (RXE, IRDMA, MLX5)),
    Mode("-c UC -b", "(send|write)_bw", (RXE, MLX5)),
    Mode("-c XRC --use_old_post_send", formats=(MLX5,)),
    Mode("-c XRC -e", "send|read|atomic", (MLX5,)),
    Mode("-c XRC -b -q 2", "bw", (MLX5,)),
    Mode("-g -M 0:0:0:0:0:0:0:0:0:0:255:255:239:1:1:1", "send", (RXE, MLX5)),  # Its own group is IPv6.
    Mode("-m 256 -s 5000", "send|write|read"),
    Mode("--odp", "send|write|read"),
    Mode("--use_hugepages"),
    Mode("--perform_warm_up -Q 1", "(write|read|atomic)_bw"),  # It waits for a completion of every request.
    Mode("-D 3 -f 1"),
    Mode("-a -n 5", "send|write|read", shows=r"(?m)^ *8388608 +5 "),
]


def formats_for(program, mode):
    """Those that can express it, with mlx5 first."""
    able = (MLX5, RXE) if "atomic" in program else reversed(LINK_TYPES)
    return [name for name in able if name in mode.formats and re.search(mode.programs, program)]


def shared_out():
    """Each program gets each mode on one format, and the formats take turns. All of them wait for events."""
    for mode in MODES:
        turns = Counter()
        for program in sorted(PROGRAMS, key=lambda name: "atomic" not in name):
            if able := formats_for(program, mode):
                chosen = min(able, key=turns.__getitem__)
                turns[chosen] += 1
                for link_type in able if (program, mode.options) == ("ib_send_lat", "-e") else [chosen]:
                    yield link_type, program, mode


def run(pair, program, mode):
    """Of two options with one name, the later counts."""
    size = "-s 3000" if re.search("(send|write|read)_bw", program) and not re.search("UD|-g|-a", mode.options) else ""
    if re.search("UD|-g", mode.options):
        size = "-s 1000"
    count = "" if re.search("-D|-n", mode.options) else f"-n {ITERATIONS}"
    client = perftest.run(pair, program, f"{size} {count} {mode.options}")
    assert re.search(mode.shows, client.stdout), client
    assert perftest.iterations(client) >= (ITERATIONS if count else 1), client


@pytest.mark.parametrize("link_type", LINK_TYPES)
def test_each_program_in_each_mode(connect, link_type):
    pair = connect(link_type, parameters={"connectx": 1})
    for chosen, program, mode in shared_out():
        if chosen == link_type:
            run(pair, program, mode)


@pytest.mark.full
@pytest.mark.parametrize("link_type, program", [
    (link_type, program) for program in PROGRAMS for link_type in formats_for(program, Mode(""))])
def test_every_mode_on_every_format(guest, connect, link_type, program):
    give_huge_pages(guest, 16)
    pair = connect(link_type, parameters={"connectx": 1})
    for mode in MODES + FURTHER_MODES:
        if link_type in formats_for(program, mode):
            run(pair, program, mode)


@pytest.mark.kernels("6.1", full=["6.12", "testing", "debug"])
@each_format(MLX5)
def test_each_service_with_default_settings(connect, link_type):
    """Here mlx5 is no ConnectX, and bandwidth is measured with messages of 64 KiB."""
    pair = connect(link_type)
    for service, verb, formats in (("RC", "write", LINK_TYPES), ("RC", "atomic", (RXE, MLX5)), ("XRC", "read", (MLX5,)),
                                   ("UC", "send", (RXE, MLX5)), ("UD", "send", (RXE, IRDMA, MLX5))):
        for kind in ("bw", "lat") if link_type in formats else ():
            assert perftest.iterations(perftest.run(pair, f"ib_{verb}_{kind}", f"-c {service} -n 50")) == 50


@pytest.mark.kernels("backports", full=["testing"])
@pytest.mark.machine(cpu="qemu64,+pclmulqdq,+ssse3,+sse4.1")
@each_format(MLX5)
def test_writes_with_immediate(connect, link_type):
    """Debian 12's perftest has no such mode."""
    pair = connect(link_type, parameters={"connectx": 1})
    for program in ("ib_write_bw", "ib_write_lat"):
        run(pair, program, Mode("--write_with_imm", shows="Write.imm"))
