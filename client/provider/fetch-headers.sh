#!/bin/sh
# Unpacks the C headers of conda-forge's ONNX Runtime package into the given folder.
set -eu

package=onnxruntime-cpp-1.24.2-hc421db2_0_cpu
sha256=b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c
download=$(mktemp)
trap 'rm -f "$download"' EXIT

echo "Fetching ONNX Runtime's headers; ORT_INCLUDE=FOLDER uses your own."
curl --fail --silent --show-error --location --retry 3 --output "$download" \
    "https://conda.anaconda.org/conda-forge/linux-64/$package.conda"
echo "$sha256  $download" | sha256sum --check --quiet
mkdir -p "$1"
unzip -p "$download" "pkg-$package.tar.zst" |
    tar --extract --zstd --touch --directory "$1" --strip-components 4 --wildcards \
        'include/onnxruntime/core/session/onnxruntime_*c_api.h'
