#!/bin/bash
# The command of an unpacked bundle: runs the steps against the clock, and writes the report.
set -uo pipefail
export LC_ALL=C

# Most important first, each with its share of the time: about its seconds on llvmpipe.
plan=(device:15
    model/resnet50:15 model/minilm:10 model/yolo:10 model/mobilenetv2:10 model/piper:15
    suite/tfjs_vectors:30 kernels:60 ops:40 suite/tfjs_edges:20 suite/tfjs_random:15
    suite/pausing:5 suite/server_models:5 suite/server_queue:5
    tune:25 tuned/resnet50:10 tuned/minilm:5 suite/large:100)
on_request=(sharing:100)

seconds=465 output='' flags=() steps=()
declare -A shares
rows='' sections='' failures=0 unfinished=0 stopped=''

usage() {
    cat <<END
Usage: $0 [OPTION]... [STEP]...
Tests and measures tkd on this machine's GPU, and writes one report.

  --output FILE   where to write it (report.md in the bundle)
  --seconds N     the time for all steps together ($seconds)
  --device NAME, --family NAME, --baseline, --require-gpu, --OPTION=VALUE
                  passed to tkd

The steps are below; "model", "suite" and "tuned" stand for all of their kind.
$(fold -sw 96 <<<"${plan[*]%:*}, and only if named: ${on_request[*]%:*}" | sed 's/^/  /')

Set VENDOR_GFLOPS to the vendor library's speed on a float32 matmul of 4096 cubed, if you know it.
Exit status: 0 all was right, 1 a step failed, 2 wrong usage, 3 none failed but some did not finish.
END
}

misuse() {
    echo "$1; see $0 --help" >&2
    exit 2
}

add_steps() {
    local entry before=${#steps[@]}
    for entry in "${plan[@]}" "${on_request[@]}"; do
        if [[ $entry == "$1"[:/]* ]]; then
            steps+=("${entry%:*}")
            shares[${entry%:*}]=${entry#*:}
        fi
    done
    ((${#steps[@]} > before)) || misuse "There is no step named $1"
}

set_option() {
    [ -n "$2" ] || misuse "$1 needs a value"
    case $1 in
    --output) output=$(realpath -m -- "$2") ;;
    --seconds) seconds=$2 ;;
    --device) export TKD_TEST_DEVICE=$2 && flags+=("$1" "$2") ;;
    *) flags+=("$1" "$2") ;;
    esac
}

parse_arguments() {
    local entry
    while (($#)); do
        case $1 in
        --help | -h) usage && exit ;;
        --output | --seconds | --device | --family) set_option "$1" "${2:-}" && shift ;;
        --baseline | --require-gpu) flags+=("$1") ;;
        --*=*) set_option "${1%%=*}" "${1#*=}" ;;
        -*) misuse "$1 is not an option" ;;
        *) add_steps "$1" ;;
        esac
        shift
    done
    [[ $seconds =~ ^[1-9][0-9]*$ ]] || misuse "--seconds needs a whole number above 0"
    ((${#steps[@]})) || for entry in "${plan[@]}"; do add_steps "${entry%:*}"; done
}

# The seconds for the first of these steps: up to thrice its share of what is left, so that a slow
# step can use what quick ones saved, and one that hangs still leaves time for the others.
budget_of() {
    local step own=$((3 * shares[$1])) later=0 left=$((seconds - SECONDS))
    for step in "${@:2}"; do later=$((later + shares[$step])); done
    echo $((left > 0 ? (left * own + own + later - 1) / (own + later) : 0))
}

# Sets `result`. timeout leads a process group, so what the step leaves behind can be ended too.
run_step() {
    local step=$1 budget=$2 start=$SECONDS pid status
    timeout --kill-after 2 "$budget" ./step.sh "${step%/*}" "${step#*/}" >work/output 2>&1 &
    pid=$!
    wait "$pid" 2>/dev/null
    status=$?
    if [ -n "$stopped" ]; then kill "$pid" && wait "$pid"; fi 2>/dev/null
    kill -KILL -- "-$pid" 2>/dev/null

    if [ -n "$stopped" ] || ((status == 124 || (status == 137 && SECONDS - start >= budget))); then
        result='cut short'
        if grep -aq '^not ok ' work/output; then result='FAILED, and cut short'; fi
    elif ((status == 0)); then
        result=right
    else
        result=FAILED
    fi
}

add_section() {
    sections+=$'\n'"## $1"$'\n\n```\n'"$2"$'\n```\n'
}

# A step's output goes into the table if it is one line, and otherwise into a section.
record_step() {
    local step=$1 result=$2 took=$3 passed failed text
    passed=$(grep -ac '^ok ' work/output) failed=$(grep -ac '^not ok ' work/output)
    text=$(grep -avE '^(ok |1\.\.[0-9]+$|Terminated$|Running suite|[0-9]+%: Checks|$)' work/output)
    if [[ $result == *'cut short' ]] && ((passed)); then
        text+="${text:+$'\n'}The last to pass was $(sed -n 's/^ok [0-9 ]*- //p' work/output | tail -n 1)"
    fi
    if [[ -s work/daemon.log && ($result != right || $step == device) ]]; then
        text+=$'\n\nThe daemon\'s log:\n'$(tail -n 100 work/daemon.log)
    fi
    echo "$step: $result, $took s${text:+$'\n'}$text"
    if [[ $text == *[$'\n|']* ]]; then
        add_section "$step" "$text"
        text='See below'
    fi
    rows+="| $step | $result | $passed | $failed | $took | $text |"$'\n'
}

do_step() {
    local step=$1 budget=$2 start=$SECONDS result
    : >work/output
    rm -f work/daemon.log "$TKD_SOCKET"
    if [ -n "$stopped" ] || ((budget == 0)); then
        result="not run: ${stopped:-no time was left}"
    else
        run_step "$step" "$budget"
    fi
    case $result in
    FAILED*) failures=$((failures + 1)) ;;
    right) ;;
    *) unfinished=$((unfinished + 1)) ;;
    esac
    [ "$step $result" != 'device FAILED' ] || stopped='the device step failed'
    record_step "$step" "$result" $((SECONDS - start))
}

