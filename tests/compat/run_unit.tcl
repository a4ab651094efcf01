# Runs one unit of Redis's test suite against a server that is already up, from the suite's own folder:
#     tclsh run_unit.tcl PORT standalone|cluster UNIT EVENTS-FILE [TEST-TO-SKIP...]
# Each event is a line: its kind, then its text in hexadecimal.

set skipped [lassign $argv port mode unit events_file]
set argv [list --host 127.0.0.1 --port $port --durable --no-latency]
if {$mode eq "cluster"} {
    lappend argv --cluster-mode --singledb
}
set events [open $events_file w]

# The suite's definitions and options, without its own runner, which has no way to go on after a hang.
set helper [read [open tests/test_helper.tcl]]
eval [string range $helper 0 [string last "\nif \{\$::client\}" $helper]]
set ::test_server_fd $events
set ::skiptests $skipped

proc send_data_packet {channel kind text {elapsed 0}} {
    puts $channel "$kind [binary encode hex [encoding convertto utf-8 $text]]"
    flush $channel
}

# Tests that name other hosts or ports, kill processes or read the replication stream.
set out_of_scope [join {
    {\m(replicaof|slaveof|migrate|shutdown|failover) (?!no one)}
    {exec (kill|src/redis-server)}
    find_available_port
    attach_to_replication_stream
    test_redis_cli_repl
} |]

rename test suite_test
proc test {name code args} {
    if {![regexp $::out_of_scope $code]} {
        tailcall suite_test $name $code {*}$args
    }
}

# The same commands also stand between tests.
rename ::redis::__dispatch__ ::redis::suite_dispatch
proc ::redis::__dispatch__ {id method args} {
    if {[string tolower $method] in {replicaof slaveof migrate shutdown failover} && $args ne {no one}} {
        error "$method is out of scope"
    }
    tailcall ::redis::suite_dispatch $id $method {*}$args
}

execute_test_file $unit
