#!/bin/bash
# Usage: run.sh [ARGUMENT...]
# What `make run` does: runs the proxy, with these further arguments, until Ctrl-C.
set -euo pipefail
source scripts/local-servers.sh

data=${RUN_DIR:-.run}
last_port=$PORT

is_listened_on() {
    grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0:]+ 0A " /proc/net/tcp /proc/net/tcp6
}

take_next_port() {
    while is_listened_on $((++last_port)); do :; done
}

start_standalone() {
    take_next_port
    start_redis "$data/redis" --port "$last_port" --appendonly yes --save ''
    UPSTREAM=127.0.0.1:$last_port
    described="a private Redis on $UPSTREAM, with its data in $data/redis"
}

node_call() {
    redis-cli -s "$data/cluster/$1/redis.sock" "${@:2}"
}

node_is_up() {
    [[ $(node_call "$1" CLUSTER INFO) == *cluster_state:ok*cluster_slots_ok:16384* ]]
}

# A node that kept its slots from an earlier run refuses them again, which does no harm.
start_cluster() {
    local node other bus_port
    for node in 0 1 2; do
        take_next_port
        bus_port=$last_port
        take_next_port
        start_redis "$data/cluster/$node" --port "$last_port" --appendonly yes --save '' \
            --cluster-enabled yes --cluster-port "$bus_port"
        node_call $node CLUSTER ADDSLOTSRANGE $((node * 16384 / 3)) $(((node + 1) * 16384 / 3 - 1)) > /dev/null
        for ((other = 0; other < node; other++)); do
            node_call $other CLUSTER MEET 127.0.0.1 "$last_port" "$bus_port" > /dev/null
        done
    done
    for node in 0 1 2; do
        await "the Cluster (see $data/cluster)" node_is_up $node
    done
    UPSTREAM=127.0.0.1:$last_port
    described="a private Cluster of three masters (one is $UPSTREAM), with its data in $data/cluster"
}

choose_console() {
    local at=${CONSOLE_PORT:-$((PORT < 60000 ? PORT + 2000 : PORT - 2000))}
    while [[ -z ${CONSOLE_PORT:-} ]] && is_listened_on "$at"; do ((++at)); done
    console_line="The console is off."
    if [[ $at != 0 ]]; then
        export LCNPROXY_CONSOLE=127.0.0.1:$at
        console_line="The console is at http://$LCNPROXY_CONSOLE/"
    fi
}

is_listened_on "$PORT" && fail "Port $PORT is in use. Choose another: make run PORT=$((PORT + 100))"
if [[ -n ${UPSTREAM:-} ]]; then
    described=${UPSTREAM##*@}
    described=${described%%\?*}
else
    mkdir -p "$data"
    export STATE_DIRECTORY=$data/state # archives stay beside the private Redis that they come from
    exec {lock}> "$data/lock"
    flock --nonblock "$lock" || fail "Another 'make run' uses $data. Choose another folder with RUN_DIR=."
    if [[ ${CLUSTER:-0} == 0 ]]; then start_standalone; else start_cluster; fi
fi

choose_console
# As an argument, the address would show its password in the list of processes.
LCNPROXY_UPSTREAM=$UPSTREAM start_server "$LCNPROXY" "$@" --listen "127.0.0.1:$PORT"
await "the proxy" is_listened_on "$PORT"
cat << END

lcnproxy listens on 127.0.0.1:$PORT, in front of $described.
$console_line
Try these in another terminal:

    redis-cli -p $PORT SET greeting hello
    redis-cli -p $PORT LCN GET greeting
    redis-cli -p $PORT TIMEOUT SET order:42 EX 2 PAYLOAD unpaid
    redis-cli -p $PORT BRPOP timeout-task-list 5
    redis-cli -p $PORT PROXY STATS

Ctrl-C stops everything that was started here.

END
wait "${server_pids[0]}"
