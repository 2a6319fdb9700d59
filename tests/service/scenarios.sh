#!/bin/bash
# What an administrator does with tkd, in order, as root of the system that sandbox.sh boots.
# Arguments, if any, name the scenarios to run after the first.
# shellcheck disable=SC2317 # The scenarios are called by name.
set -euo pipefail
cd /kit

readonly MODELS=/var/lib/tkd/models OVERRIDE=/run/systemd/system/tkd.service.d/test.conf

fail() {
    echo "$*" >&2
    exit 1
}

expect() { [[ $1 == *"$2"* ]] || fail "expected \"$2\" in: $1"; }

# Takes part of the error, and then a command that must fail with it.
refused() {
    local part=$1 output
    shift
    output=$("$@" 2>&1) && fail "this should have failed: $*"
    expect "$output" "$part"
}

eventually() {
    local -
    set +x
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || fail "this never came true: $*"
        sleep 0.1
    done
}

as() { setpriv --reuid "$1" --regid "$1" --init-groups "${@:2}"; }
property() { systemctl show --value --property "$1" "${2:-tkd.service}"; }
has() { [[ $(property "$1" "${3:-}") =~ (^|\ )$2 ]]; }
logged() { [[ $(journalctl --unit "tkd*" --priority "$1..$1" --output cat) == *"$2"* ]]; }
computes() { expect "$(as member1 tkctl --timeout 60s op cumsum '[1,2,3]' "$@")" '[1, 3, 6]'; }

# Sets lines of [Service] for the daemon's next start; without arguments, takes them away.
override() {
    printf '%s\n' '[Service]' "$@" | install -D -m 644 /dev/stdin "$OVERRIDE"
    systemctl daemon-reload
}

# The limit on starts counts these too.
restart() {
    systemctl reset-failed
    systemctl restart tkd.service
}

program_runs_a_model() {
    install -D -m 644 digits.onnx "$MODELS/digits.onnx"
    restart
    # shellcheck disable=SC2046 # The flags are several words.
    cc classify.c $(pkg-config --cflags --libs tkclient) -o /tmp/classify
    expect "$(ldd /tmp/classify)" "libtkclient.so.1 => $1"
    [ "$(as member1 /tmp/classify)" = 7 ] || fail "the model misread a 7"
}

