#!/bin/bash
# Unpacks Debian 13's Mesa, Vulkan layers and DRM shims into a folder, unless it has them already.
# No package's scripts are run, so this needs no root, and works for a foreign architecture.
set -euo pipefail

if (($# < 2)); then
    echo "usage: $0 ARCH DIR [EXTRA_PACKAGE...]" >&2
    exit 2
fi
architecture=$1
root=$(realpath --canonicalize-missing "$2")
shift 2
packages=(libegl1 libegl-mesa0 libgles2 libopengl0 libgl1-mesa-dri mesa-vulkan-drivers
    vulkan-validationlayers mesa-drm-shim "$@")

# The host's mirror of Debian. On Ubuntu there is none, and mmdebstrap takes its default.
mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

unpack() {
    local mirror mode=chrootless
    mirror=$(mirror)
    ((EUID)) || mode=root
    mmdebstrap --quiet --mode=$mode --variant=extract --architectures="$architecture" \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --include="${packages[*]}" \
        trixie "$1" ${mirror:+"$mirror"}
    # Programs look for their loader under /lib, which no unpacked package links to /usr/lib.
    [[ -e $1/lib ]] || ln -s usr/lib "$1/lib"
}

mkdir -p "$(dirname "$root")"
exec 9>"$root.lock"
flock 9

if [[ -f $root/.packages-$architecture ]]; then
    mapfile -t present <"$root/.packages-$architecture"
    printf '%s\n' "${packages[@]}" | grep -qvxFf "$root/.packages-$architecture" || exit 0
    packages+=("${present[@]}")
elif [[ -d $root && -n $(ls -A "$root") ]]; then
    echo "$root holds something other than a root for $architecture" >&2
    exit 1
fi

"$(dirname "$0")/../../.ci/install-packages" drivers
echo "Unpacking Debian 13's Mesa for $architecture into $root"
# The folder appears only once it is whole.
rm -rf "$root.partial"
unpack "$root.partial"
printf '%s\n' "${packages[@]}" | sort -u >"$root.partial/.packages-$architecture"
rm -rf "$root"
mv "$root.partial" "$root"
