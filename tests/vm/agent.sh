#!/bin/bash
# Runs as root inside the guest, and answers machine.py over a virtio serial port, one request at a time:
#
#   request: "USER SECONDS COMMAND_BYTES STDIN_BYTES\n" COMMAND STDIN
#   reply:   "STATUS STDOUT_BYTES STDERR_BYTES\n" STDOUT STDERR
set -eu

modprobe -a virtio_pci virtio_console
until compgen -G '/dev/vport*' >/dev/null; do sleep 0.05; done
ports=(/dev/vport*)
exec 3<>"${ports[0]}"

mkdir -m 700 /run/agent
cd /run/agent
echo ready >&3

# Under emulation each program takes a tenth of a second to start, so few are started.
n=0
while read -r -u 3 user seconds command_bytes stdin_bytes; do
    n=$((n + 1))
    LC_ALL=C read -r -u 3 -N "$command_bytes" command
    stdin=/dev/null
    if [ "$stdin_bytes" != 0 ]; then
        stdin=input
        head -c "$stdin_bytes" <&3 >"$stdin"
    fi

    # Files, not pipes: a command may leave a child behind that keeps them open, or goes on writing.
    status=0
    timeout --kill-after=2 "$seconds" setpriv --reuid="$user" --regid="$user" --init-groups --reset-env \
        bash -c "cd; $command" <"$stdin" >"$n.out" 2>"$n.err" 3>&- || status=$?

    out_bytes=0 err_bytes=0
    [ ! -s "$n.out" ] || out_bytes=$(stat -c %s "$n.out")
    [ ! -s "$n.err" ] || err_bytes=$(stat -c %s "$n.err")
    {
        echo "$status $out_bytes $err_bytes"
        [ "$out_bytes" = 0 ] || head -c "$out_bytes" "$n.out"
        [ "$err_bytes" = 0 ] || head -c "$err_bytes" "$n.err"
    } >&3
done
