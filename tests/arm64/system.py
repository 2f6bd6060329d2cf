"""Debian 12 for arm64, unpacked but never run on this machine: what to compile with and against, and what to boot.

As a program, it fills the cache and prints the path of a cross file for Meson.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / folder) for folder in (".", "vm")]

import image  # noqa: E402
from guest import Guest  # noqa: E402

SUITE = "bookworm"
TRIPLET = "aarch64-linux-gnu"
# These cannot be installed beside gcc-multilib, which the other tests need.
TOOLCHAIN = (f"gcc-12-{TRIPLET}", f"cpp-12-{TRIPLET}", f"binutils-{TRIPLET}")
PACKAGES = ("libc6-dev", "libgcc-12-dev", "linux-image-cloud-arm64", "bash", "coreutils", "kmod", "mount", "python3",
            "util-linux", "xz-utils")

INIT = """\
#!/bin/bash
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
ln -s /proc/self/fd /dev/fd
depmod
exec bash /agent.sh
"""

TOOL = """\
#!/bin/sh
LD_LIBRARY_PATH='{folder}/tools/usr/lib/x86_64-linux-gnu' exec '{folder}/tools/usr/bin/{triplet}-{name}' {options} "$@"
"""

CROSS_FILE = """\
[binaries]
c = '{folder}/gcc-12'
ar = '{folder}/ar'
strip = '{folder}/strip'
pkgconfig = 'pkg-config'

[properties]
sys_root = '{folder}/root'
pkg_config_libdir = ['{folder}/root/usr/lib/{triplet}/pkgconfig', '{folder}/root/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


@dataclass(frozen=True)
class System:
    folder: Path

    @property
    def disk(self):
        return self.folder / "root.ext4"

    @property
    def compiler(self):
        return self.folder / "gcc-12"

    def kernel(self, version):
        (kernel,) = self.folder.glob(f"root/boot/vmlinuz-{version}.*")
        return kernel


class Arm64Guest(Guest):
    """It has no systemd. Its processor signs return addresses, and counts cycles."""

    PLATFORM = ("qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off")

    def __init__(self, system, folder):
        super().__init__(system, folder, arguments="console=ttyAMA0 init=/init")


def build():
    listing = (Path(__file__).resolve().parents[2] / ".ci/packages").read_text()
    # Of alternatives, Debian 12 has the last.
    libraries = re.findall(r"\S+-dev$", listing.split("[build]")[1].split("\n\n")[0], re.MULTILINE)
    packages = sorted({*PACKAGES, *libraries})
    recipe = repr((packages, TOOLCHAIN, INIT, TOOL, CROSS_FILE)).encode() + image.AGENT.read_bytes()
    system = System(image.CACHE / f"arm64-{hashlib.sha256(recipe).hexdigest()[:16]}")

    if not (system.folder / "cross.ini").exists():
        shutil.rmtree(system.folder, ignore_errors=True)
        system.folder.mkdir(parents=True)
        _unpack_root(system.folder / "root", packages)
        _pack_disk(system.folder / "root", system.disk)
        _unpack_toolchain(system.folder)
        (system.folder / "cross.ini").write_text(CROSS_FILE.format(folder=system.folder, triplet=TRIPLET))
    return system


def _run(*argv, **options):
    subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr, **options)


def _write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def _unpack_root(root, packages):
    _run("unshare", "--mount", "mmdebstrap", "--quiet", "--mode=root", "--variant=extract", "--architectures=arm64",
         "--include=" + ",".join(packages), '--aptopt=Acquire::Check-Valid-Until "false"',
         '--aptopt=Acquire::Check-Date "false"', SUITE, root,
         *image.debian_sources(SUITE, f"{SUITE}-security"))

    # The linker would follow an absolute link out of the tree.
    for link in (root / "usr/lib" / TRIPLET).iterdir():
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))


def _pack_disk(root, disk):
    for module in list(root.glob("lib/modules/**/*.ko")):
        if not module.name.startswith("virtio"):
            module.unlink()
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\n")
    (root / "etc/group").write_text("root:x:0:\n")
    (root / "bin/sh").symlink_to("bash")
    (root / "usr/local/bin").mkdir(parents=True)
    shutil.copy(image.AGENT, root / "agent.sh")
    _write_program(root / "init", INIT)
    _run("mke2fs", "-q", "-t", "ext4", "-E", "assume_storage_prezeroed=1", "-d", root, disk, "2G")


def _unpack_toolchain(folder):
    with tempfile.TemporaryDirectory() as downloads:
        os.chmod(downloads, 0o777)
        _run("apt-get", "download", "-qq", *TOOLCHAIN, cwd=downloads)
        for package in Path(downloads).iterdir():
            _run("dpkg-deb", "--extract", package, folder / "tools")

    in_root = f"'--sysroot={folder}/root' '-B{folder}/root/usr/lib/gcc/{TRIPLET}/12'"
    for name, options in ("gcc-12", in_root), ("ar", ""), ("strip", ""):
        _write_program(folder / name, TOOL.format(folder=folder, triplet=TRIPLET, name=name, options=options))


if __name__ == "__main__":
    print(build().folder / "cross.ini")
