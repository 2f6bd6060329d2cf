# shellcheck shell=bash
# The steps of ./dev matrix, which sources this. Each takes arguments for pytest, to run in place of its own tests.

STEPS=(debian-12 debian-13 debian-sid package-12 package-13 old-kernel python runtimes threads fleet export)

# readme SUITE [ARGUMENT...]: the README's two commands on a bare system. Single tests use the system of the last run.
readme() {
    need chroot
    [ $# -gt 1 ] || has_samples tests/matrix/chroot.sh --bare "$1" ./dev run
    tests/matrix/chroot.sh "$1" ./dev test "${@:2}"
}

# package SUITE [ARGUMENT...]: builds the package on that system, and installs it in a guest of the same.
package() {
    local suite=$1 deb

    shift
    [ $# -gt 0 ] || set -- tests/vm/test_package.py tests/vm/test_service.py
    need_vm
    deb=$(tests/matrix/chroot.sh "$suite" ./dev deb)
    CPUPROF_VM_SUITE=$suite CPUPROF_DEB=$CPUPROF_CHROOT_CACHE/$suite/root$PWD/$deb test_vm "$@"
}

step_debian-12() { readme bookworm "$@"; }
step_debian-13() { readme trixie "$@"; }
step_debian-sid() { readme sid "$@"; }
step_package-12() { package bookworm "$@"; }
step_package-13() { package trixie "$@"; }

step_old-kernel() {
    need_vm
    command_deb
    pytest "${@:-tests/matrix/test_old_kernel.py}"
}

step_python() {
    command -v micromamba >/dev/null || fail "the other versions of Python come through micromamba: install it"
    need build smoke test
    fetch_pythons
    compile build
    CI=1 pytest -m matrix --ignore-glob '*/test_runtime_*' --ignore-glob '*/test_fleet.py' \
        --ignore-glob '*/test_metrics.py' "${@:-tests/integration}"
}

step_runtimes() {
    local package version

    command -v micromamba >/dev/null || fail "the other versions of the runtimes come through micromamba: install it"
    [ $# -gt 0 ] || set -- tests/integration/test_runtime_*.py
    need build smoke test runtimes
    /usr/bin/python3 tests/runtimes.py | while read -r package version; do
        fetch_conda "$package-$version" "$package=$version" </dev/null
    done
    compile build
    CI=1 pytest -m matrix "$@"
}

step_threads() {
    [ $# -gt 0 ] || set -- tests/integration/test_{protocol,history,limits,record}.py
    need build smoke test sanitize
    CC=$NEWEST_CLANG compile build-threads -Db_sanitize=thread -Db_lundef=false -Doptimization=1 -Dtests=false
    export TSAN_OPTIONS=suppressions=$PWD/tests/matrix/threads.supp:external_symbolizer_path=/usr/bin/addr2line
    CPUPROF_BUILD=build-threads pytest "$@"
}

# The tests of ClickHouse on a current version, which its makers embed in a package of npm.
step_fleet() {
    need build smoke test
    [ -d "$CPUPROF_PYTHON_CACHE/chdb/node_modules/chdb" ] || npm install --silent --prefix "$CPUPROF_PYTHON_CACHE/chdb" chdb@3.4.0
    compile build
    CI=1 pytest -m matrix "${@:-tests/integration/test_fleet.py}"
}

# The metrics, as promtool and a real Prometheus read them.
step_export() {
    need build smoke test prometheus
    compile build
    CI=1 pytest -m matrix "${@:-tests/integration/test_metrics.py}"
}

# run_steps [STEP...] [-- ARGUMENT...]. A step that fails does not stop the others.
run_steps() {
    local step steps=() results=() start result

    while [ $# -gt 0 ]; do
        step=$1
        shift
        [ "$step" != -- ] || break
        declare -F "step_$step" >/dev/null || fail "the matrix has no step $step: choose from ${STEPS[*]}"
        steps+=("$step")
    done
    [ ${#steps[@]} -gt 0 ] || steps=("${STEPS[@]}")

    for step in "${steps[@]}"; do
        echo "dev: $step" >&2
        start=$SECONDS
        # As a condition, the step would go on after a command that fails.
        set +e
        (set -e; "step_$step" "$@")
        result=$?
        set -e
        results+=("$step" "$([ $result = 0 ] && echo passed || echo FAILED)" $((SECONDS - start)))
    done
    printf '%-12s %s %5d s\n' "${results[@]}"
    [[ ${results[*]} != *FAILED* ]]
}
