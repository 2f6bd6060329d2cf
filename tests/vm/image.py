"""Builds the image of Debian that the VM tests boot: systemd, kernels, two ordinary users and agent.sh."""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("CPUPROF_VM_CACHE", "/var/tmp/cpuprof-vm")).resolve()
# That of the system which built the package.
SUITE = os.environ.get("CPUPROF_VM_SUITE") or platform.freedesktop_os_release().get("VERSION_CODENAME")
# Each with its package, and the suite which has that.
KERNELS = {
    "5.10": ("linux-image-cloud-amd64", "bullseye"),
    "6.1": ("linux-image-cloud-amd64", "bookworm-security"),
    "6.12": ("linux-image-6.12-cloud-amd64", "bookworm-security"),
}
USERS = ("alice", "bob")
DISK_SIZE = "4G"

# The cloud kernels have NVMe and ext4 built in, so they boot without an initrd. Their packages still insist on a
# tool to make one, and tiny-initramfs is the quickest.
BASE_PACKAGES = ("passwd", "systemd", "systemd-sysv", "dbus", "procps", "tiny-initramfs")

# Each would cost boot time, wait for the absent udev, or start work in the middle of a test.
MASKED_UNITS = (
    "getty.target", "apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer",
    "e2scrub_reap.service", "fstrim.timer", "systemd-pstore.service", "modprobe@.service",
)

AGENT = Path(__file__).with_name("agent.sh")
AGENT_UNIT = """\
[Unit]
Description=Runs commands for the tests
After=multi-user.target

[Service]
ExecStart=/bin/bash /usr/local/lib/agent.sh
IgnoreSIGPIPE=no
TasksMax=infinity
TimeoutStopSec=2
"""


@dataclass(frozen=True)
class Image:
    folder: Path

    @property
    def disk(self):
        return self.folder / "root.ext4"

    def kernel(self, version):
        return self.folder / f"vmlinuz-{version}"


def build(package, kernels):
    """Returns an image with these kernels and with what the .deb `package` depends on, building it if need be."""
    # Of alternatives it takes the first, but on Debian 12 not one with the suffix that Debian 13 gave libraries.
    depends = _run("dpkg-deb", "--field", package, "Depends")
    depends = re.sub(r"\S+t64 \| ", "", depends) if SUITE == "bookworm" else depends
    dependencies = [entry.split()[0] for entry in depends.split(",")]
    packages = sorted({*BASE_PACKAGES, *dependencies, *("/".join(KERNELS[version]) for version in kernels)})
    sources = debian_sources(SUITE, f"{SUITE}-security", *(KERNELS[version][1] for version in kernels))
    recipe = repr((packages, sources)).encode() + Path(__file__).read_bytes() + AGENT.read_bytes()
    image = Image(CACHE / hashlib.sha256(recipe).hexdigest()[:16])

    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.folder.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as work:
                root, staged = Path(work, "root"), Image(Path(work, "image"))
                _bootstrap(root, packages, sources)
                _configure(root)
                _pack(root, staged, kernels)
                staged.folder.rename(image.folder)
    return image


def _run(*argv):
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{argv[0]} failed with status {result.returncode}:\n{result.stdout[-4000:]}")
    return result.stdout


def debian_sources(*suites):
    return [_run(Path(__file__).parents[1] / "matrix/source.sh", suite).strip() for suite in dict.fromkeys(suites)]


def _bootstrap(root, packages, sources):
    if os.geteuid() != 0:
        raise RuntimeError("building the VM image needs root, to give its files their owners")

    # The guest has no network, so it needs no apt; and a mirror may be a snapshot whose dates have passed.
    _run("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=essential", "--architectures=amd64",
         "--include=" + ",".join(packages), '--aptopt=Acquire::Check-Valid-Until "false"',
         '--aptopt=Acquire::Check-Date "false"', "--dpkgopt=force-unsafe-io",
         "--dpkgopt=path-exclude=/usr/share/locale/*", SUITE, root, *sources)


def _configure(root):
    # The tests' own packages are to be installed, and to reach the disk, as on any machine.
    (root / "etc/dpkg/dpkg.cfg.d/99mmdebstrap").unlink()
    (root / "etc/resolv.conf").unlink(missing_ok=True)
    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost guest\n::1 localhost\n")

    for user in USERS:
        _run("chroot", root, "useradd", "--create-home", "--user-group", "--shell=/bin/bash", user)

    shutil.copy(AGENT, root / "usr/local/lib/agent.sh")
    (root / "etc/systemd/system/agent.service").write_text(AGENT_UNIT)
    _run("chroot", root, "systemctl", "add-wants", "multi-user.target", "agent.service")
    _run("chroot", root, "systemctl", "mask", *MASKED_UNITS)


def _pack(root, image, kernels):
    image.folder.mkdir()
    for version in kernels:
        (kernel,) = root.glob(f"boot/vmlinuz-{version}.*")
        shutil.copy(kernel, image.kernel(version))

    # A new sparse file reads as zeros, so the guest need not spend its first minute clearing inode tables.
    _run("mke2fs", "-q", "-t", "ext4", "-E", "assume_storage_prezeroed=1", "-d", root, image.disk, DISK_SIZE)
