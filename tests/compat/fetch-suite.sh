#!/bin/bash
# Unpacks Debian's Redis source into the given folder, without touching the system's apt lists.
set -euo pipefail

suite=$(realpath -m "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
mkdir -p "$scratch/lists/partial" "$scratch/sources" "$(dirname "$suite")"
cd "$scratch"

for list in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources; do
    if [ -f "$list" ]; then
        sed -e 's/^deb /deb-src /' -e 's/^Types:.*/Types: deb-src/' "$list" > "sources/$(basename "$list")"
    fi
done
options=(-qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$scratch/sources"
    -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
apt-get "${options[@]}" update
apt-get "${options[@]}" source redis

ln -s "$(command -v redis-cli)" "$(command -v redis-benchmark)" redis-*/src/
mv redis-*/ "$suite"
