#!/bin/sh
# Installs the programs that tests check against. Without one, `make test` skips its tests by name,
# and `.ci/run` fails them.
here=$(dirname "$0")

has() {
  case $1 in
    initdb) command -v initdb || ls /usr/lib/postgresql/*/bin/initdb ;;
    firefox) command -v firefox-esr || command -v firefox ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

# Of some PROGRAM:PACKAGE pairs, the packages whose programs are absent.
lacking() {
  for pair; do has "${pair%:*}" || printf '%s ' "${pair#*:}"; done
}

debian=$(lacking prometheus:prometheus initdb:postgresql nginx:nginx-light firefox:firefox-esr \
  WebKitWebDriver:webkit2gtk-driver xvfb-run:xvfb xauth:xauth systemd-analyze:systemd)
# One call is quickest, but a package that this system lacks must not keep the others out.
# shellcheck disable=SC2086
if [ -n "$debian" ] && ! sh "$here/install-system.sh" $debian; then
  for package in $debian; do sh "$here/install-system.sh" "$package"; done
fi

conda=$(lacking actionlint:actionlint prometheus:prometheus initdb:postgresql nginx:nginx)
if [ -n "$conda" ] && has micromamba; then
  [ -d build/tools/conda-meta ] && verb=install || verb=create
  # shellcheck disable=SC2086
  micromamba "$verb" -q -y -p "$PWD/build/tools" -c conda-forge $conda
fi
