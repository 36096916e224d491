#!/bin/sh
# Installs the programs that tests check against. Without one, `make test` skips its tests by name,
# and `.ci/run` fails them.
here=$(dirname "$0")

has() {
  case $1 in
    initdb) command -v initdb || ls /usr/lib/postgresql/*/bin/initdb ;;
    # Debian 12's version has no OTLP receiver.
    victoria-metrics) victoria-metrics -help 2>&1 | grep opentelemetry ;;
    firefox) command -v firefox-esr || command -v firefox ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

# Takes PROGRAM:PACKAGE pairs, and prints the packages whose programs are absent.
lacking() {
  for pair; do has "${pair%:*}" || printf '%s ' "${pair#*:}"; done
}

debian=$(lacking prometheus:prometheus initdb:postgresql nginx:nginx-light firefox:firefox-esr \
  apache2:apache2-bin WebKitWebDriver:webkit2gtk-driver xvfb-run:xvfb xauth:xauth systemd-analyze:systemd)
# One call is quickest, but a package that this system lacks must not keep the others out.
# shellcheck disable=SC2086
if [ -n "$debian" ] && ! sh "$here/install-system.sh" $debian; then
  for package in $debian; do sh "$here/install-system.sh" "$package"; done
fi

# The OTLP receiver. Debian builds Prometheus without one, and Debian 12's VictoriaMetrics is too
# old. So this unpacks the program from Debian 13's package, and leaves the system as it is.
# micromamba shares the folder, and refuses one that has no conda-meta.
unpack_victoria_metrics() (
  scratch=$(mktemp -d) && trap 'rm -rf "$scratch"' EXIT
  tools=$PWD/build/tools
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$') &&
    cd "$scratch" && mkdir -p lists/partial "$tools/bin" "$tools/conda-meta" || exit
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
  set -- -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=- \
    -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o Acquire::Languages=none
  chmod 755 . && apt-get "$@" update && apt-get "$@" download victoria-metrics &&
    dpkg-deb --fsys-tarfile victoria-metrics_*.deb | tar -x ./usr/bin/victoria-metrics &&
    mv usr/bin/victoria-metrics "$tools/bin"
)

conda=$(lacking actionlint:actionlint prometheus:prometheus initdb:postgresql nginx:nginx)
if [ -n "$conda" ] && has micromamba; then
  [ -d build/tools/conda-meta ] && verb=install || verb=create
  # shellcheck disable=SC2086
  micromamba "$verb" -q -y -p "$PWD/build/tools" -c conda-forge $conda
fi

if ! has victoria-metrics && has apt-get; then
  unpack_victoria_metrics || echo "Could not install VictoriaMetrics." >&2
fi
