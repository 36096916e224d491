#!/bin/sh
# Installs the programs that some tests check against. Without one, its tests are skipped by name.
tools=build/tools

if ! command -v actionlint >/dev/null && command -v micromamba >/dev/null; then
  micromamba create -q -y -p "$PWD/$tools" -c conda-forge actionlint
fi
