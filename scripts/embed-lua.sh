#!/bin/sh
# Usage: embed-lua.sh [--listing] FILE
# Prints a Lua script as a C string literal, or with --listing each line behind its origin and a tab.
#
# --#include "folder/file.lua"  stands for that file under proxy/, once a script.
# --#include "folder/file.h"    shares that header's constants with the lines below: each `#define NAME literal`
#                               and each enumerator on a line of its own. A literal is a number or a "string".
#                               The value replaces the name, so a constant costs a script nothing.
#
# Comment lines and most spaces are dropped, because EVAL hashes the whole text on every call. So that errors can
# still name their place, the literal goes on behind a NUL with each line's origin: see upstream/control.c.
set -eu

listing=0
if [ "$1" = --listing ]; then
    listing=1
    shift
fi

awk -v listing="$listing" -v script="$1" '
function fail(message) { print "embed-lua: " message > "/dev/stderr"; exit 1 }

# An enumerator without a value follows the one before it, unless that was an expression.
function read_constant(line,    name, value) {
    sub(/[ \t]*\/\*.*/, "", line)
    if (line ~ /^enum.*\{$/) { in_enum = counting = 1; count = 0; return }
    if (line ~ /^\}/) in_enum = 0
    if (!sub(/^#define /, "", line) && !(in_enum && sub(/^ +/, "", line) && sub(/,$/, "", line))) return
    if (!match(line, /^[A-Z][A-Z0-9_]*/)) return
    name = substr(line, 1, RLENGTH)
    value = substr(line, RLENGTH + 1)
    sub(/^ +(= )?/, "", value)
    if (in_enum) {
        if (value == "" && counting) value = count
        counting = value ~ /^-?[0-9]+$/
        count = value + 1
    }
    if (value in constants) value = constants[value]
    if (value ~ /^(-?[0-9.]+|0x[0-9a-fA-F]+|"[^"]*")$/) constants[name] = value ~ /^-/ ? "(" value ")" : value
}

# Takes the spaces out of the punctuation between two words, unless that would start a comment or a string.
function squeeze(gap) {
    if (!listing && gap ~ /[^ ]/ && gap !~ /- +-|\[ +\[/) gsub(/ /, "", gap)
    return gap
}

# Strings, comments and fields are left as they are.
function fill_in(line,    done, token) {
    while (match(line, /--.*|"([^"\\]|\\.)*"|\047([^\047\\]|\\.)*\047|\.\.|[.:]?[A-Za-z0-9_]+/)) {
        token = substr(line, RSTART, RLENGTH)
        done = done squeeze(substr(line, 1, RSTART - 1))
        line = substr(line, RSTART + RLENGTH)
        if (token in constants) token = line ~ /^(\.\.|:)/ ? "(" constants[token] ")" : constants[token]
        done = done token
    }
    return done squeeze(line)
}

function emit(line, path, number) {
    line = fill_in(line)
    if (listing) { print path ":" number "\t" line; return }
    sub(/^[ \t]+/, "", line)
    if (line == "" || line ~ /^--/) return
    gsub(/[\\"?]/, "\\\\&", line)
    print "\"" line "\\n\""
    origins = origins (path == last_path ? "" : substr(path, length("proxy/") + 1) ":") number " "
    last_path = path
}

function expand(path,    line, number, status, parts) {
    if (seen[path]++) return
    while ((status = (getline line < path)) > 0) {
        number++
        if (path ~ /\.h$/) read_constant(line)
        else if (line ~ /^--#include "/ && split(line, parts, "\"")) expand("proxy/" parts[2])
        else emit(line, path, number)
    }
    if (status < 0) fail("cannot read " path)
    close(path)
}

BEGIN {
    expand(script)
    if (!listing) print "\"\\0\" \"" origins "\""
}'
