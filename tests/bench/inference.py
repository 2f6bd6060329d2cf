"""How often an inferred stack is wrong: stock programs are unwound with their tables, and again with them hidden."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

INTERVAL_USEC = 300
WRONG_MAX = 0.005
HIDDEN = {"all": "All tables", "program": "The program's", "libraries": "The libraries'", "code": "One function's code"}
CC1 = subprocess.run(["gcc", "-print-prog-name=cc1"], capture_output=True, text=True, check=True).stdout.strip()
PROGRAMS = {
    "xz": ["xz", "-T1", "--stdout", "input"],
    "perl": ["perl", "-e", r'my %h; $h{$_ * 7 % 50021} .= sprintf("%x ", $_) =~ s/(\d)a/$1b/r for 1 .. 400000;'
                           "print sort { $h{$a} cmp $h{$b} } keys %h"],
    "python3": ["/usr/bin/python3", "-c", "import ast, json, re, typing; text = open(typing.__file__).read()\n"
                "for _ in range(6): json.loads(json.dumps(sorted(re.findall(r'\\w+', ast.dump(ast.parse(text))))))"],
    "cc1": [CC1, "-quiet", "-O2", "-fpreprocessed", "source.i", "-o", "/dev/null"],
    "bash": ["bash", "-c", 'f() { (($1)) && f $(($1 - 1)); }; for i in {1..1000}; do f 25; x=${i//1/a}; done; true'],
    "objdump": ["objdump", "--disassemble", "/bin/bash"],
    "ruby": ["ruby", "-e", "200000.times.map { |i| i.to_s }.sort"],
    "sqlite3": ["sqlite3", ":memory:", "create table t(a, b); create index i on t(b);"
                "insert into t select value, printf('%x', value * 7919 % 100003) from generate_series(1, 200000);"
                "select count(*), avg(a) from t group by substr(b, 2) order by 2"],
}


def measure(build):
    """By program, and then by what was hidden."""
    root = Path(__file__).resolve().parents[2]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(Path(CC1).read_bytes()[:2000000])
        subprocess.run(["gcc", "-E", "-D_GNU_SOURCE", "-I", root, root / "daemon/resolver/unwind/cfi.c",
                        "-o", Path(folder, "source.i")], check=True)
        return [json.loads(subprocess.run([build / "tests/bench/hidden-tables", str(INTERVAL_USEC), *argv], cwd=folder,
                                          check=True, stdout=subprocess.PIPE).stdout) for argv in PROGRAMS.values()]


def count(tally):
    return tally["whole"] + tally["cut"] + tally["wrong"]


def main():
    results = measure(Path(sys.argv[1]).resolve())
    too_wrong = False
    print("| Hidden | Samples | Whole | Cut | Wrong | In the worst program | µs for each |\n|---|" + "--:|" * 6)
    for hidden, title in HIDDEN.items():
        tallies = [result[hidden] for result in results]
        total = sum(map(Counter, tallies), Counter())
        n = count(total)
        worst = max(tally["wrong"] / count(tally) for tally in tallies)
        print(f"| {title} | {n:,} |", *(f"{total[key] / n:.2%} |" for key in ("whole", "cut", "wrong")),
              f"{worst:.2%} | {total['cpu_ns'] / n / 1000:.0f} |")
        too_wrong |= hidden != "code" and total["wrong"] / n >= WRONG_MAX
    if too_wrong:
        sys.exit(f"without tables, {WRONG_MAX:.1%} of the stacks are wrong, or more")


if __name__ == "__main__":
    main()
