#!/bin/sh
# Runs the program whose name links here, on the C library that environment.sh chose.
# The loader is told where that is, since LD_LIBRARY_PATH would reach the machine's own programs too.
program=${0%/*}/elf/${0##*/}
if [ -n "${BUNDLE_GLIBC:-}" ]; then
    exec "$BUNDLE_GLIBC"/ld-* --library-path "$BUNDLE_GLIBC:$LD_LIBRARY_PATH" "$program" "$@"
fi
exec "$program" "$@"
