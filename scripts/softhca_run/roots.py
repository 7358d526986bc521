# SPDX-License-Identifier: GPL-2.0
"""Another distribution for the command to run in. The devices are still set up by the host's own tools."""

import fcntl
import hashlib
import json
import shlex
import sys
import tarfile
import tempfile
from pathlib import Path

from softhca_run.cluster import ROOT
from softhca_run.options import BadOption
from softhca_run.vm import artifacts
from softhca_run.vm.artifacts import on_host

IMAGES = artifacts.CACHE / "images"
SYSTEM_DIRECTORIES = ("bin", "etc", "lib", "lib64", "sbin", "usr", "var")


def _transport(archive: Path) -> str:
    """What skopeo calls the archive's format. Newer Dockers write both at once."""
    try:
        with tarfile.open(archive) as contents:
            names = {Path(name) for name in contents.getnames()}
    except (tarfile.TarError, EOFError):
        names = set()
    for index, transport in (("manifest.json", "docker-archive"), ("index.json", "oci-archive")):
        if Path(index) in names:
            return transport
    raise BadOption("--image: that is neither an OCI nor a Docker archive, such as `docker save` writes; for a "
                    "tar file of a root, unpack it and use --root")


def _unpack(archive: Path, bundle: Path) -> None:
    print(f"unpacking {archive.name} into {bundle}, once", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=IMAGES) as work:
        plain = Path(work) / "archive"
        on_host("sh", "-c", 'zstd -dcf <"$0" >"$1"', archive, plain)  # It reads gzip, xz and uncompressed files too.
        transport = _transport(plain)
        artifacts.install_packages("image")
        on_host("skopeo", "--insecure-policy", "--tmpdir", work, "copy", "--quiet", f"{transport}:{plain}",
                f"oci:{work}/layout:image")
        on_host("umoci", "unpack", "--rootless", "--image", f"{work}/layout:image", f"{work}/bundle")
        Path(work, "bundle").rename(bundle)


def of_image(archive: Path) -> tuple[Path, dict[str, str]]:
    """Returns its root, and the variables that it sets."""
    status = archive.stat()
    bundle = IMAGES / hashlib.sha256(f"{archive} {status.st_size} {status.st_ctime_ns}".encode()).hexdigest()[:16]
    IMAGES.mkdir(parents=True, exist_ok=True)
    with open(bundle.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not bundle.exists():
            _unpack(archive, bundle)
    settings = json.loads((bundle / "config.json").read_text())["process"]["env"]
    return bundle / "rootfs", {name: value for name, _, value in (setting.partition("=") for setting in settings)}


def _bind(directory: Path) -> str:
    outside, inside = shlex.quote(str(directory)), shlex.quote(f"{ROOT}{directory}")
    return f"[ {outside} -ef {inside} ] || {{ mkdir -p {inside}; mount --rbind {outside} {inside}; }}"


def furnish(writable: list[Path]) -> str:
    return "\n".join([*map(_bind, [*map(Path, ("/proc", "/sys", "/dev", "/run")), *writable]),
                      f"cd {ROOT}; mkdir -p etc usr/bin; mkdir -p -m 1777 tmp",
                      "cp --remove-destination /etc/hosts etc; ln -sf /run/on-node usr/bin"])


def bring_in(root: Path, directory: Path) -> str:
    """Shows the host's `directory` in the root, unless it would hide a part of the system there."""
    if directory == Path("/") or (directory.parts[1] in SYSTEM_DIRECTORIES and (root / str(directory)[1:]).exists()):
        return ""
    return _bind(directory)
