#include "upstream/monitor.h"

#include "net/dial.h"
#include "settings/settings.h"
#include "upstream/connection.h"
#include "upstream/control.h"
#include "upstream/facts.h"
#include "upstream/topology.h"

/* Connections: noticing nodes that have fallen silent, ending connections whose reply is overdue, and keeping
 * Redis from ending quiet ones. */

enum {
    SILENCE_US = 400 * MILLISECOND_US,
};

/* 0 if it awaits nothing that Redis gives at once. */
static int64_t waited_us(const struct connection *connection)
{
    bool waits = connection->state != CONNECTION_READY || (connection->first && !connection->is_blocking);
    return waits && !connection->stream.paused ? loop_now_us() - connection->active_us : 0;
}

/* A dial has its own limit. */
static bool is_overdue(const struct connection *connection)
{
    return connection->state != CONNECTION_DIALLING && settings->upstream_timeout_ms > 0 &&
           waited_us(connection) > settings->upstream_timeout_ms * MILLISECOND_US;
}

/* If Redis closed an idle connection just as a command was sent, that command's outcome would be unknown. */
static bool needs_sign_of_life(const struct connection *connection)
{
    return connection->state == CONNECTION_READY && !connection->first && !connection->is_dedicated &&
           !connection->expects_pushes && facts.idle_timeout_s > 0 &&
           (loop_now_us() - connection->active_us) * 2 / SECOND_US >= facts.idle_timeout_s;
}

static void tend_connections(struct node *node)
{
    for (struct connection *connection = node->connections; connection;) {
        if (is_overdue(connection)) {
            connection_fail(connection, "no reply within upstream-timeout");
            connection = node->connections; /* closing one may have closed others */
            continue;
        }
        if (waited_us(connection) > SILENCE_US && loop_now_us() - node->heard_us > SILENCE_US)
            node->is_silent = true;
        if (needs_sign_of_life(connection))
            connection_send_ignored(connection, SLICE("*1\r\n$5\r\nHELLO\r\n")); /* which no ACL can forbid */
        connection = connection->next;
    }
}

static void tend_nodes(void)
{
    for (struct node *node = node_first(); node; node = node->next)
        tend_connections(node);
    for (size_t i = 0; i < topology_master_count(); i++) {
        if (node_is_live(topology_master(i)))
            continue;
        control_pass_over(topology_master(i));
        topology_doubt();
    }
}

/* The tick */

void monitor_tick(void)
{
    tend_nodes();
    sentinel_tick();
    discovery_tick();
    if (!sentinel_is_in_first_round())
        health_check_tick();
}

void monitor_check_now(void)
{
    if (!sentinel_is_in_first_round())
        health_check_hurry();
}

void monitor_start(void)
{
    resolver_init();
    topology_start();
    if (settings->upstream.master_name)
        sentinel_follow(topology_node(NO_SLOT));
    settings_on_change(monitor_check_now);
}

void monitor_check_then(void (*done)(void *context), void *context)
{
    health_check_await(done, context);
    monitor_check_now();
}
