"""A Machine with cpuprof installed, which many tests use in turn."""

import json
import os
from pathlib import Path

from harness import ROOT
from machine import Machine

CONFIG = "/etc/cpuprof/cpuprofd.conf"
# Under emulation, on a busy host, everything takes many times longer.
PATIENCE_SECONDS = 100


def built_package():
    """$CPUPROF_DEB, or else the one that ./dev deb has built."""
    if path := os.environ.get("CPUPROF_DEB"):
        return Path(path)
    packages = list(ROOT.glob("build-deb/cpuprof_*.deb"))
    assert len(packages) == 1, "build the package first: ./dev deb"
    return packages[0]


def samples_in(dump, symbol):
    return sum(row["total"] for row in dump["symbols"] if row["symbol"] == symbol)


class Guest(Machine):
    """Its users are root, alice and bob."""

    def erase(self):
        super().erase()
        self._undo = []

    def afterwards(self, command):
        """Has root run this when the test ends, the last one first. A test leaves the guest as it found it."""
        self._undo.append(command)

    def tidy(self):
        commands, self._undo = self._undo, []
        if commands and not self.running:
            self.boot()
        for command in reversed(commands):
            self.check(command)

    def configure(self, text, apply="restart"):
        """Replaces the daemon's configuration until the test ends. `apply` is a verb of systemctl.

        A restart returns once the settings are in force. A reload does not, so its caller must wait for them.
        """
        saved = f"/root/cpuprofd.conf.{len(self._undo)}"
        systemctl = "systemctl reset-failed cpuprofd && systemctl"
        self.afterwards(f"mv {saved} {CONFIG} && {systemctl} restart cpuprofd")
        self.check(f"cp {CONFIG} {saved} && cat >{CONFIG} && sync && {systemctl} {apply} cpuprofd", input=text)

    def service(self, name):
        """One of the properties that `systemctl show` has for the service."""
        return self.check(f"systemctl show --value --property {name} cpuprofd").strip()

    def wait_for(self, command, **options):
        """Repeats a command until it succeeds, and returns what it then printed."""
        return self.check(f"until output=$({command}); do sleep 0.2; done; echo \"$output\"", **options)

    def json(self, arguments, **options):
        """The client's output for these arguments."""
        return json.loads(self.check(f"cpuprof --timeout {PATIENCE_SECONDS} {arguments}", **options))

    def dump(self, selection="", **options):
        return self.json(f"dump --json {selection}", **options)

    def run_to_end(self, command, **options):
        """Runs a workload, which must succeed, and returns the PID that it had."""
        return int(self.check(f"{command} >/dev/null & echo $!; wait $!", **options))

    def profile(self, command, selection="", **options):
        """Runs a workload to its end, and returns the same user's dump of it and its descendants."""
        return self.dump(f"--tree {self.run_to_end(command, **options)} {selection}", **options)


class PackagedGuest(Guest):
    """It gets cpuprof from the Debian package, and tests/programs/spin.c on the PATH as `spin`."""

    def __init__(self, package, spin, *args):
        super().__init__(*args)
        self._package = package
        self._spin = spin

    def erase(self):
        super().erase()
        self._installed = False

    def prepare(self):
        """Leaves it running, with the usual arguments of the kernel and the package installed."""
        if self.arguments:
            self.arguments = ""
            self.cut_power()
        if not self.running:
            self.boot()
        if not self._installed:
            self.put(self._spin, "/usr/local/bin/spin")
            self.put(self._package, "/root/cpuprof.deb")
            self.check("dpkg -i cpuprof.deb && { systemctl is-active cpuprofd || ! journalctl -u cpuprofd; } && sync")
            self._installed = True
