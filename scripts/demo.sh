#!/bin/bash
# What `make demo` does: a tour of stamps, a sweep, the change feed and timeouts, on a Redis that is thrown away afterwards.
set -euo pipefail
source scripts/local-servers.sh

folder=$(mktemp -d)
trap 'stop_servers; rm -rf "$folder"' EXIT
export STATE_DIRECTORY=$folder/state

call() {
    redis-cli -e -s "$folder/proxy.sock" "$@"
}

show() {
    echo "> $*"
    call --no-raw "$@" | sed 's/^/  /'
}

chapter() {
    printf '\n== %s ==\n' "$*"
}

start_redis "$folder" --port 0 --save ''
start_server "$LCNPROXY" --listen "unix:$folder/proxy.sock" --upstream "unix:$folder/redis.sock" \
    --changes-retention 1h --loglevel warning
await "the proxy" call PING

chapter "Every write stamps its key with the next last change number (LCN)"
show SET session:ann token
show HSET session:bob cart 3
show RPUSH session:eve login
show LCN GET session:ann
show HINCRBY session:bob cart 1
show LCN GET session:bob

chapter "A sweep deletes the keys that were not written since a given number"
show LCN SWEEP MATCH 'session:*' BELOW 4 DRYRUN
show LCN SWEEP MATCH 'session:*' BELOW 4
show KEYS '*'

chapter "The change feed says which keys changed since a cursor"
cursor=$(call LCN CHANGES '$' | sed -n 1p)
printf '> LCN CHANGES $\n  %s\n' "$cursor"
show RENAME session:bob session:joe
show LCN CHANGES "$cursor"

chapter "Two orders get two seconds to be paid, and only order 2 is"
show TIMEOUT SET order:1 EX 2 PAYLOAD unpaid
show TIMEOUT SET order:2 EX 2 PAYLOAD unpaid
show TIMEOUT CANCEL order:2

chapter "A worker gets the unpaid order at its deadline, and nothing more"
show BRPOP timeout-task-list 5
show BRPOP timeout-task-list 0.5

chapter "Statistics"
echo "> PROXY STATS (some of its fields)"
call PROXY STATS | grep -E '^(commands_total|writes_stamped|keys_swept|timeouts_dispatched):' | sed 's/^/  /'
