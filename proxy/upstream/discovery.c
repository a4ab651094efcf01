#include "upstream/monitor.h"

#include "base/log.h"
#include "upstream/connection.h"
#include "upstream/control.h"
#include "upstream/facts.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    REFRESH_EVERY_US = 950 * MILLISECOND_US, /* the next tick makes it a second */
    FIRST_SERVER_IN_RANGE = 2, /* a range is its first slot, its last, its master and the replicas */
};

/* Positions in a server's entry in CLUSTER SLOTS. */
enum {
    SERVER_ENDPOINT,
    SERVER_PORT,
    SERVER_ID,
    SERVER_METADATA,
};

enum role {
    ROLE_NONE, /* not in the last answer */
    ROLE_REPLICA,
    ROLE_MASTER,
};

struct member {
    struct node *node;
    enum role role;
    bool is_seed;
    bool unhelpful;      /* its last answer named no slots */
    int64_t asked_at_us; /* for the slots */
    bool owes_slots, owes_moves;
    uint8_t moving[SLOT_COUNT / 8];
};

static int64_t refreshed_at_us, newest_answer_us;
static void (*awaited)(void);
static char problem[sizeof facts.problem];

static void add_member(void *state, struct node *node)
{
    struct member *member = state;
    member->node = node;
}

static struct member *member_of(struct node *node)
{
    static const struct node_state_kind kind = {sizeof(struct member), add_member};
    return node_state(node, &kind);
}

/* Slots in migration */

/* Only a node's own entry in CLUSTER NODES shows them, as [slot->-target] or [slot-<-source]. */
static void note_moves(struct member *member, struct slice line)
{
    for (struct slice word, number; slice_split(&line, ' ', &word);) {
        int64_t slot;
        if (slice_take_prefix(&word, "[") && slice_split(&word, '-', &number) &&
            slice_to_integer(number, &slot) && slot_is_valid(slot))
            member->moving[slot / 8] |= (uint8_t)(1 << slot % 8);
    }
}

static void publish_moves(void)
{
    uint8_t moving[SLOT_COUNT / 8] = {0};
    for (struct node *node = node_first(); node; node = node->next) {
        const struct member *member = member_of(node);
        for (size_t i = 0; member->role == ROLE_MASTER && i < sizeof moving; i++)
            moving[i] |= member->moving[i];
    }
    topology_set_migrating(moving);
}

static void on_moves(void *context, const redisReply *reply)
{
    struct member *member = context;
    member->owes_moves = false;
    if (value_is_error(reply))
        return;
    memset(member->moving, 0, sizeof member->moving);
    struct slice lines = value_bytes(reply);
    for (struct slice line; slice_split(&lines, '\n', &line);)
        if (slice_contains(line, SLICE(" myself,")))
            note_moves(member, line);
    publish_moves();
}

static void ask_for_moves(struct member *member)
{
    member->owes_moves = true;
    struct control_call call = {.node = member->node, .probe = true, .words = WORDS("CLUSTER", "NODES")};
    control_send(&call, on_moves, member);
}

/* The owners of slots */

/* An empty endpoint means the host that was asked. Two masters cannot both be there on one port. */
static bool shares_port(const redisReply *ranges, const redisReply *server)
{
    for (size_t i = 0; i < value_count(ranges); i++) {
        const redisReply *other = value_at(value_at(ranges, i), FIRST_SERVER_IN_RANGE);
        if (value_integer(value_at(other, SERVER_PORT)) == value_integer(value_at(server, SERVER_PORT)) &&
            !slice_equal(value_bytes(value_at(other, SERVER_ID)), value_bytes(value_at(server, SERVER_ID))))
            return true;
    }
    return false;
}

/* The endpoint "?" is of a node that has announced no host name, though the Cluster prefers names. */
static bool find_address(const struct node *from, const redisReply *ranges, const redisReply *server,
                         struct address *address)
{
    struct slice host = value_bytes(value_at(server, SERVER_ENDPOINT));
    const redisReply *ip = value_field(value_at(server, SERVER_METADATA), "ip");
    if (ip && (slice_is(host, "?") || (host.size == 0 && shares_port(ranges, server))))
        host = value_bytes(ip);
    return node_announced_address(from, host, value_integer(value_at(server, SERVER_PORT)), address);
}

static bool masters_have_addresses(const struct node *from, const redisReply *ranges)
{
    for (size_t i = 0; i < value_count(ranges); i++) {
        const redisReply *master = value_at(value_at(ranges, i), FIRST_SERVER_IN_RANGE);
        struct slice host = value_bytes(value_at(master, SERVER_ENDPOINT));
        struct address address;
        if (slice_is(host, "?") && !find_address(from, ranges, master, &address))
            return false;
    }
    return true;
}

