"""Ruby, PHP and Perl against their own profilers, on programs of Debian's. With -s, it prints the figures."""

import collections
import json
import re
import subprocess
from pathlib import Path

import pytest

from shares import assert_share
from stacks import samples, tool

pytestmark = pytest.mark.matrix

STACKPROF = """
require "stackprof"; require "rdoc/rdoc"; require "json"
profile = StackProf.run(mode: :cpu, interval: 1000) { RDoc::RDoc.new.document(["-q", "--ri", "-o", "out", *ARGV]) }
File.write("theirs", profile[:frames].values.map { |frame| [frame[:name], frame[:samples]] }.to_json)
"""
EXCIMER = """<?php
$profiler = new ExcimerProfiler;
$profiler->setEventType(EXCIMER_CPU);
$profiler->setPeriod(0.001);
$profiler->start();
register_shutdown_function(
    fn() => file_put_contents("theirs", json_encode($profiler->getLog()->aggregateByFunction())));
"""
NYTPROF = """
use Devel::NYTProf::Data; use JSON::PP;
my $subs = Devel::NYTProf::Data->new({ filename => "nytprof.out", quiet => 1 })->subname_subinfo_map;
print encode_json [map { [$_, $subs->{$_}->excl_time + 0] } grep { !$subs->{$_}->is_xsub } keys %$subs];
"""


def own_shares(dump, is_counted, rename=str, is_seen=bool):
    """Each sample goes to its innermost frame of those that the other profiler has, if that would see it."""
    counts = collections.Counter()
    for stack in filter(is_seen, dump["stacks"]):
        frames = zip(stack["user_qualified"], stack.get("user_lines") or ())
        name = next((name for name, place in frames if is_counted(name, place or "")), None)
        counts[name and rename(name)] += stack["count"]
    del counts[None]
    return counts


def assert_agree(dump, ours, pairs):
    """The others see only safe points, or slow the calls down. So the hottest need only be among each other's."""
    theirs = collections.Counter()
    for name, value in pairs:
        theirs[name] += value
    whole = samples(dump, complete=True) - samples(dump, r"\[(ruby|php|perl)\]", complete=True)
    overlap = sum(min(ours[name] / ours.total(), theirs[name] / theirs.total()) for name in ours)
    print(f"\n{samples(dump)} samples, {whole / samples(dump):.1%} complete and named, {overlap:.0%} in common")
    for name, _ in ours.most_common(8):
        print(f"{ours[name] / ours.total():6.1%} {theirs[name] / theirs.total():6.1%} {name}")

    assert_share(whole, samples(dump), (0.95, 1), 0.05)
    for one, other in ((ours, theirs), (theirs, ours)):
        assert dict(one.most_common(3)).keys() <= dict(other.most_common(15)).keys()


def test_rdoc_is_as_stackprof_sees_it(daemon, scratch):
    library = Path(tool("/usr/bin/ruby", "-e", "print RbConfig::CONFIG['rubylibdir']"), "rubygems")
    dump = daemon.profile(["/usr/bin/ruby", "-e", STACKPROF, library], "--lines", cwd=scratch)
    ours = own_shares(dump, lambda name, place: ".rb:" in place or re.match(r"[A-Z][\w:]*[#.]\D", name),
                      lambda name: re.sub(r"^(block|rescue|ensure) .*?in ", "", name),
                      lambda stack: "StackProf.run" in stack["user_qualified"])
    # It gives the collector frames of its own, in brackets.
    assert_agree(dump, ours, [pair for pair in json.loads((scratch / "theirs").read_text()) if pair[0][0] != "("])


def unify_closures(name):
    return "{closure}" if "{closure" in name else name


def test_php_parser_is_as_excimer_sees_it(daemon, scratch):
    (scratch / "excimer.php").write_text(EXCIMER)
    sources = sorted(Path("/usr/share/php/PhpParser").rglob("*.php")) * 3
    dump = daemon.profile(["/usr/bin/php", "-dauto_prepend_file=excimer.php", "/usr/bin/php-parse", "-p", *sources],
                          "--lines", cwd=scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    theirs = json.loads((scratch / "theirs").read_text())
    assert_agree(dump, own_shares(dump, lambda name, place: ".php:" in place, unify_closures),
                 [(unify_closures(name), row["self"]) for name, row in theirs.items()])


def test_pod2man_is_as_nytprof_sees_it(daemon, scratch):
    pods = sorted(Path("/usr/share/perl").glob("*.*.*/*/*.pod")) * 3
    argv = ["/usr/bin/pod2man", "--errors=none", *(word for pod in pods for word in (pod, "out"))]
    dump = daemon.profile(["/usr/bin/perl", *argv], "--lines", cwd=scratch)
    tool("/usr/bin/perl", "-d:NYTProf", *argv, cwd=scratch, env={"NYTPROF": "stmts=0:slowops=0:calls=0"})
    assert_agree(dump, own_shares(dump, lambda name, place: "::" in name),
                 json.loads(tool("/usr/bin/perl", "-e", NYTPROF, cwd=scratch)))
