"""The tracing of waits on Debian's kernels, from inside the service's sandbox, for an ordinary user."""

import json

from pytest import approx

from waits import check_deadlock, measured, pairs_of, stacks_of, total


def test_waits(vm, programs):
    vm.put(programs("waiter.c"), "/usr/local/bin/waiter")
    vm.afterwards("rm -rf /usr/local/bin/waiter /tmp/waits.*")

    vm.check("setsid waiter deadlock >/tmp/waits.tids 2>&1 </dev/null &", user="alice")
    tids = measured(vm.wait_for("grep -q table_first /tmp/waits.tids && cat /tmp/waits.tids"))
    vm.afterwards(f"kill {tids['table_first']}")
    # The outer trace keeps the probes loaded for the inner ones, which saves the emulator much time.
    script = """
        cpuprof --timeout 100 locks -o /tmp/waits.1.json waiter convoy 3 &&
        cpuprof --timeout 100 offcpu -o /tmp/waits.2.json waiter naps &&
        mkdir /tmp/waits.d && cd /tmp/waits.d &&
        cpuprof --timeout 100 locks -o /tmp/waits.3.json waiter objects </dev/null"""
    own = measured(vm.check(f"cpuprof --timeout 100 locks -a -o /tmp/waits.0.json sh -c '{script}'", user="alice"))
    everything, convoy, naps, objects = (json.loads(vm.check(f"cat /tmp/waits.{n}.json")) for n in range(4))

    check_deadlock(everything, tids)
    assert total(pairs_of(convoy, "polite")) == approx(own["waited"], rel=0.1)
    assert total(pairs_of(convoy, "polite", "hog")) >= 3 * 0.7e9, json.dumps(convoy)
    assert total(stacks_of(naps, "long_nap"), "wait_ns", "runqueue_ns") == approx(own["long_nap"], rel=0.1)
    assert stacks_of(naps, "long_nap")[0]["wakers"][0]["cause"] == "timeout"
    assert "feeder" in stacks_of(naps, "reader")[0]["wakers"][0]["user_syms"]
    for function, name in ("on_flock", "whole"), ("on_record", "records"):
        assert pairs_of(objects, function, "serve")[0]["lock"] == f"/tmp/waits.d/{name}"