static struct node *note_server(struct node *from, const redisReply *ranges, const redisReply *server,
                                enum role role)
{
    struct address address;
    if (!find_address(from, ranges, server, &address))
        return NULL;
    struct member *member = member_of(node_at(&address));
    member->role = role;
    return member->node;
}

static void note_range(struct node *from, const redisReply *ranges, const redisReply *range,
                       struct node **owners)
{
    struct node *master = note_server(from, ranges, value_at(range, FIRST_SERVER_IN_RANGE), ROLE_MASTER);
    for (size_t i = FIRST_SERVER_IN_RANGE + 1; i < value_count(range); i++)
        note_server(from, ranges, value_at(range, i), ROLE_REPLICA);
    int64_t last = value_integer(value_at(range, 1));
    for (int64_t slot = value_integer(value_at(range, 0)); slot_is_valid(slot) && slot <= last; slot++)
        owners[slot] = master;
}

/* A former master that still answers redirects what it was sent; a silent one would leave it waiting. */
static void leave_if_replaced(const struct member *member)
{
    if (member->role == ROLE_NONE && member->node->is_silent)
        connection_close_all(member->node, "the Cluster has replaced this master");
}

static void take_slots(struct node *from, const redisReply *ranges)
{
    for (struct node *node = node_first(); node; node = node->next)
        member_of(node)->role = ROLE_NONE;
    struct node **owners = alloc_zeroed(sizeof(struct node *[SLOT_COUNT]));
    for (size_t i = 0; i < value_count(ranges); i++)
        note_range(from, ranges, value_at(ranges, i), owners);
    topology_set_owners(owners);
    free(owners);
    for (struct node *node = node_first(); node; node = node->next)
        leave_if_replaced(member_of(node));
}

static const char *fault_of(const struct node *from, const redisReply *reply)
{
    if (value_is_error(reply))
        return reply->str;
    if (value_count(reply) == 0)
        return "CLUSTERDOWN The cluster has no slots assigned yet";
    if (masters_have_addresses(from, reply))
        return "";
    log_warning("ignoring the slots that %s names: a master's endpoint is \"?\"", from->name);
    return "ERR CLUSTER SLOTS gives a master's endpoint as \"?\" and no ip: set cluster-announce-hostname on "
           "every node, or cluster-preferred-endpoint-type ip";
}

static void on_slots(void *context, const redisReply *reply)
{
    struct member *member = context;
    (void)snprintf(problem, sizeof problem, "%s", fault_of(member->node, reply));
    member->owes_slots = false;
    member->unhelpful = problem[0] != '\0';
    bool was_known = topology_is_cluster();
    if (member->unhelpful) {
        topology_doubt();
    } else if (member->asked_at_us > newest_answer_us) {
        newest_answer_us = member->asked_at_us;
        take_slots(member->node, reply);
    }
    if (!was_known)
        awaited();
}

const char *discovery_problem(void)
{
    return problem;
}

static bool is_good_master(const struct member *member)
{
    return member->role == ROLE_MASTER && !member->unhelpful && node_is_live(member->node);
}

/* Masters take turns. While none of them helps, so do the replicas and the configured addresses, whose names
 * may lead to the Cluster when every address in it has changed. */
static struct member *choose_informant(void)
{
    struct member *best = NULL;
    for (struct node *node = node_first(); node; node = node->next) {
        struct member *member = member_of(node);
        if (member->owes_slots || (member->role == ROLE_NONE && !member->is_seed))
            continue;
        int advantage = best ? is_good_master(member) - is_good_master(best) : 1;
        if (advantage > 0 || (advantage == 0 && member->asked_at_us < best->asked_at_us))
            best = member;
    }
    return best;
}

static void ask_for_slots(struct member *member)
{
    member->owes_slots = true;
    member->asked_at_us = clock_now_us();
    struct control_call call = {.node = member->node, .probe = true, .words = WORDS("CLUSTER", "SLOTS")};
    control_send(&call, on_slots, member);
}

void discovery_tick(void)
{
    if (!topology_is_cluster() ||
        (!topology_take_doubt() && clock_now_us() - refreshed_at_us < REFRESH_EVERY_US))
        return;
    refreshed_at_us = clock_now_us();
    struct member *informant = choose_informant();
    if (informant)
        ask_for_slots(informant);
    for (struct node *node = node_first(); node; node = node->next)
        if (member_of(node)->role == ROLE_MASTER && !member_of(node)->owes_moves)
            ask_for_moves(member_of(node));
}

void discovery_start(struct node *seed, void (*answered)(void))
{
    awaited = answered;
    for (size_t i = 0; i < topology_seed_count(); i++)
        member_of(topology_seed(i))->is_seed = true;
    if (!member_of(seed)->owes_slots)
        ask_for_slots(member_of(seed));
}
