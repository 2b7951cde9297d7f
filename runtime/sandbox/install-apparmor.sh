#!/bin/sh
# Installs Stagedoor's AppArmor profile for one account: the one that runs sudo, or the first argument.
set -eu
account=${1:-${SUDO_USER:?run this with sudo, or name the account that runs Stagedoor}}
group=$(id -g "$account")
entry=/usr/local/libexec/stagedoor-userns
profile=/etc/apparmor.d/stagedoor-userns
source=$(dirname "$0")/stagedoor.apparmor

apparmor_parser --skip-kernel-load --skip-cache "$source"
install -m 644 "$source" "$profile"
apparmor_parser --replace "$profile"
printf '#!/bin/sh\nexec "$@"\n' | install -D -o root -g "$group" -m 750 /dev/stdin "$entry"
echo "Installed $profile and $entry. Restart Stagedoor."