verdict() {
    if ((failures + unfinished == 0)); then
        echo "All ${#steps[@]} steps were right, in $SECONDS s."
    else
        echo "Of ${#steps[@]} steps, $failures FAILED and $unfinished did not finish, in $SECONDS s."
    fi
}

write_report() {
    cat >"$output" <<END
# Report on tkd at $(<revision), $(date -u +%F)

$1${flags[*]:+ The daemon had the options: ${flags[*]}}

| Step | Result | Passed | Failed | Seconds | Output |
|---|---|---|---|---|---|
$rows$sections
END
}

prepare() {
    cd "$(dirname "$(realpath "$0")")" || exit
    # Each run starts untuned. Only compiled shaders and grown models last from one to the next.
    rm -rf work && mkdir work || exit
    # shellcheck source=tests/bundle/environment.sh
    . ./environment.sh
    # Not in the bundle, whose path may be too long for a socket's.
    sockets=$(mktemp -d /tmp/tkd-report-XXXXXX) || exit
    trap 'rm -r "$sockets"' EXIT
    trap 'stopped="the run was interrupted"' INT TERM HUP
    unset CACHE_DIRECTORY
    export TKD_SOCKET=$sockets/socket TKD_TEST_FLAGS=${flags[*]@Q} XDG_CACHE_HOME=$PWD/work
    export MESA_SHADER_CACHE_DIR=$PWD/programs/shader-cache
    output=${output:-$PWD/report.md}
}

parse_arguments "$@"
prepare
for index in "${!steps[@]}"; do
    # Written as it goes, since a driver can take the machine down.
    write_report "The run did not end: it got as far as ${steps[index]}." || exit
    do_step "${steps[index]}" "$(budget_of "${steps[@]:index}")"
done
write_report "$(verdict)" || exit
echo "$(verdict) The report is $output"
exit $((failures ? 1 : unfinished ? 3 : 0))