the_packages_install_and_the_first_call_starts_the_daemon() {
    eventually has ActiveState active basic.target
    rm -f /usr/sbin/policy-rc.d
    dpkg --install ./*.deb
    useradd --create-home --groups tkd member1
    useradd --groups tkd member2
    useradd outsider
    has SubState listening tkd.socket
    has ActiveState inactive
    computes
    has SubState running
}

the_units_are_clean_and_hardened() {
    local complaints unit
    local units=(tkd{,@renderD128}.{socket,service} tkd-{frigate,serve}.service)
    complaints=$(systemd-analyze verify --man=no "${units[@]}" 2>&1
        XDG_RUNTIME_DIR=$(mktemp -d) systemd-analyze --user verify --man=no tkd.{socket,service} 2>&1)
    [ -z "$complaints" ] || fail "$complaints"
    for unit in tkd{,@renderD128,-frigate,-serve}.service; do
        systemd-analyze security --threshold=20 "$unit" | tail -n 1 >&3
    done

    local pid status
    pid=$(property MainPID)
    status=$(tr -d '\t' <"/proc/$pid/status")
    expect "$status" "Uid:$(id -u tkd)"
    expect "$status" CapBnd:0000000000000000
    expect "$status" Seccomp:2
    grep -qE "^Groups:.*\b$(getent group render | cut -d : -f 3)\b" "/proc/$pid/status"
    refused "Read-only" nsenter --mount --target "$pid" touch "$MODELS/new"
}

only_the_group_can_connect() {
    refused "socket's group" as outsider tkctl info
    expect "$(as member1 tkctl stats --json)" '"command": "tkctl"'
}

the_status_and_the_journal_say_that_it_is_software() {
    eventually has StatusText "in SOFTWARE; models: 0"
    eventually logged warning "no render node"
    eventually logged info "listening on /run/tkd/tkd.sock"
}

reload_changes_the_models_in_place() {
    local pid
    pid=$(property MainPID)
    cp digits.onnx "$MODELS/new.onnx"
    systemctl reload tkd.service
    as member1 tkctl infer new zeros

    echo damaged >"$MODELS/new.onnx"
    refused "failed" systemctl reload tkd.service
    eventually logged err "the earlier version is still served"
    as member1 tkctl infer new zeros

    rm "$MODELS/new.onnx"
    systemctl reload tkd.service
    refused '"new"' as member1 tkctl infer new zeros
    [ "$(property MainPID)" = "$pid" ] || fail "the daemon was restarted"
}

the_shader_cache_outlives_the_daemon() {
    cached() { find /var/cache/tkd -mindepth 3 -type f -printf '%i %p\n' | sort; }
    # Mesa compiles once more for a program that it first reads back from the cache.
    for _ in 1 2; do
        computes
        systemctl stop tkd.service
    done
    local before
    before=$(cached)
    [ -n "$before" ] || fail "nothing was cached"
    computes
    systemctl stop tkd.service
    [ "$(cached)" = "$before" ] || fail "shaders were compiled again"
    refused "Permission denied" as member1 ls /var/cache/tkd
}

a_program_builds_against_the_packages() { program_runs_a_model /lib/; }

two_users_keep_apart() { ./two_users; }

a_frozen_daemon_is_restarted() {
    override WatchdogSec=8s
    restart
    local pid
    pid=$(property MainPID)
    override
    kill -STOP "$pid"
    computes
    [ "$(property MainPID)" != "$pid" ] || fail "the frozen daemon answered"
    expect "$(journalctl --unit tkd.service)" "Watchdog timeout"
}

# Takes a DRIVER_FAULT of tests/drivers/faulty, and the reason that the daemon should log.
survives_driver_fault() {
    override ExecStart= "ExecStart=/kit/tkd-faulty --hang-timeout 10s" "Environment=DRIVER_FAULT=$1"
    restart
    override
    refused '"code": "unavailable"' as member1 tkctl op Neg '[1,2]' --json
    eventually logged err "$2"
    eventually has NRestarts 1
    computes
}

a_hung_gpu_ends_in_a_restart() { survives_driver_fault hang "the GPU has hung"; }
a_lost_gpu_ends_in_a_restart() { survives_driver_fault reset "the GPU was lost"; }

# Calls without pause, on new connections and on a lasting one, until /tmp/enough appears.
keep_calling() {
    tkctl bench --op cumsum '[1,2,3]' --concurrency 1 --duration 1h --expect '[1,3,6]' &
    until [ -e /tmp/enough ]; do tkctl op cumsum '[1,2,3]' | grep -qF '[1, 3, 6]'; done
    kill -INT $!
    wait $!
}

# As in a container, which sees only the socket's folder, mounted before the restarts.
keep_calling_from_container() {
    mkdir -p /mnt/tkd
    mount --bind /run/tkd /mnt/tkd
    mount -t tmpfs none /run
    TKD_SOCKET=/mnt/tkd/tkd.sock keep_calling
}

calls_succeed_through_restarts_and_an_upgrade() {
    has_results() { ! has StatusText "results: 0"; }
    export -f keep_calling keep_calling_from_container
    restart
    as member1 bash -mec keep_calling &
    local host=$!
    unshare --mount bash -mec keep_calling_from_container &
    local container=$!
    for _ in {1..10}; do
        eventually has_results
        restart
    done
    local pid
    pid=$(property MainPID)
    dpkg --install ./*.deb
    [ "$(property MainPID)" != "$pid" ] || fail "the upgrade left the old daemon running"
    eventually has_results
    touch /tmp/enough
    wait "$host"
    wait "$container"
}

software_can_be_forbidden() {
    echo 'TKD_OPTIONS="--require-gpu"' >/etc/default/tkd
    systemctl stop tkd.service
    refused '"code": "unavailable"' as member1 tkctl info --json --timeout 60s
    eventually logged err "--require-gpu forbids the software renderer: no render node"
    rm /etc/default/tkd
    restart
    computes
}

an_instance_has_its_own_device_and_socket() {
    refused "failed" systemctl start tkd@renderD129.service
    systemctl stop tkd@renderD129.socket
    eventually logged err 'no device matches "/dev/dri/renderD129"'

    echo 'TKD_OPTIONS="--device llvmpipe"' >/etc/default/tkd@renderD128
    systemctl enable --now tkd@renderD128.socket
    computes --socket /run/tkd/tkd@renderD128.sock
    systemctl reload tkd@renderD128.service
    systemctl disable --now tkd@renderD128.socket
}

a_user_can_have_their_own() {
    local uid
    uid=$(id -u member1)
    export XDG_RUNTIME_DIR=/run/user/$uid
    systemctl start "user@$uid.service"
    as member1 systemctl --user enable --now tkd.socket
    computes
    as member1 systemctl --user is-active tkd.service
    cp digits.onnx ~member1/.local/share/tkd/models/own.onnx
    as member1 systemctl --user reload tkd.service
    as member1 tkctl infer own zeros
    as member1 systemctl --user disable --now tkd.socket
}

the_packages_go_cleanly() {
    # The bridge's Python package is no part of them, so something else keeps its unit running.
    printf '%s\n' '#!/bin/sh' 'exec sleep 1h' | install -D /dev/stdin /opt/tkclient/bin/python
    systemctl start tkd@renderD130.socket tkd-frigate.service
    has SubState running tkd-frigate.service
    dpkg --purge tkd tkd-onnxruntime libtkclient-dev libtkclient1
    has ActiveState inactive tkd@renderD130.socket
    has ActiveState inactive tkd-frigate.service
    has ActiveState inactive
    has ActiveState inactive tkd.socket
    [ -z "$(find /etc/systemd -name tkd.socket)" ] || fail "the socket is still enabled"
}

make_install_gives_the_same() {
    userdel --force tkd
    groupdel tkd || true
    cp -r stage/usr/local /usr
    ldconfig
    systemd-sysusers
    systemctl enable --now tkd.socket
    usermod --append --groups tkd member1
    computes
    program_runs_a_model /usr/local/lib/
}

scenarios=(
    the_units_are_clean_and_hardened
    only_the_group_can_connect
    the_status_and_the_journal_say_that_it_is_software
    reload_changes_the_models_in_place
    the_shader_cache_outlives_the_daemon
    a_program_builds_against_the_packages
    two_users_keep_apart
    a_frozen_daemon_is_restarted
    a_hung_gpu_ends_in_a_restart
    a_lost_gpu_ends_in_a_restart
    calls_succeed_through_restarts_and_an_upgrade
    software_can_be_forbidden
    an_instance_has_its_own_device_and_socket
    a_user_can_have_their_own
    the_packages_go_cleanly
    make_install_gives_the_same
)
(($# == 0)) || scenarios=("$@")

status=0
set +e
for scenario in the_packages_install_and_the_first_call_starts_the_daemon "${scenarios[@]}"; do
    (set -ex && "$scenario") 3>&1 >/tmp/output 2>&1
    # shellcheck disable=SC2181 # As a condition, the scenario would run without set -e.
    if (($? == 0)); then
        echo "passed: ${scenario//_/ }"
    else
        echo "FAILED: ${scenario//_/ }"
        tail -n 40 /tmp/output
        journalctl --lines 20 --no-pager
        status=1
    fi
done
exit "$status"
