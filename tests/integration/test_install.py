"""What `meson install` lays down, and that the manual pages keep up with the programs."""

import json
import re
import subprocess

from harness import ROOT


def output_of(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def commands_of(binaries):
    listing = binaries.run("--help").stdout.partition("Commands")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def test_install_honours_prefix_and_destdir(build, tmp_path):
    options = json.loads(output_of("meson", "introspect", "--buildoptions", build))
    (prefix,) = [option["value"] for option in options if option["name"] == "prefix"]
    output_of("meson", "install", "-C", build, "--no-rebuild", "--destdir", tmp_path)

    installed = {str(path.relative_to(f"{tmp_path}{prefix}")) for path in tmp_path.rglob("*") if path.is_file()}
    assert installed >= {
        "bin/cpuprof", "bin/cpuprofd", "libexec/cpuprof/cpuprof-resolver", "libexec/cpuprof/cpuprof-heap.so",
        "share/man/man1/cpuprof.1", "share/man/man8/cpuprofd.8",
        "lib/systemd/system/cpuprofd.service", "lib/systemd/system/cpuprofd.socket", "lib/sysusers.d/cpuprof.conf",
        "lib/systemd/system/cpuprof-push.service", "share/doc/cpuprof/examples/push.conf",
        "share/bash-completion/completions/cpuprof", "share/zsh/site-functions/_cpuprof",
        "share/fish/vendor_completions.d/cpuprof.fish",
    }
    (unit,) = tmp_path.rglob("cpuprofd.service")
    assert f"\nExecStart={prefix}/bin/cpuprofd\n" in unit.read_text()


def test_client_page_has_every_command_and_only_real_options(binaries):
    page = (ROOT / "docs/cpuprof.1.scd").read_text()
    section = page.partition("# COMMANDS")[2].partition("\n# ")[0]
    entries = re.findall(r"^\*(\w+)\*(.*\n(?:\t.*\n)+)", section, re.MULTILINE)
    assert list(dict(entries)) == commands_of(binaries)
    for name, entry in entries:
        assert options_in(entry) <= options_in(binaries.run(name, "--help").stdout), name

    shared = binaries.run("dump", "--help").stdout.partition("\nSelection")[2].partition("\nExamples")[0]
    assert options_in(page.partition("# GENERAL OPTIONS")[2]) == options_in(shared)


def test_daemon_page_and_example_have_every_setting_with_its_default(binaries):
    page, example = (ROOT / "docs/cpuprofd.8.scd").read_text(), (ROOT / "systemd/cpuprofd.conf").read_text()
    help_text = output_of(binaries.daemon, "--help")
    assert options_in(page.partition("# SETTINGS")[2]) == options_in(help_text)

    defaults = dict(re.findall(r"^  --(\S+) .* \((\S+)\)$", help_text, re.MULTILINE))
    assert dict(re.findall(r"^\*--([a-z-]+)\*.*\n(?:\t.*\n)*?\t.*\((\S+)\)\.", page, re.MULTILINE)) == defaults

    # The units decide these two.
    del defaults["socket"], defaults["state-dir"]
    assert dict(re.findall(r"^#([a-z-]+) = (.+)", example, re.MULTILINE)) == defaults
