# SPDX-License-Identifier: GPL-2.0
"""Gives the rules of --fault to their devices, as docs/fault-injection.md describes."""

import re
import shlex

from softhca_run.cluster import Device
from softhca_run.options import IN_TREE, BadOption
from softhca_run.vm.guest import Access

FILES = "/sys/kernel/debug/softhca/*/faults"
NEVER = f"first={2**64 - 1}"


def _targets(text: str, devices: list[Device]) -> tuple[list[Device], str]:
    devices = [device for device in devices if device.link_type != IN_TREE]
    if not (match := re.fullmatch(r"\s*(\w+)\s*:(.*)", text)):
        return devices, text
    if named := [device for device in devices if match[1].lower() in (device.name, device.node)]:
        return named, match[2]
    raise BadOption(f"--fault: there is no device '{match[1]}', only {', '.join(device.name for device in devices)}")


def inject(guest: Access, devices: list[Device], text: str, seed: int | None, cgroup: int | None = None) -> None:
    """With a `cgroup`, the rule spares all other commands."""
    targets, rule = _targets(text, devices)
    rule = rule.partition("#")[0].strip()
    if seed is not None and "rate=" in rule and "seed=" not in rule:
        rule += f" seed={seed}"
    if cgroup:
        if rule.startswith(("raise", "clear")):
            raise BadOption(f"--fault: '{rule}' would act on the other commands too; have the command write it to "
                            f"{FILES}")
        rule += f" cgroup={cgroup}"
    done = guest.run("\n".join(f"/bin/echo {shlex.quote(rule)} >{path} || {{ cat {path}; exit 1; }}"
                               for path in (FILES.replace("*", device.name) for device in targets)), check=False)
    if done.status != 0:
        raise BadOption(f"--fault: {done.stdout.partition('# refused: ')[2].strip() or 'the rule is too long'}")


def count_packets(guest: Access, devices: list[Device], cgroup: int) -> None:
    """A rule that never strikes still counts what it matches."""
    inject(guest, devices, f"drop type=data {NEVER}", None, cgroup)


def packets_counted(guest: Access, cgroup: int) -> int:
    listing = guest.run(f"cat {FILES}").stdout
    return sum(map(int, re.findall(rf"{NEVER} cgroup={cgroup} +# matched (\d+)", listing)))
