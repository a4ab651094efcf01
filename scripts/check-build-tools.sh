#!/bin/sh
# Usage: check-build-tools.sh COMPILER LIBRARY...
# Names whatever the build lacks, in place of the compiler's first error.
set -eu

compiler=$1
shift

missing=
if ! command -v "${compiler%% *}" > /dev/null; then
    missing=" ${compiler%% *}"
elif ! echo '#include <uthash.h>' | $compiler -E -x c - > /dev/null 2>&1; then
    missing=" uthash"
fi
if command -v pkg-config > /dev/null; then
    for library; do
        pkg-config --exists "$library" || missing="$missing $library"
    done
else
    missing="$missing pkg-config"
fi

if [ -n "$missing" ]; then
    echo "Cannot build lcnproxy without:$missing" >&2
    echo "On Debian, 'make deps' installs all that the build needs." >&2
    exit 1
fi
