#include "upstream/monitor.h"

#include "settings/settings.h"
#include "upstream/connection.h"
#include "upstream/control.h"
#include "upstream/facts.h"

#include <stdlib.h>

enum {
    ASK_AT_REST_US = 950 * MILLISECOND_US, /* the next tick makes it a second */
    ALERT_FOR_US = 2 * SECOND_US,
    BACKING_LASTS_US = ASK_AT_REST_US + 500 * MILLISECOND_US,
};

struct sentinel {
    struct node *node;
    struct connection *connection; /* NULL until the next poll */
    struct connection *events;     /* the same */
    bool hears_events;
    struct exchange question;
    bool asking;
    struct node *candidate; /* the server it named, while that is asked for its role */
    int64_t epoch;          /* of its last answer */
    int64_t asked_at_us;
    char *complaint; /* the last one logged */
};

static struct {
    struct node *node;
    int64_t epoch;
    int64_t backed_at_us; /* when a sentinel last named it */
} master = {.epoch = -1};

static struct sentinel *sentinels;
static size_t sentinel_count;
static int64_t alert_until_us;

bool sentinel_is_in_first_round(void)
{
    for (size_t i = 0; i < sentinel_count && master.epoch < 0; i++)
        if (!sentinels[i].complaint)
            return true;
    return false;
}

static void complain(struct sentinel *sentinel, const char *what, struct slice detail)
{
    char *complaint = alloc_printf("%s%.*s", what, SLICE_SHOWN(detail));
    if (!sentinel->complaint || strcmp(complaint, sentinel->complaint) != 0)
        log_warning("the sentinel at %s %s", sentinel->node->name, complaint);
    free(sentinel->complaint);
    sentinel->complaint = complaint;
}

/* Epochs start again when the sentinels are set up anew, so an older one cannot be ignored for ever. */
static bool outranks_master(int64_t epoch)
{
    bool unbacked = clock_now_us() - master.backed_at_us > BACKING_LASTS_US;
    bool unusable = !facts.reachable || facts.is_replica;
    if (epoch == master.epoch)
        return unbacked || unusable;
    return epoch > master.epoch || (unbacked && unusable);
}

static void adopt(struct node *candidate, int64_t epoch)
{
    log_info("the master of %s is %s", settings->upstream.master_name, candidate->name);
    master.epoch = epoch;
    master.backed_at_us = clock_now_us();
    node_move(master.node, &candidate->address);
    connection_close_all(master.node, "Sentinel has named another master");
    connection_close_all(candidate, "its role is known");
    health_check_hurry();
}

static void on_role(void *context, const redisReply *reply)
{
    struct sentinel *sentinel = context;
    struct node *candidate = sentinel->candidate;
    sentinel->candidate = NULL;
    if (address_equal(&candidate->address, &master.node->address))
        return;
    if (value_is_error(reply))
        complain(sentinel, "names a server that cannot be used: ", value_bytes(reply));
    else if (!slice_is(info_field(value_bytes(reply), "role"), "master"))
        complain(sentinel, "names a server that is not a master: ", slice_of(candidate->name));
    else if (outranks_master(sentinel->epoch))
        adopt(candidate, sentinel->epoch);
}

static void consider(struct sentinel *sentinel, const struct address *named)
{
    if (address_equal(named, &master.node->address)) {
        master.backed_at_us = clock_now_us();
        if (sentinel->epoch > master.epoch)
            master.epoch = sentinel->epoch;
    } else if (outranks_master(sentinel->epoch)) {
        sentinel->candidate = node_at(named);
        struct control_call call = {
            .node = sentinel->candidate, .probe = true, .words = WORDS("INFO", "replication")};
        control_send(&call, on_role, sentinel);
    }
}

static redisReply *next_value(struct slice *replies)
{
    struct slice frame;
    return frame_next(replies, &frame) ? value_decode(frame) : NULL;
}

static void on_answer(struct exchange *exchange, struct slice replies)
{
    struct sentinel *sentinel = CONTAINER_OF(exchange, struct sentinel, question);
    redisReply *state = next_value(&replies), *where = next_value(&replies);
    struct address named;
    sentinel->asking = false;
    sentinel->epoch = value_integer(value_field(state, "config-epoch"));
    if (value_is_error(where))
        complain(sentinel, "answers ", value_bytes(where));
    else if (node_announced_address(sentinel->node, value_bytes(value_at(where, 0)),
                                    value_integer(value_at(where, 1)), &named))
        consider(sentinel, &named);
    else
        complain(sentinel, "knows no master named ", slice_of(settings->upstream.master_name));
    value_free(state);
    value_free(where);
}

