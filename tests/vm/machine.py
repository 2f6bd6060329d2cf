"""A QEMU guest for tests. It has no network: commands and files go through agent.sh.

    with Machine(image.build(package, ["6.12"]), tmp_path, kernel="6.12") as vm:
        vm.put("cpuprof.deb", "/root/cpuprof.deb")
        vm.check("dpkg -i cpuprof.deb")
        assert vm.run("cat /etc/shadow", user="alice").returncode == 1
"""

import logging
import shlex
import socket
import subprocess
import time
from pathlib import Path

BOOT_SECONDS = 300
COMMAND_SECONDS = 300
KERNEL_ARGUMENTS = ("root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests "
                    "mitigations=off init_on_alloc=0")


class MachineError(Exception):
    pass


class Machine:
    """Writes go to an overlay in `folder`, never to the image. The console's log is kept there too.

    `kernel`, `arguments`, `cpus` and `memory_mib` may be changed at any time, and hold from the next boot.
    """

    PLATFORM = ("qemu-system-x86_64", "-cpu", "qemu64,+rdrand")

    def __init__(self, image, folder, kernel="6.1", arguments="", cpus=2, memory_mib=1024):
        self.image = image
        self.kernel = kernel
        self.arguments = arguments
        self.cpus = cpus
        self.memory_mib = memory_mib
        self.console = Path(folder, "console.log")
        self._overlay = Path(folder, "overlay.qcow2")
        self._qemu = None

        Path(folder).mkdir(parents=True, exist_ok=True)
        self.erase()

    def __enter__(self):
        self.boot()
        return self

    def __exit__(self, *exception):
        self.cut_power()
        self._overlay.unlink()

    @property
    def running(self):
        return self._qemu is not None

    def erase(self):
        """Switches it off, and takes it back to the image's disk and an empty log."""
        self.cut_power()
        self.console.write_bytes(b"")
        subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", self.image.disk, self._overlay],
                       check=True)

    def boot(self):
        """Returns once systemd has reached multi-user.target."""
        if self._qemu:
            raise MachineError("the guest is already running")

        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        self._monitor, their_monitor = socket.socketpair()
        with theirs, their_monitor, open(self.console, "ab") as console:
            fds = theirs.fileno(), their_monitor.fileno()
            self._qemu = subprocess.Popen(self._qemu_command(*fds), pass_fds=fds,
                                          stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        try:
            self._socket.settimeout(BOOT_SECONDS)
            self._read_line()
        except OSError as error:
            raise self._abandon(f"the guest did not boot: {error}") from None

    def cut_power(self):
        """What the guest has not yet written to its disk is lost. boot() starts it again on the same disk."""
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None
            self._replies.close()
            self._socket.close()
            self._monitor.close()

    def reboot(self):
        """An orderly shutdown, then a boot."""
        self._send("systemctl reboot", "root", b"", COMMAND_SECONDS)
        try:
            self._qemu.wait(BOOT_SECONDS)
        except subprocess.TimeoutExpired:
            raise self._abandon("the guest did not shut down") from None
        self.cut_power()
        self.boot()

    def suspend(self, seconds):
        """Keeps it in suspend to RAM for that long, however slowly it gets there. An alarm could ring too early."""
        self._monitor.settimeout(COMMAND_SECONDS)
        with self._monitor.makefile("rb") as messages:
            self._monitor.sendall(b'{"execute": "qmp_capabilities"}')
            next(line for line in messages if b'"return"' in line)
            self._send("echo mem >/sys/power/state", "root", b"", COMMAND_SECONDS)
            next(line for line in messages if b'"SUSPEND"' in line)
        time.sleep(seconds)
        self._monitor.sendall(b'{"execute": "system_wakeup"}')
        if self._read_line().split() != [b"0"] * 3:
            raise self._abandon("the guest did not resume cleanly")

    def run(self, command, user="root", input=b"", timeout=COMMAND_SECONDS, text=True):
        """Runs a bash command in the user's home, and returns a subprocess.CompletedProcess.

        What it starts with `&` keeps running. After `timeout` seconds it is ended, with the status of timeout(1).
        """
        try:
            self._send(command, user, input.encode() if isinstance(input, str) else input, timeout)
            status, *sizes = map(int, self._read_line().split())
            outputs = [self._read(size) for size in sizes]
        except OSError as error:
            raise self._abandon(f"the guest did not answer {command!r}: {error}") from None

        if text:
            outputs = [output.decode(errors="backslashreplace") for output in outputs]
        return subprocess.CompletedProcess(command, status, *outputs)

    def check(self, command, **options):
        """As run(), for a command that must succeed. Returns its output. A failed test shows its warnings."""
        result = self.run(command, **options)
        if result.returncode != 0:
            raise MachineError(f"{command!r} ended with status {result.returncode}\n"
                               f"stdout: {result.stdout[-2000:]}\nstderr: {result.stderr[-2000:]}")
        if result.stderr:
            logging.info("%s: %.1000r", command, result.stderr)
        return result.stdout

    def put(self, source, destination, user="root"):
        """Copies a file into the guest, with its permissions."""
        source, destination = Path(source), shlex.quote(str(destination))
        self.check(f"cat >{destination} && chmod {source.stat().st_mode & 0o7777:o} {destination}",
                   user=user, input=source.read_bytes())

    def get(self, source, destination, user="root"):
        """Copies a file out of the guest."""
        Path(destination).write_bytes(self.check(f"cat {shlex.quote(str(source))}", user=user, text=False))

    def _qemu_command(self, agent_fd, monitor_fd):
        # Always emulated: CI machines are guests themselves, where /dev/kvm may open and yet boot no stock kernel.
        # A write is safe from the guest's power cuts, though not from the host's. That needs write-cache=off, as QEMU's
        # NVMe ignores the FUA bit of a journal's commit, and would die with the overlay's tables unwritten.
        return [
            "setpriv", "--pdeathsig", "KILL", *self.PLATFORM, "-nodefaults", "-no-reboot", "-display", "none",
            "-accel", "tcg,thread=multi", "-smp", str(self.cpus), "-m", str(self.memory_mib),
            "-kernel", self.image.kernel(self.kernel),
            "-append", f"{KERNEL_ARGUMENTS} {self.arguments}",
            "-drive", f"if=none,id=root,format=qcow2,cache=unsafe,file={str(self._overlay).replace(',', ',,')}",
            "-device", "nvme,drive=root,serial=root,write-cache=off", "-serial", "stdio",
            "-chardev", f"socket,id=agent,fd={agent_fd}",
            "-chardev", f"socket,id=monitor,fd={monitor_fd}", "-mon", "monitor,mode=control",
            "-device", "virtio-serial", "-device", "virtserialport,chardev=agent",
        ]

    def _send(self, command, user, stdin, timeout):
        if not self._qemu:
            raise MachineError("the guest is not running: call boot() first")
        if "\0" in command or user.split() != [user]:
            raise ValueError(f"cannot run {command!r} as {user!r}")

        command = command.encode()
        self._socket.settimeout(timeout + 60)
        self._socket.sendall(f"{user} {timeout} {len(command)} {len(stdin)}\n".encode() + command + stdin)

    def _read_line(self):
        line = self._replies.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("QEMU has exited")
        return line

    def _read(self, size):
        data = self._replies.read(size)
        if len(data) < size:
            raise ConnectionError("QEMU has exited")
        return data

    def _abandon(self, reason):
        """A late reply would be taken for the next command's, so a guest that falls out of step is switched off."""
        self.cut_power()
        return MachineError(f"{reason}\nThe end of {self.console}:\n{self.console.read_text(errors='replace')[-4000:]}")
