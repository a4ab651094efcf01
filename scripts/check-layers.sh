#!/bin/sh
# Usage: check-layers.sh OBJECT_FOLDER
# Checks that calls under proxy/ point one way: a file uses only its own folder and lower layers, both by its
# includes and by the symbols in its object, and no more than three files call each other in a circle.
set -eu

objects=${1:?name the folder of the objects, such as build/obj}

# Lowest first. A file belongs to the longest name that its path starts with, so `relay` stands for the files
# at that folder's top.
layers='base resp settings net upstream coord stamp
    relay/core relay/pool relay/forward relay/commands relay/cluster relay/serve relay
    verb pass feed use lcn archive sweep report tasks console admin periodic.h periodic.c main.c'
longest_circle=3

# Prints "user used what" for each use of one file by another, with paths under proxy/.
includes() {
    grep -rE '^(--)?#include "' proxy | sed -E 's|^proxy/([^:]*):[^"]*"([^"]*)".*|\1 \2 #include|'
}

calls() {
    find proxy -name '*.c' | sed "s|^proxy/\(.*\)\.c$|$objects/\1.o|" | xargs nm -A -g -P | awk -v objects="$objects" '
    { file = substr($1, length(objects) + 2); sub(/\.o:$/, ".c", file) }
    $3 == "U" { uses[file, $2] }
    $3 != "U" { home[$2] = file }
    END {
        for (use in uses)
            if (split(use, part, SUBSEP) && part[2] in home) print part[1], home[part[2]], part[2]
    }'
}

{ includes; calls; } | sort | awk -v layers="$(echo "$layers" | xargs)" \
    -v longest_circle=$longest_circle '
function layer_of(path) {
    while (!(path in rank) && sub("/[^/]*$", "", path)) continue
    return path
}

function visit(from, file,    i, count, callee) {
    count = split(callees[file], callee, " ")
    for (i = 1; i <= count; i++)
        if (!((from, callee[i]) in reaches)) { reaches[from, callee[i]]; visit(from, callee[i]) }
}

BEGIN {
    for (level = split(layers, layer, " "); level > 0; level--) rank[layer[level]] = level
}

{
    from = layer_of($1)
    to = layer_of($2)
    if (!(from in rank) || !(to in rank) || rank[to] > rank[from]) {
        print "proxy/" $1 ": " from " may not use " to " (" $3 " of " $2 ")"
        failed = 1
    }
    if ($3 != "#include" && !(($1, $2) in linked)) { linked[$1, $2]; callees[$1] = callees[$1] " " $2 }
    if ($3 != "#include" && !($1 in listed)) { listed[$1]; files[++file_count] = $1 }
}

END {
    for (i = 1; i <= file_count; i++) visit(files[i], files[i])
    for (i = 1; i <= file_count; i++) {
        if (files[i] in reported) continue
        circle = ""
        size = 0
        for (j = i; j <= file_count; j++) {
            if (!((files[i], files[j]) in reaches && (files[j], files[i]) in reaches)) continue
            reported[files[j]]
            circle = circle " " files[j]
            size++
        }
        if (size > longest_circle) { print size " files call each other in a circle:" circle; failed = 1 }
    }
    exit failed
}'
