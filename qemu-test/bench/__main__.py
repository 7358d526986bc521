# SPDX-License-Identifier: GPL-2.0
"""Picks rows and drivers from the command line, and takes their samples with the drivers interleaved."""

import argparse
import fnmatch
import re
import sys
import time
from pathlib import Path

from bench import report, uml
from bench.drivers import DRIVERS, SIW_SOURCES, Driver, Link
from bench.report import Line
from bench.rows import ROWS, Row
from rig import Guest, Machine, Pair, artifacts
from softhca_run.vm.machine import accelerator, kernel_name


def _parse() -> argparse.Namespace:
    on_uml = sys.argv[1:2] == ["uml"]
    rows = uml.ROWS if on_uml else ROWS
    parser = argparse.ArgumentParser(prog=f"make bench{'-uml' * on_uml} ARGS=",
                                     description="Compares RDMA drivers in a guest.",
                                     epilog=f"Rows: {', '.join(row.name for row in rows)}.")
    parser.add_argument("--rows", default="*", help="names or shell patterns, with commas between (default: all)")
    parser.add_argument("--drivers", help=f"some of {', '.join(DRIVERS)}, with commas between, or 'all' "
                                          "(default: each row's usual ones)")
    if on_uml:
        parser.add_argument("--profile", action="store_true", help="print where each sample's time went")
        parser.set_defaults(kernel="uml")
    else:
        parser.add_argument("--kernel", type=kernel_name, default=Machine.kernel,
                            help="the guest's kernel, and so rxe's: backports has the newest (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=3, help="samples for each cell (default: 3)")
    parser.add_argument("--duration", type=int, default=1, help="seconds for each sample (default: 1)")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), metavar="DIRECTORY",
                        help="where results.md, results.json and results.svg go (default: build/bench)")
    options = parser.parse_args(sys.argv[1 + on_uml:])
    uml.profiling = on_uml and options.profile
    if min(options.repeats, options.duration) < 1:
        parser.error("--repeats and --duration must be at least 1")

    patterns = options.rows.split(",")
    asked = list(DRIVERS) if options.drivers == "all" else options.drivers.split(",") if options.drivers else []
    unknown = [pattern for pattern in patterns if not fnmatch.filter((row.name for row in rows), pattern)]
    if unknown := unknown + [name for name in asked if name not in DRIVERS]:
        parser.error(f"there is no such row or driver: {', '.join(unknown)}")
    options.cells = [(row, name) for row in rows if any(fnmatch.fnmatch(row.name, pattern) for pattern in patterns)
                     for name in asked or row.usual if name in row.usual + row.others
                     and (name != "siw" or on_uml or options.kernel in SIW_SOURCES)]
    if not options.cells:
        parser.error("none of those rows applies to those drivers")
    return options


class Bench:
    def __init__(self, machine: Machine, cells: list[tuple[Row, str]], seconds: int) -> None:
        self.lines = [Line(row, figure) for row in dict(cells) for figure in row.figures]
        self._cells = cells
        self._seconds = seconds
        self._guest = Guest(machine)

    def close(self) -> None:
        self._guest.close()

    def take_round(self, number: int) -> None:
        """Takes one sample of each cell. Every other round reverses the drivers, so that drift favours none."""
        for layout in dict.fromkeys(row.link.layout for row, _ in self._cells):
            for driver in reversed(DRIVERS.values()) if number % 2 else DRIVERS.values():
                rows = [row for row, name in self._cells if name == driver.name and row.link.layout == layout]
                while rows:
                    self._take_rows(driver, layout, rows)

    def _take_rows(self, driver: Driver, layout: Link, rows: list[Row]) -> None:
        """Consumes `rows` on one link. A failure costs its row and the guest; the emulator's fault, just the guest."""
        try:
            if self._guest.machine.kernel == "uml":
                uml.prepare(self._guest)
            pair, link = driver.connect(self._guest, layout), layout
            while rows:
                self._take_row(driver, pair, link, rows[0])
                link = rows.pop(0).link
            self._guest.reset()
        except AssertionError as failure:
            self._guest.close()
            if self._guest.hit_emulator_fault():
                print("the emulator's int3 fault killed the guest; measuring again", file=sys.stderr)
            elif rows:
                print(f"{rows[0].name} failed on {driver.name}: {failure}\n{self._guest.console()}", file=sys.stderr)
                self._record_failure(driver, rows.pop(0))
            else:
                print(f"{driver.name} did not unload cleanly: {failure}\n{self._guest.console()}", file=sys.stderr)
                self._record_failure(driver, next(row for row, name in self._cells if name == driver.name))
            self._guest = Guest(self._guest.machine)

    def _take_row(self, driver: Driver, pair: Pair, link: Link, row: Row) -> None:
        if row.link.loss != link.loss:
            pair.set_loss(row.link.loss)
        if row.link.netem and row.link.netem != link.netem:
            pair.set_netem(row.link.netem)
        values = row.measure(pair, self._seconds * row.duration_factor)
        self._guest.check()
        for line, value in zip(self._lines_of(row), values, strict=True):
            line.samples.setdefault(driver.name, []).extend([] if value is None else [value])
        print(f"  {row.name:24} {driver.name:9}", *(f"{value:9.2f}" for value in values if value is not None),
              file=sys.stderr)

    def _record_failure(self, driver: Driver, row: Row) -> None:
        for line in self._lines_of(row):
            line.samples.setdefault(driver.name, [])
            line.failures[driver.name] = line.failures.get(driver.name, 0) + 1

    def _lines_of(self, row: Row) -> list[Line]:
        return [line for line in self.lines if line.row is row]


def _setting(options: argparse.Namespace) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    if options.kernel == "uml":
        cpus = "User-Mode Linux on one real CPU"
    else:
        cpus = f"{Machine.cpus} CPUs, {'under KVM' if accelerator() == 'kvm' else 'emulated (qemu64)'}"
    return {"Host": model[1] if model else "unknown",
            "Guest": f"Linux {artifacts.kernel(options.kernel).release}, {cpus}",
            "Link": "a veth pair, MTU 1500 unless stated",
            "Samples": f"{options.repeats} of {options.duration} s"}


def main() -> int:
    options = _parse()
    start = time.monotonic()
    bench = Bench(Machine(options.kernel), options.cells, options.duration)
    try:
        for number in range(options.repeats):
            print(f"round {number + 1} of {options.repeats}, at {time.monotonic() - start:.0f} s", file=sys.stderr)
            bench.take_round(number)
    finally:
        bench.close()

    setting = _setting(options)
    tables = report.markdown(bench.lines, setting)
    print(tables)
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "results.md").write_text(tables)
    report.write_json(bench.lines, setting, options.output / "results.json")
    if not report.write_plot(bench.lines, options.output / "results.svg"):
        (options.output / "results.svg").unlink(missing_ok=True)
    print(f"finished in {time.monotonic() - start:.0f} s; the results are in {options.output}", file=sys.stderr)
    return 1 if any(line.failures for line in bench.lines) else 0


if __name__ == "__main__":
    sys.exit(main())
