#!/bin/bash
# Usage: pack.sh NAME.tar.gz MOST_MIB PART..., where a part is a program or a folder of cases.
set -euo pipefail

archive=$1 most_mib=$2
shift 2
name=$(basename "$archive" .tar.gz)
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/$name
# The suites look for tkd two folders up from the running file, which is in elf or in glibc.
programs=$root/programs

# Opened by name at run time: glvnd by libepoxy, and glibc's other parts by drivers.
opened_libraries=(libEGL.so.1 libGLESv2.so.2 libOpenGL.so.0
    libdl.so.2 libpthread.so.0 librt.so.1 libresolv.so.2 libutil.so.1)

# environment.sh says when each folder is used.
folder_for() {
    case ${1##*/} in
    ld-* | libc.* | libm.* | libdl.* | libpthread.* | librt.* | libresolv.* | libutil.*) echo glibc ;;
    libuv.* | libmsgpack* | libepoxy.* | libprotobuf-c.* | libxxhash.* | libjansson.*) echo lib ;;
    libjpeg.* | libpng* | libwebp* | libsharpyuv.*) echo lib ;;
    *) echo spare ;;
    esac
}

add_libraries() {
    local listing library
    listing=$(LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=${opened_libraries[*]} "$1" 2>&1)
    if grep -E 'not found|cannot be preloaded' <<<"$listing" >&2; then return 1; fi
    grep -o '/[^ ]*' <<<"$listing" | while read -r library; do
        cp --update "$library" "$programs/$(folder_for "$library")"
    done
}

add_program() {
    install --strip "$1" "$programs/elf"
    ln -s launch.sh "$programs/${1##*/}"
    add_libraries "$1"
}

add_vendor() {
    printf '{"file_format_version": "1.0.0", "ICD": {"library_path": "libEGL_%s.so.0"}}\n' "$1" \
        >"$programs/vendors/$1.json"
}

mkdir -p "$programs"/{elf,glibc,lib,spare,vendors} "$root"/{cases,tests/tfjs}
cp "$here/report.sh" "$root/report"
cp "$here"/{environment,step}.sh "$root"
cp "$here/launch.sh" "$programs"
cp "$here/../tfjs/tfjs.jsonl" "$root/tests/tfjs"
git -C "$here" describe --always --dirty >"$root/revision" 2>/dev/null || echo unknown >"$root/revision"
add_vendor mesa
add_vendor nvidia
for part; do
    if [ -d "$part" ]; then cp -r "$part" "$root/cases"; else add_program "$part"; fi
done

rm -f "$archive"
tar --create --gzip --owner 0 --group 0 --file "$scratch/archive" --directory "$scratch" "$name"
bytes=$(stat --format %s "$scratch/archive")
size=$(numfmt --to iec-i --suffix B "$bytes")
if ((bytes >= most_mib << 20)); then
    echo "The bundle takes $size, and must be under $most_mib MiB." >&2
    exit 1
fi
mv "$scratch/archive" "$archive"
echo "Wrote $archive, $size. On the other machine: tar xf $name.tar.gz && $name/report"