static void on_no_answer(struct exchange *exchange, const struct connection_failure *failure)
{
    struct sentinel *sentinel = CONTAINER_OF(exchange, struct sentinel, question);
    sentinel->asking = false;
    complain(sentinel, "cannot be asked: ", slice_of(failure->reason));
}

static void on_closed(struct connection *connection, const struct connection_failure *failure)
{
    (void)failure;
    struct sentinel *sentinel = connection->owner;
    if (connection == sentinel->connection) {
        sentinel->connection = NULL;
    } else {
        sentinel->events = NULL;
        sentinel->hears_events = false;
    }
}

/* The first is the confirmation, or the refusal. What an event says does not matter, since asking tells. */
static bool on_event(struct connection *connection, struct slice frame)
{
    struct sentinel *sentinel = connection->owner;
    if (sentinel->hears_events)
        alert_until_us = clock_now_us() + ALERT_FOR_US;
    sentinel->hears_events = !frame_is_error(frame);
    return true;
}

static struct connection *connect_to(struct sentinel *sentinel)
{
    static const struct connection_handlers handlers = {.closed = on_closed, .pushed = on_event};
    struct buffer greeting = {0};
    control_encode_auth(settings->sentinel_user, settings->sentinel_password, &greeting);
    return connection_open(sentinel->node, &greeting, &handlers, sentinel);
}

static void subscribe(struct sentinel *sentinel)
{
    sentinel->events = connect_to(sentinel);
    sentinel->events->expects_pushes = true;
    connection_write(sentinel->events, SLICE("*2\r\n$10\r\nPSUBSCRIBE\r\n$1\r\n*\r\n"));
}

/* The epoch is read first, so that it is never newer than the address. */
static void ask(struct sentinel *sentinel)
{
    static const struct exchange_handlers handlers = {.replied = on_answer, .failed = on_no_answer};
    struct words state = WORDS("SENTINEL", "master", settings->upstream.master_name);
    struct words where = WORDS("SENTINEL", "get-master-addr-by-name", settings->upstream.master_name);
    struct buffer commands = {0};
    words_finish(&state, &commands);
    words_finish(&where, &commands);
    sentinel->asking = true;
    sentinel->asked_at_us = clock_now_us();
    sentinel->question = (struct exchange){.handlers = &handlers, .extra_replies = 1};
    if (!sentinel->connection)
        sentinel->connection = connect_to(sentinel);
    connection_send(sentinel->connection, &sentinel->question, buffer_slice(&commands));
    buffer_free(&commands);
}

static bool is_due(const struct sentinel *sentinel)
{
    bool is_calm =
        facts.reachable && !facts.is_replica && node_is_live(master.node) && clock_now_us() >= alert_until_us;
    return !is_calm || !sentinel->hears_events || clock_now_us() - sentinel->asked_at_us >= ASK_AT_REST_US;
}

static void poll_sentinel(struct sentinel *sentinel)
{
    bool is_free = !sentinel->asking && !sentinel->candidate;
    if (!sentinel->events && sentinel->connection && is_free)
        subscribe(sentinel);
    if (is_free && is_due(sentinel))
        ask(sentinel);
    else if (!is_free &&
             clock_now_us() - sentinel->asked_at_us > settings->connect_timeout_ms * MILLISECOND_US)
        connection_close_all(sentinel->asking ? sentinel->node : sentinel->candidate,
                             "no reply within connect-timeout");
}

void sentinel_tick(void)
{
    for (size_t i = 0; i < sentinel_count; i++)
        poll_sentinel(&sentinels[i]);
}

void sentinel_follow(struct node *node)
{
    master.node = node;
    sentinel_count = settings->upstream.addresses.count;
    sentinels = alloc_zeroed(sentinel_count * sizeof *sentinels);
    for (size_t i = 0; i < sentinel_count; i++)
        sentinels[i].node = node_at(&settings->upstream.addresses.at[i]);
}
