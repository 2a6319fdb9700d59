#!/bin/bash
# intel-shim.sh ROOT OUTPUT: builds Mesa's no-op DRM shim for Intel, which Debian does not package,
# from the source of the Mesa in a root that debian-root.sh made.
set -euo pipefail

if (($# != 2)); then
    echo "usage: $0 ROOT OUTPUT" >&2
    exit 2
fi
root=$(realpath "$1")
output=$(realpath --canonicalize-missing "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# With lists of its own, apt needs no root and leaves the host's alone.
fetch_source() {
    local keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    local apt=(apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache"
        -o APT::Sandbox::User="$(id -un)")
    mkdir -p lists/partial cache
    sed -nE "s|^deb (\[.*\] )?|deb-src [signed-by=$keyring] |p" "$root/etc/apt/sources.list" \
        >sources.list
    "${apt[@]}" update
    "${apt[@]}" source --download-only mesa >/dev/null
    tar -xf mesa_*.orig.tar.xz --strip-components=1 --wildcards --no-wildcards-match-slash \
        '*/include' '*/src/'{c11,compiler/shader_enums.h,drm-shim,intel/{common,dev,tools},util}
}

# Debian's Python has Mako, and another one on the path may not.
generate() (
    cd src/intel/dev
    /usr/bin/python3 gen_wa_helpers.py mesa_defs.json intel_wa.{h,c}
    /usr/bin/python3 intel_device_info_gen_h.py intel_device_info_gen.h
    /usr/bin/python3 intel_device_info_serialize_gen_c.py serialize.c
)

# Mesa's own build wants LLVM, Rust and more. Dropping unused functions leaves just these files.
compile() {
    gcc -w -shared -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections \
        -Wl,--gc-sections,-z,defs -D_GNU_SOURCE -DNDEBUG \
        -DHAVE_{ENDIAN_H,FUNC_ATTRIBUTE_VISIBILITY,LIBDRM,LINUX_FUTEX_H,MEMFD_CREATE} \
        -DHAVE_{PROGRAM_INVOCATION_NAME,PTHREAD,SECURE_GETENV,STRUCT_TIMESPEC} \
        -Iinclude -Isrc -Isrc/intel -Isrc/intel/dev -I/usr/include/libdrm \
        src/intel/tools/intel_noop_drm_shim.c src/drm-shim/*.c src/c11/impl/threads_posix.c \
        src/intel/dev/{intel_device_info,i915/intel_device_info,intel_wa,serialize}.c \
        src/util/{anon_file,futex,hash_table,log,os_file,os_misc,parson,ralloc,set}.c \
        src/util/{simple_mtx,u_call_once,u_debug,u_process,vma}.c -lm -o "$output"
}

echo "Building Intel's DRM shim from Mesa's source" >&2
fetch_source
generate
mkdir -p "$(dirname "$output")"
compile
