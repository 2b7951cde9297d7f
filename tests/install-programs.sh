#!/usr/bin/env bash
# Installs the programs that the tests drive, where they are missing.
set -euo pipefail
PATH=$PATH:/usr/sbin:build/nginx/usr/sbin

have() { for name in "$@"; do command -v "$name" >/dev/null && return; done; return 1; }
by_hand() { echo "Install them with your package manager, and run this again." >&2; exit 1; }

missing=()
have git || missing+=(git)
have openssl || missing+=(openssl)
have nginx || missing+=(nginx)
have zsh || missing+=(zsh)
have fish || missing+=(fish)
# For a disk that ignores letter case, which only root can mount.
if [ "$(id -u)" = 0 ] && have apt-get; then have mount.exfat-fuse || missing+=(exfat-fuse exfatprogs); fi
if [ -z "${CHROMIUM:-}" ] && grep -qsx ID=debian /etc/os-release; then
    have chromium-headless-shell || missing+=(chromium-headless-shell)
else
    have "${CHROMIUM:-chromium}" chromium-browser google-chrome google-chrome-stable || missing+=(chromium)
fi
have "${FIREFOX:-firefox-esr}" firefox || missing+=(firefox-esr)
[ ${#missing[@]} -gt 0 ] || exit 0

echo "The tests need: ${missing[*]}"
if have apt-get; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    if [ "$(id -u)" = 0 ] || [ "${missing[*]}" != nginx ]; then
        [ "$(id -u)" = 0 ] || have sudo || by_hand
        "${as_root[@]}" apt-get update -qq
    fi
    # nginx's package would start a service on port 80; its binary alone is enough.
    packages=()
    for name in "${missing[@]}"; do
        if [ "$name" = nginx ]; then
            mkdir -p build/nginx
            (cd build/nginx && apt-get download -qq nginx && dpkg -x nginx_*.deb .)
        else
            packages+=("$name")
        fi
    done
    [ ${#packages[@]} = 0 ] || "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq "${packages[@]}" >/dev/null
elif have brew; then
    brew install "${missing[@]/firefox-esr/firefox}"
else
    by_hand
fi
