"""Help, wrong usage and completion, for every command."""

import re

import pytest


@pytest.fixture
def run(binaries, tmp_path):
    return lambda *args, **options: binaries.run("--socket", tmp_path / "none", *args, **options)


@pytest.fixture
def complete(binaries):
    return lambda *words: [line.split("\t")[0] for line in binaries.run("complete", *words).stdout.splitlines()]


def test_version(run):
    assert re.fullmatch(r"cpuprof \d+\.\d+\.\d+\n", run("--version").stdout)


def test_every_command_has_help_with_examples_and_refuses_unknown_options(run, complete):
    commands = complete("")
    assert {"dump", "report", "script", "status"} <= set(commands)
    for command in commands:
        assert f"\n  {command} " in run("--help").stdout
        text = run(command, "--help").stdout
        assert re.match(rf"Usage: cpuprof {command}\b.*\nExamples:\n.*cpuprof ", text, re.DOTALL)
        assert run("help", command).stdout == text
        assert run(command, "--no-such", status=2).stderr.count("\n") == 1


@pytest.mark.parametrize("line, cause", [
    ("", "give a command"),
    ("dunp", "unknown command 'dunp'"),
    ("--json dump", "unknown option '--json'"),
    ("dump -Z", "unknown option '-Z'"),
    ("dump --pid", "--pid needs an argument"),
    ("dump --json=yes", "--json takes no argument"),
    ("dump extra", "unexpected argument 'extra'"),
    ("dump --json --folded", "one format"),
    ("dump --pid 12x", "'12x' is not a whole number"),
    ("dump --pid -1", "'-1' is not a whole number"),
    ("dump --cpu 3-1", "not a list of CPUs"),
    ("dump --user no-such-user", "no user 'no-such-user'"),
    ("dump --last soon", "not a duration"),
    ("dump --last 0", "too short"),
    ("dump --since teatime", "teatime"),
    ("dump --last 1s --since -1h", "either --last or --since"),
    ("dump --kernel-only --user-only", "either --kernel-only or --user-only"),
    ("dump --watch -i file", "cannot be used with -i"),
    ("dump --watch --delay 0", "too short"),
    ("report --sort pid,colour", "'colour' is not one of: comm"),
    ("report --percent-limit 101", "not a percentage"),
    ("report --percent-limit nan", "not a percentage"),
    ("report old.cpuprof", "goes after -i"),
    ("script -F brstack", "only +pid"),
    ("--timeout never status", "not a duration"),
    ("--host -v status", "not a host"),
])
def test_wrong_usage_gets_one_line(run, line, cause):
    result = run(*line.split(), status=2)
    assert result.stdout == "" and result.stderr.count("\n") == 1 and cause in result.stderr


def test_completion(complete):
    assert complete("--timeout", "1", "rep") == ["report"]
    assert complete("--ti") == ["--timeout"]
    assert complete("dump", "--json", "--f") == ["--folded", "--firefox", "--functions", "--fleet"]
    assert complete("report", "--sort", "pid,s") == ["pid,script", "pid,sym", "pid,srcline"]
    assert complete("report", "-i", "") == [":files"]
    assert complete("report", "--no-such", "--user", "") == [":users"]
    assert complete("report", "") == complete("no-such", "") == complete("report", "--stdi") == []
