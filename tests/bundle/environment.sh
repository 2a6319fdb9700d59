# shellcheck shell=bash
# Sourced in bash, this puts the bundle's programs on the PATH, with whatever the machine lacks.
# The machine's own libraries come first wherever its GPU driver may load them too.

bundle_programs=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/programs
bundle_lent=$bundle_programs/lent

# Asks the loader itself, as a container may have no ldconfig, or a stale cache.
bundle_trace() {
    LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=$2 "$1" 2>&1
}

bundle_lend_missing_libraries() {
    local spare
    rm -rf "$bundle_lent"
    mkdir "$bundle_lent"
    for spare in "$bundle_programs"/spare/*; do
        if [[ $(bundle_trace "$bundle_programs/elf/sow" "${spare##*/}") == *"cannot be preloaded"* ]]; then
            ln -s "../spare/${spare##*/}" "$bundle_lent"
        fi
    done
}

# A newer glibc runs an older driver, but not the reverse, so ours is used only if it must be.
bundle_needs_its_glibc() {
    local program lent
    lent=$(ls "$bundle_lent")
    for program in "$bundle_programs"/elf/*; do
        [[ $(bundle_trace "$program" "${lent//$'\n'/ }") == *GLIBC_*"not found"* ]] && return
    done
    return 1
}

export PATH=$bundle_programs:$PATH
export LD_LIBRARY_PATH=$bundle_programs/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
# Where containers are given NVIDIA's driver.
LD_LIBRARY_PATH+=:/usr/local/nvidia/lib64:/usr/local/nvidia/lib:$bundle_lent
bundle_lend_missing_libraries

export BUNDLE_GLIBC=
if bundle_needs_its_glibc; then BUNDLE_GLIBC=$bundle_programs/glibc; fi

# glvnd finds a driver only through a JSON file, which containers often lack. It skips repeats.
: "${__EGL_VENDOR_LIBRARY_DIRS=/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d:$bundle_programs/vendors}"
export __EGL_VENDOR_LIBRARY_DIRS
