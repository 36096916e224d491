#!/bin/sh
# Installs Debian packages, where that needs no password.
command -v apt-get >/dev/null || exit 1
[ "$(id -u)" = 0 ] && as_root=env || as_root="sudo -n"
$as_root apt-get update -qq &&
  $as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
