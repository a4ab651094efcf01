# shellcheck shell=bash
# Sourced by run.sh and demo.sh: servers in the background, stopped newest first when the script ends.

server_pids=()

stop_servers() {
    trap '' INT TERM
    for pid in "${server_pids[@]}"; do
        kill "$pid" 2> /dev/null || true
        wait "$pid" || true
    done
}
trap stop_servers EXIT
trap 'exit 0' INT TERM HUP

fail() {
    echo "$*" >&2
    exit 1
}

start_server() {
    "$@" &
    server_pids=("$!" "${server_pids[@]}")
}

# Usage: await WHAT COMMAND...  Fails if the newest server exits, or after a minute.
await() {
    local what=$1 deadline=$((SECONDS + 60))
    shift
    until "$@" > /dev/null 2>&1; do
        kill -0 "${server_pids[0]}" 2> /dev/null || fail "Failed to start $what"
        ((SECONDS < deadline)) || fail "Gave up waiting for $what"
        sleep 0.02
    done
}

redis_has_loaded() {
    [[ $(redis-cli -s "$1/redis.sock" PING) == PONG ]]
}

# Usage: start_redis FOLDER OPTION...  The folder holds its data, its log and the socket redis.sock.
start_redis() {
    local folder=$1
    shift
    mkdir -p "$folder"
    start_server "$REDIS_SERVER" --dir "$folder" --logfile redis.log --unixsocket redis.sock --unixsocketperm 700 \
        --bind 127.0.0.1 "$@"
    await "Redis (see $folder/redis.log)" redis_has_loaded "$folder"
}
