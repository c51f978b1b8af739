#!/bin/sh
# Installs those of the Debian packages in the given list that are missing.
set -eu

# On another system, CMake names whatever it cannot find.
command -v dpkg-query >/dev/null || exit 0

missing=
while read -r package; do
  dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
    grep -qx installed || missing="$missing $package"
done <"$1"
[ -n "$missing" ] || exit 0

echo "Installing:$missing"
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $missing
