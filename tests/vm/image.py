"""Builds the Debian 12 image that the VM tests boot: systemd, two kernels, two ordinary users and agent.sh.

As a program, `image.py CACHE [PACKAGE...]` fills the cache ahead of the tests and prints the image's folder.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SUITE = "bookworm"
KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
USERS = ("alice", "bob")
DISK_SIZE = "4G"

# The cloud kernels have NVMe and ext4 built in, so they boot without an initrd. Their packages still insist on a
# tool to make one, and tiny-initramfs is the quickest.
BASE_PACKAGES = ("systemd", "systemd-sysv", "dbus", "procps", "tiny-initramfs")

# What the .deb depends on, as the guest has no network to fetch it from.
LIBRARIES = (
    "libbpf1", "libcap2", "libcapstone4", "libdebuginfod1", "libdeflate0", "libdw1", "libelf1", "libjson-c5",
    "liblzma5", "libmsgpackc2", "libncursesw6", "libpfm4", "libprotobuf-c1", "libseccomp2", "libstdc++6", "libxxhash0",
    "libzstd1",
)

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
        if version not in KERNELS:
            raise ValueError(f"the image has no kernel {version!r}: choose one of {', '.join(KERNELS)}")
        return self.folder / f"vmlinuz-{version}"


def build(cache, packages=()):
    """Returns the image with these extra packages from the folder `cache`, building it there if need be."""
    packages = sorted({*BASE_PACKAGES, *LIBRARIES, *KERNELS.values(), *packages})
    sources = _debian_sources()
    recipe = repr((packages, sources)).encode() + Path(__file__).read_bytes() + AGENT.read_bytes()
    cache = Path(cache).resolve()
    image = Image(cache / hashlib.sha256(recipe).hexdigest()[:16])

    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                root, staged = Path(work, "root"), Image(Path(work, "image"))
                _bootstrap(root, packages, sources)
                _configure(root)
                _pack(root, staged)
                staged.folder.rename(image.folder)
    return image


def _run(*argv):
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{argv[0]} failed with status {result.returncode}:\n{result.stdout[-4000:]}")
    return result.stdout


def _debian_sources():
    """This machine's own mirrors of Debian, without any third party's."""
    listing = _run("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)",
                   "Identifier: Packages", "Origin: Debian", "Component: main")
    mirrors = dict(line.split() for line in listing.splitlines())
    suites = (SUITE, f"{SUITE}-security")
    for suite in suites:
        if suite not in mirrors:
            raise RuntimeError(f"apt knows no source for Debian's {suite}: add one and run `apt-get update`")
    return [f"deb {mirrors[suite]} {suite} main" for suite in suites]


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


def _pack(root, image):
    image.folder.mkdir()
    for version in KERNELS:
        (kernel,) = root.glob(f"boot/vmlinuz-{version}.*")
        shutil.copy(kernel, image.kernel(version))

    # A new sparse file reads as zeros, so the guest need not spend its first minute clearing inode tables.
    _run("mke2fs", "-q", "-t", "ext4", "-E", "assume_storage_prezeroed=1", "-d", root, image.disk, DISK_SIZE)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: image.py CACHE [PACKAGE...]")
    print(build(sys.argv[1], sys.argv[2:]).folder)
