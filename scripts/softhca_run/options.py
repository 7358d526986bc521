# SPDX-License-Identifier: GPL-2.0
"""The command line. docs/softhca-run.1 describes it at length."""

import argparse
import secrets
import sys
from argparse import Namespace

from softhca_run import values
from softhca_run.values import whole_number
from softhca_run.vm.machine import KERNELS, Machine, kernel_name
from softhca_run.vm.session import GUEST_FAILED

MOST_NODES = 16
MOST_DEVICES = 4
IDLE_SECONDS = 3600
IN_TREE = values.LINK_TYPES["in-tree-rxe"]

REFUSED = 2
FINDINGS = 122
NO_TRAFFIC = 123
TIMED_OUT = 124

# These can differ from one command to the next. Given to --start, they apply to each. All others describe the guest.
PER_COMMAND = ("env", "keep_env", "user", "timeout", "require_traffic", "pcap", "report", "cores", "log")


class BadOption(Exception):
    """Something that the command line asks for cannot be done."""


def _add_lifetime(whole: argparse.ArgumentParser) -> None:
    group = whole.add_argument_group("a guest that stays")
    add = group.add_mutually_exclusive_group().add_argument
    add("--start", metavar="NAME", type=values.guest_name, help="boot a guest with these options, and leave it running")
    add("--in", metavar="NAME", type=values.guest_name, dest="inside",
        help="run COMMAND there. Takes --fault, --seed, and the options for the command and the results")
    add("--stop", metavar="NAME", type=values.guest_name, help="end that guest")
    group.add_argument("--idle", metavar="TIME", type=values.seconds,
                       help="end it after this long without a command (default: 1h; 0 for never)")


def _add_cluster(whole: argparse.ArgumentParser) -> None:
    add = whole.add_argument_group("the devices").add_argument
    add("--nodes", metavar="N", type=whole_number(1, MOST_NODES),
        help="make node1 to nodeN, with a device each. COMMAND starts on node1, `on-node NAME COMMAND` runs on "
             "another, and mpirun uses them all")
    add("--devices", metavar="N", type=whole_number(1, MOST_DEVICES), help="give each node this many devices")
    add("--format", metavar="FORMAT[,...]", type=values.link_types,
        help="softhca's queue format: rxe (the default), t4, irdma or mlx5; or in-tree-rxe for the kernel's own "
             "driver. A list has one for each node")
    add("--no-devices", action="store_true", help="load the module, but add no links or devices")
    add("--parameter", metavar="NAME=VALUE", type=values.parameter, action="append", default=[],
        help="a module parameter")
    add("--fault", metavar="[DEVICE:]RULE", action="append", default=[],
        help="a fault rule, such as 'drop rate=1%%', for one device or node, or for all")
    add("--seed", metavar="N", type=whole_number(0, 2**64 - 1),
        help="the seed of --strict, and of the rules that have none")
    add("--strict", metavar="stop", nargs="?", const="on", choices=("on", "stop"),
        help="find mistakes in the use of verbs, and be as late as a card may be. With =stop, the process gets SIGTRAP")
    add("--suppress", metavar="KIND[,...]", type=values.kinds, action="extend", default=[],
        help=f"report no findings of these kinds: {', '.join(values.KINDS)}")

    add = whole.add_argument_group("the links, each way").add_argument
    add("--loss", metavar="PERCENT", type=values.percentage, help="lose this share of the packets")
    add("--delay", metavar="TIME", type=values.delay_in_ms, help="delay each packet, by default in ms")
    add("--reorder", metavar="PERCENT", type=values.percentage,
        help="let this share skip the delay, which is 1 ms if unset")
    add("--rate", type=values.bits_per_second, help="such as 100mbit")
    add("--mtu", metavar="BYTES", type=whole_number(1280, 65535), help="default: 1500")


def _add_guest(whole: argparse.ArgumentParser) -> None:
    group = whole.add_argument_group("the guest")
    add = group.add_argument
    add("--writable", metavar="DIRECTORY", type=values.directory, action="append", default=[],
        help="let writes to this directory reach the host; all others are discarded")
    either = group.add_mutually_exclusive_group().add_argument
    either("--root", metavar="DIRECTORY", type=values.directory, help="run COMMAND in this root, and not the host's")
    either("--image", metavar="FILE", type=values.input_file, help="run it in an OCI or Docker archive's")
    add("--kernel", type=kernel_name,
        help=f"one of {', '.join(KERNELS)}, or the directory of a kernel that you have built (default: "
             f"{Machine.kernel}). debug has KASAN and lockdep, and host is the running kernel")
    add("--cpu", metavar="MODEL", help="a QEMU CPU model")
    add("--cpus", metavar="N", type=whole_number(1, 255), help=f"default: {Machine.cpus}")
    add("--memory", metavar="SIZE", type=values.guest_memory,
        help=f"such as 512M or 4G (default: {Machine.memory_mib}M)")
    add("--huge-pages", metavar="SIZE", type=values.mebibytes, help="set this much of it aside as pages of 2 MiB")


