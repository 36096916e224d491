#!/bin/sh
# Installs the programs that tests check against. Without one, its tests are skipped by name.
here=$(dirname "$0")

has_postgres() { command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; }

wanted=
command -v actionlint >/dev/null || wanted="$wanted actionlint"
command -v prometheus >/dev/null || sh "$here/install-system.sh" prometheus || wanted="$wanted prometheus"
has_postgres || sh "$here/install-system.sh" postgresql || wanted="$wanted postgresql"
command -v nginx >/dev/null || sh "$here/install-system.sh" nginx-light || wanted="$wanted nginx"
command -v firefox-esr >/dev/null || command -v firefox >/dev/null || sh "$here/install-system.sh" firefox-esr
command -v WebKitWebDriver >/dev/null || sh "$here/install-system.sh" webkit2gtk-driver xvfb xauth

if [ -n "$wanted" ] && command -v micromamba >/dev/null; then
  # shellcheck disable=SC2086
  micromamba create -q -y -p "$PWD/build/tools" -c conda-forge $wanted
fi
