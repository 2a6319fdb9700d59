#!/bin/bash
# Runs one step for `report`: step.sh KIND [NAME]. Each test's verdict is a line of TAP.
set -uo pipefail

export CK_TAP_LOG_FILE_NAME=- CK_DEFAULT_TIMEOUT=0
log=work/daemon.log
# When time runs out, this lets a suite end its tests, which are in process groups of their own.
trap 'exit 1' TERM

start_daemon() {
    sh -c "exec tkd $TKD_TEST_FLAGS" >"$log" 2>&1 &
    daemon=$!
    until tkctl info >/dev/null 2>&1; do
        if ! kill -0 "$daemon" 2>/dev/null; then
            wait "$daemon"
            echo "tkd did not start, and exited with status $?."
            return 1
        fi
        sleep 0.1
    done
}

# Runs a command on a daemon of its own, which must also end well.
with_daemon() {
    start_daemon || return
    "$@"
    local status=$?
    kill "$daemon" 2>/dev/null
    wait "$daemon" || { echo "tkd exited with status $?." && return 1; }
    return "$status"
}

describe_machine() {
    sed -n 's/^PRETTY_NAME="\(.*\)"/\1/p' /etc/os-release
    uname -srm
    echo "$(nproc) cores:$(sed -n '/^model name/{s/.*://p;q}' /proc/cpuinfo)"
    local lent
    lent=$(ls programs/lent)${BUNDLE_GLIBC:+ glibc}
    lent=${lent//$'\n'/ }
    echo "Libraries that the bundle supplied: ${lent:-none}"
}

# The checksum shows that this is the very file that ONNX Runtime ran.
grow_model() (
    cd "cases/$1" || exit
    sha256sum --check --status sha256 2>/dev/null && exit
    sow skeleton recipe >model.onnx && sha256sum --check --quiet sha256
)

step_device() { describe_machine && with_daemon tkctl info; }
step_model() { grow_model "$1" && with_daemon replay --time "cases/$1"; }
step_ops() { with_daemon replay cases/ops/*; }
step_suite() { "test_$1"; }
step_kernels() { bench_kernels; }
step_tune() { with_daemon tkctl tune; }
step_tuned() { step_model "$1"; }
step_sharing() { grow_model resnet50 && RESNET50=cases/resnet50/model.onnx bench_sharing; }

"step_$1" "${@:2}"
