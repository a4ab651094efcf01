#!/bin/sh
# Usage: embed-lua.sh [--plain] FILE
# Prints a Lua script as a C string literal, or with --plain as the Lua that Redis will run.
# A line `--#include "folder/file.lua"` stands for that file under proxy/, once a script.
# Comment lines and indentation are dropped, because EVAL hashes the whole text on every call.
set -eu

plain=0
if [ "$1" = --plain ]; then
    plain=1
    shift
fi

awk -v plain="$plain" -v script="$1" '
function emit(line) {
    if (plain) { print line; return }
    sub(/^[ \t]+/, "", line)
    if (line == "" || line ~ /^--/) return
    gsub(/[\\"?]/, "\\\\&", line)
    print "\"" line "\\n\""
}
function expand(path,    line, status, parts) {
    if (seen[path]++) return
    while ((status = (getline line < path)) > 0) {
        if (line ~ /^--#include "/) {
            split(line, parts, "\"")
            expand("proxy/" parts[2])
        } else emit(line)
    }
    if (status < 0) { print "embed-lua: cannot read " path > "/dev/stderr"; exit 1 }
    close(path)
}
BEGIN { expand(script) }'