def _add_command(whole: argparse.ArgumentParser) -> None:
    add = whole.add_argument_group("the command").add_argument
    add("--env", metavar="NAME[=VALUE]", type=values.variable, action="append", default=[],
        help="set a variable, or pass the host's on; by default only PATH is passed on")
    add("--keep-env", action="store_true", help="pass the whole environment on")
    add("--user", type=values.user, help="run as this name or number, and not as root")
    add("--timeout", metavar="TIME", type=values.seconds,
        help="end COMMAND after this long, by default in seconds, and show its stacks and QPs")

    add = whole.add_argument_group("the results").add_argument
    add("--require-traffic", action="store_true", help="fail if no RDMA crossed a link")
    add("--pcap", metavar="FILE", type=values.output_file, help="capture each packet that crosses a link")
    add("--report", metavar="FILE", type=values.output_file,
        help="write the outcome, findings, failed QPs and error counters as JSON")
    add("--cores", metavar="DIRECTORY", type=values.output_directory, help="put core dumps here, and not in the cache")
    add("--log", action="store_true", help="print the kernel's log at the end")


def parser(program: str) -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog=program, usage="%(prog)s [options] [-- COMMAND [ARGUMENT...]]",
        description="Runs COMMAND, or else a shell, in a QEMU guest that sees the host's files and has RDMA devices. "
                    "Without --nodes it finds hca0 at 192.0.2.1 and hca1 at 192.0.2.2, on a veth pair.",
        epilog=f"The exit status is COMMAND's, or else {FINDINGS} if --strict found a mistake, {NO_TRAFFIC} if "
               f"--require-traffic saw none, {TIMED_OUT} after a timeout, {GUEST_FAILED} if the guest failed or its "
               "kernel printed a warning, and 130 after Ctrl-C.")
    whole.add_argument("command", nargs="*", help=argparse.SUPPRESS)
    for add_options in (_add_lifetime, _add_cluster, _add_guest, _add_command):
        add_options(whole)
    return whole


def _given(options: Namespace) -> set[str]:
    return {name for name, value in vars(options).items() if value is not None and value is not False and value != []}


def _refuse(names: set[str], reason: str) -> None:
    for name in sorted(names):
        raise BadOption(f"{'a command' if name == 'command' else '--' + name.replace('_', '-')} {reason}")


def _check_devices(options: Namespace) -> None:
    given, formats = _given(options), options.format or []
    if options.no_devices:
        _refuse(given & {"nodes", "fault", "loss", "delay", "reorder", "rate", "mtu", "pcap", "require_traffic"},
                "makes no sense with --no-devices")
    if set(formats) == {IN_TREE}:
        _refuse(given & {"fault", "parameter", "strict", "suppress"}, "makes no sense with --format in-tree-rxe")
    elif IN_TREE in formats and not options.nodes:
        raise BadOption("--format: in-tree-rxe cannot share a host with softhca; add --nodes 2")
    if len(formats) not in (0, 1, options.nodes or 2):
        raise BadOption(f"--format takes one format, or one for each of the {options.nodes or 2} "
                        f"{'nodes' if options.nodes else 'devices'}")
    if not options.nodes:
        _refuse(given & {"devices"}, "is for --nodes")


def _check(options: Namespace) -> None:
    given = _given(options)
    if options.stop:
        _refuse(given - {"stop"}, "makes no sense with --stop")
    elif options.start:
        _refuse(given & {"command"}, "makes no sense with --start; give it to --in")
    elif not options.command and not sys.stdin.isatty():
        raise BadOption("a shell needs a terminal; give a command after --")
    if options.inside:
        _refuse(given - {"inside", "command", "fault", "seed", *PER_COMMAND},
                "describes the guest; give it to --start, and not to --in")
    if not options.start:
        _refuse(given & {"idle"}, "is for --start")
    if options.seed is not None and not options.fault and not options.strict:
        raise BadOption("--seed is for --fault and --strict; for loss that repeats, use --fault 'drop rate=1%'")
    if (options.huge_pages or 0) > (options.memory or Machine.memory_mib) - 256:
        raise BadOption("--huge-pages must leave the guest 256M; raise --memory")
    _check_devices(options)


def _strict_parameters(options: Namespace) -> list[tuple[str, str]]:
    """Without --seed, each guest makes other choices."""
    seed = secrets.randbits(32) if options.seed is None else options.seed
    return [*([("strict", options.strict), ("strict_seed", str(seed))] if options.strict else []),
            *([("strict_suppress", ",".join(options.suppress))] if options.suppress else [])]


def strict_seed(options: Namespace) -> str | None:
    """None unless the guest's devices are strict, which --parameter can make them too."""
    parameters = dict(options.parameter)
    return None if parameters.get("strict", "off") in ("off", "0") else str(parameters.get("strict_seed", "0"))


def parse(program: str, arguments: list[str]) -> Namespace:
    whole = parser(program)
    options = whole.parse_args(arguments)
    try:
        _check(options)
    except BadOption as mistake:
        whole.exit(REFUSED, f"{program}: {mistake}\n")
    options.parameter = _strict_parameters(options) + options.parameter
    return options


def within(guests: Namespace, own: Namespace) -> Namespace:
    """The options of a command that was given `own`, in a guest that was started with `guests`."""
    overrides = {name: getattr(own, name) for name in _given(own)}
    options = Namespace(**{**vars(guests), **overrides, "env": guests.env + own.env, "fault": own.fault})
    _check_devices(options)
    return options
