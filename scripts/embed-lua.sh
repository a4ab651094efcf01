#!/bin/sh
# Usage: embed-lua.sh [--listing] FILE
# Prints a Lua script as a C string literal, or with --listing each line behind its origin and a tab.
#
# --#include "folder/file.lua"  stands for that file under proxy/, once a script.
# --#include "folder/file.h"    shares that header's constants with the lines below: each `#define NAME literal`
#                               and each enumerator on a line of its own. A literal is a number or a "string".
#                               The value replaces the name, so a constant costs a script nothing.
#
# Comment lines, most spaces and the functions that a script does not use are dropped: Redis keeps the text, EVAL
# hashes it on every call, and each call makes every function anew. So that errors can still name their place, the
# literal goes on behind a NUL with each line's origin: see upstream/control.c.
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

function collect(line, path, number) {
    lines[++line_count] = line
    texts[line_count] = fill_in(line)
    paths[line_count] = path
    numbers[line_count] = number
}

function note_names(line,    names, i) {
    if (line ~ /^[ \t]*--/) return
    for (i = split(line, names, /[^A-Za-z0-9_]+/); i > 0; i--) is_used[names[i]] = 1
}

# A local function is used only below itself, so one walk from the end finds all that are not.
function drop_unused_functions(    last, first, name, i) {
    for (last = line_count; last > 0; last = first - 1) {
        first = last
        while (lines[last] == "end" && first > 1 && (first == last || lines[first] ~ /^( |$)/)) first--
        name = lines[first]
        if (lines[last] != "end" || !sub(/^local function /, "", name)) name = ""
        sub(/\(.*/, "", name)
        for (i = first; i <= last; i++) is_dropped[i] = name != "" && !(name in is_used)
        for (i = first; i <= last && !is_dropped[first]; i++) note_names(lines[i])
    }
}

function emit(line, path, number) {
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
        else collect(line, path, number)
    }
    if (status < 0) fail("cannot read " path)
    close(path)
}

BEGIN {
    expand(script)
    if (!listing) drop_unused_functions()
    for (at = 1; at <= line_count; at++) if (!is_dropped[at]) emit(texts[at], paths[at], numbers[at])
    if (!listing) print "\"\\0\" \"" origins "\""
}'
