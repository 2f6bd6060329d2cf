#!/bin/bash
# usage: chroot.sh [--bare] SUITE COMMAND...
#
# Runs a command in a copy of this checkout, on a system of that suite of Debian. The system keeps its packages and its
# build folders for the next command. With --bare it starts again from apt alone, and keeps only what it has downloaded.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."

bare=false
[ "$1" != --bare ] || { bare=true; shift; }
suite=$1
cache=${CPUPROF_CHROOT_CACHE:-/var/tmp/cpuprof-chroot}/$suite
root=$cache/root

# A mirror may be a snapshot whose dates have passed. No package's service is to start on this machine.
bootstrap() {
    local source

    source=$(tests/matrix/source.sh "$suite")
    unshare --mount mmdebstrap --quiet --mode=root --variant=apt --format=directory \
        --aptopt='Acquire::Check-Valid-Until "false"' --aptopt='Acquire::Check-Date "false"' \
        --aptopt='Acquire::Languages "none"' --dpkgopt=force-unsafe-io "$suite" "$1" "$source"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$1/usr/sbin/policy-rc.d"
}

prepare() {
    if [ ! -e "$cache/bare" ]; then
        rm -rf "$cache/partial"
        bootstrap "$cache/partial"
        mv "$cache/partial" "$cache/bare"
    fi
    if $bare || [ ! -e "$root" ]; then
        rm -rf --one-file-system "$root" "$cache/partial"
        cp -a "$cache/bare" "$cache/partial"
        mv "$cache/partial" "$root"
    fi

    # It reaches the network as this machine does.
    cp --remove-destination /etc/resolv.conf /etc/hosts "$root/etc"
    [ ! -d /usr/local/share/ca-certificates ] || cp -r --parents /usr/local/share/ca-certificates "$root"

    mkdir -p "$root$PWD"
    find "$root$PWD" -mindepth 1 -maxdepth 1 ! -name 'build*' -exec rm -rf {} +
    tar -c --format=posix --exclude='./build*' --exclude=./.git . | tar -x -C "$root$PWD"
}

# The system is mounted over /, as the kernel allows no user namespace in a chroot to any other folder.
enter() {
    local checkout=$PWD

    mount --bind "$1" "$1"
    mount --bind "$2" "$1/var/cache/apt/archives"
    for folder in /dev /proc /sys; do
        mount --rbind $folder "$1$folder"
    done
    cd "$1"
    mount --move . /
    exec chroot . env -i --chdir="$checkout" HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin "${@:3}"
}

mkdir -p "$cache/downloads"
{
    flock 9
    prepare
} 9>"$cache/lock"
export -f enter
exec unshare --mount bash -e -c 'enter "$@"' enter "$root" "$cache/downloads" "${@:2}"
