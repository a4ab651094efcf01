/* dispatch.c: each command gets a plan, which says who answers it and what it needs. may_start alone decides
 * whether it can join the client's earlier requests. If not, it stays in the input and is planned again
 * later. */
#include "relay/serve/serve.h"

#include "base/log.h"
#include "base/metrics.h"
#include "relay/cluster/cluster.h"
#include "relay/commands/commands.h"
#include "relay/commands/disguise.h"
#include "relay/core/client.h"
#include "relay/forward/forward.h"
#include "relay/pool/dedicated.h"
#include "relay/serve/verbs.h"

#include <sys/param.h>

/* Finding a whole transaction in a client's input: MULTI, ordinary commands and EXEC, all received. It leaves
 * nothing on a connection, so it goes as if it were one command, on whatever connection the client has. */

enum {
    /* Redis's limits on a request can be set as low as 1 MB, and breaking one closes the connection. */
    LARGEST_SHARED_REQUEST = 1000 << 10,
};

struct whole_transaction {
    uint32_t commands; /* with MULTI and EXEC */
    size_t size;
    bool writes;
    struct command *exec;
    struct args keys; /* in a Cluster: all, valid until the next call, and of one slot */
};

static struct buffer whole_keys; /* struct slice */

static bool parse(const struct client *client, struct slice input, struct parsed *parsed)
{
    struct request_limits limits = memory_request_limits(client);
    return request_framer_next(&(struct request_framer){0}, input, &limits, parsed) == FRAME_COMPLETE;
}

/* If Redis refuses the MULTI, the commands run one by one, so each must be fit for a shared connection. */
static bool take_command(const struct client *client, struct command *command, struct args args,
                         struct whole_transaction *whole)
{
    const struct handling *handling = table_find(command, args);
    if ((handling->flags & ~(unsigned)HANDLING_HARMLESS) || handling->on_reply || handling->prepare ||
        !command_accepts(command, args.count) || verb_match_interception(command, args).verb ||
        verb_amendment(command, client->session->db, args))
        return false;
    if (topology_is_cluster()) {
        struct args all = route_keys(command, args);
        buffer_append(&whole_keys, (struct slice){(const char *)all.at, all.count * sizeof *all.at});
        if (all.count == 0 && !(handling->flags & HANDLING_MAY_TRAIL))
            return false;
    }
    if (!(command->flags & COMMAND_WRITES))
        return true;
    struct args written = key_specs_find(&command->keys, args, KEYS_WRITTEN);
    whole->writes |= written.count > 0;
    return writes_are_admitted(written);
}

static bool read_to_exec(const struct client *client, struct slice input, struct whole_transaction *whole)
{
    input.size = MIN(input.size, LARGEST_SHARED_REQUEST);
    for (struct parsed parsed;; whole->commands++) {
        struct slice rest = slice_from(input, whole->size);
        if (!parse(client, rest, &parsed) || parsed.frame.data != rest.data || parsed.args.count == 0)
            return false;
        whole->size += parsed.consumed;
        struct command *command = commands_find(parsed.args);
        if (command && (table_find(command, parsed.args)->flags & HANDLING_ENDS_WHOLE)) {
            whole->exec = command;
            whole->commands++;
            return parsed.args.count == 1;
        }
        if (whole->commands > 0 && (!command || !take_command(client, command, parsed.args, whole)))
            return false;
    }
}

/* A user who may not stamp has its writes checked first, which is safe only if they are sure to be queued. */
static bool may_send_whole(struct client *client)
{
    if (client->auth != AUTH_SIGNED_IN || client_is_in_transaction(client) ||
        client->reply_mode != REPLIES_ON || client->pinning >= PIN_NO_INLINE_STAMP ||
        (client->transaction.watching && topology_is_cluster()))
        return false;
    for (const struct pooled *pooled = client->dedicated; pooled; pooled = pooled->next)
        if (pooled->connection->expects_pushes)
            return false;
    return client->session->trusted || (pool_rights(client->session)->granted & RIGHT_MULTI);
}

/* `input` starts with the parsed command, which is parsed again if the answer is no. */
static bool lookahead_finds_whole(struct client *client, struct command *command, struct parsed *parsed,
                                  struct slice input, struct whole_transaction *whole)
{
    if (!(table_find(command, parsed->args)->flags & HANDLING_BEGINS_WHOLE) || !may_send_whole(client))
        return false;
    buffer_free(&whole_keys);
    *whole = (struct whole_transaction){0};
    bool is_whole = read_to_exec(client, input, whole);
    whole->keys = (struct args){(struct slice *)(void *)whole_keys.block,
                                buffer_size(&whole_keys) / sizeof(struct slice)};
    if (is_whole && (!topology_is_cluster() || (whole->keys.count > 0 && route_is_one_slot(whole->keys))))
        return true;
    /* The framer keeps the words of one command only, and looking ahead has overwritten MULTI's. */
    bool is_parsed = parse(client, input, parsed);
    assert(is_parsed);
    return false;
}

/* Visits the commands of a whole transaction. */
static void lookahead_each(struct request *request,
                           void (*visit)(struct request *request, const struct command *command,
                                         struct args args, struct slice frame))
{
    struct parsed parsed;
    for (struct slice rest = request->frame; parse(request->client, rest, &parsed);
         rest = slice_from(rest, parsed.consumed))
        visit(request, commands_find(parsed.args), parsed.args, parsed.frame);
}

/* Starting a command */

enum {
    LONGEST_NAME_TO_LOOK_UP = 128,
    /* An inline verb sends its script's text, so a long run of verbs is better off on the control connection.
     */
    MOST_INLINE_VERBS = 16,
};

void (*dispatch_observer)(struct request *request, const struct command *command, struct args args,
                          struct slice frame);

struct plan {
    void (*start)(struct client *client, const struct plan *plan);
    enum pipeline pipeline; /* what it makes of the queue */
    struct args args;
    struct slice frame;
    size_t consumed;
    struct command *command;
    const struct handling *handling;
    unsigned flags;
    struct verb_match verb;
    const struct whole_transaction *whole;
};

/* Replies keep their order whatever starts. These rules keep the order in which Redis runs the commands. */
static bool may_start(const struct client *client, const struct plan *plan)
{
    /* 1. With nothing before it, anything may. */
    if (!client->queue)
        return true;
    /* 2. A command that changes the client's state or its connections runs alone. */
    if (plan->pipeline >= PIPELINE_LOOKUP || client->pipeline >= PIPELINE_LOOKUP)
        return false;
    /* 3. Verbs and forwarded commands take different connections, where one could overtake the other. */
    if ((plan->pipeline == PIPELINE_VERBS) != (client->pipeline == PIPELINE_VERBS))
        return false;
    /* 4. A script would follow the earlier commands onto their connection, and hold up all who share it. */
    if (plan->pipeline == PIPELINE_SLOW_COMMANDS && client->pipeline != PIPELINE_SLOW_COMMANDS &&
        !client->dedicated)
        return false;
    /* 5. In a Cluster, it must not overtake an earlier command that a node may yet redirect. */
    if (!topology_is_cluster() || plan->pipeline == PIPELINE_VERBS)
        return true;
    if (plan->whole)
        return route_may_follow(client, plan->whole->keys, plan->whole->writes, 0);
    return route_may_follow(client, route_keys(plan->command, plan->args),
                            plan->command->flags & COMMAND_WRITES, plan->flags);
}

/* Starting */

static void end_skipping(struct client *client)
{
    if (client->reply_mode == REPLIES_SKIP_NEXT)
        client->reply_mode = REPLIES_ON;
}

static struct request *begin(struct client *client, const struct plan *plan)
{
    struct request *request = request_new(client, plan->frame);
    request->args = plan->args;
    request->command = plan->command;
    request->handling = plan->handling;
    request->flags = plan->flags;
    request->node = topology_node(NO_SLOT);
    request->silent = client->reply_mode != REPLIES_ON;
    end_skipping(client);
    client->last_command = plan->command;
    client->inline_verbs = plan->flags & HANDLING_INLINE_VERB ? client->inline_verbs + 1 : 0;
    stats.commands_total++;
    if (dispatch_observer && plan->args.count > 0 && (client->auth == AUTH_SIGNED_IN || plan->handling))
        dispatch_observer(request, plan->command, plan->args, plan->frame);
    return request;
}

static void start_verb(struct client *client, const struct plan *plan)
{
    struct request *request = begin(client, plan);
    request_keep(request);
    verb_start(request, plan->verb);
}

static void note_dedication(struct client *client, const struct request *request)
{
    bool pins = request->flags & HANDLING_PINS;
    if (client->pinning == PIN_NONE && (!client->dedicated_for || pins))
        client->dedicated_for =
            request->frame.size > LARGEST_SHARED_REQUEST ? "large-request" : request->command->name;
    enum pinning pinning = request->flags & HANDLING_NO_INLINE_STAMP ? PIN_NO_INLINE_STAMP : PIN_KEPT;
    if (pins && client->pinning < pinning)
        client->pinning = pinning;
}

static void start_command(struct client *client, const struct plan *plan)
{
    const struct handling *handling = plan->handling;
    struct request *request = begin(client, plan);
    request->on_reply = handling->on_reply;
    if (!request->on_reply && verb_may_have_hook(plan->command))
        request->on_reply = verb_amendment(plan->command, request->db, plan->args);
    if ((request->flags & ~(unsigned)HANDLING_HARMLESS) || request->on_reply)
        request_keep(request);
    if ((plan->command->flags & COMMAND_WRITES) && !writes_admit(request))
        return;
    if (request->flags & HANDLING_DEDICATED)
        note_dedication(client, request);
    if (request_use_observer && (!client_is_in_transaction(client) || (request->flags & HANDLING_IMMEDIATE)))
        request_use_observer(client, request->db, plan->command, request->args);
    if (topology_is_cluster() && route_start(request))
        return;
    if (handling->prepare && !handling->prepare(request))
        return;
    if (client_is_in_transaction(client) && !(request->flags & HANDLING_IMMEDIATE))
        transaction_queue(request);
    else
        (handling->start ? handling->start : forward_request)(request);
}

static void observe_part(struct request *whole, const struct command *command, struct args args,
                         struct slice frame)
{
    if (dispatch_observer)
        dispatch_observer(whole, command, args, frame);
    if (request_use_observer)
        request_use_observer(whole->client, whole->db, command, args);
}

static void start_whole_transaction(struct client *client, const struct plan *plan)
{
    struct request *request = begin(client, plan);
    request->exchange.extra_replies = plan->whole->commands - 1;
    request->stamping = plan->whole->writes ? STAMPING_INLINE : STAMPING_NONE;
    request->on_reply = client->transaction.watching ? transaction_on_end : NULL;
    if (client->transaction.watching)
        client->pipeline = PIPELINE_ALONE;
    client->has_written |= plan->whole->writes;
    stats.commands_total += plan->whole->commands - 1;
    if (topology_is_cluster()) {
        request_keep(request);
        route_to_keys(request, plan->whole->keys, plan->whole->writes);
    }
    lookahead_each(request, observe_part);
    forward_request(request);
}

static void on_looked_up(void *context, const redisReply *reply)
{
    struct request *request = context;
    commands_learn_as(buffer_slice(&request->kept), reply);
    request_finish(request);
}

/* A module may have brought the command since the table was read, or it may have been renamed. */
static void start_lookup(struct client *client, const struct plan *plan)
{
    struct request *request = request_new(client, SLICE(""));
    buffer_append(&request->kept, plan->args.at[0]);
    struct control_call call = {.slot = NO_SLOT, .probe = true, .words = WORDS("COMMAND", "INFO")};
    words_add(&call.words, plan->args.at[0]);
    control_send(&call, on_looked_up, request);
}

static void start_waiting(struct client *client, const struct plan *plan)
{
    if (client->auth == AUTH_UNCHECKED)
        admission_put_off(client);
    else
        outage_hold_client(client, plan->verb.verb != NULL);
}

static void start_as_sentinel(struct client *client, const struct plan *plan)
{
    as_sentinel_answer(begin(client, plan));
}

static void refuse_unauthenticated(struct client *client, const struct plan *plan)
{
    bool is_known = plan->command != table_unknown_command();
    bool is_valid = is_known ? command_accepts(plan->command, plan->args.count) : plan->verb.verb != NULL;
    admission_refuse_unauthenticated(begin(client, plan), is_valid);
}

/* Planning */

/* The command stays in the input, and is planned again after the wait. */
static void plan_waiting(struct plan *plan)
{
    plan->start = start_waiting;
    plan->pipeline = PIPELINE_ALONE;
    plan->consumed = 0;
}

static bool must_wait_for_redis(const struct plan *plan)
{
    const struct verb *verb = plan->verb.verb;
    if (!outage_is_on(verb != NULL))
        return false;
    return !(verb && (verb->flags & VERB_WITHOUT_REDIS)) && !(plan->flags & HANDLING_WITHOUT_REDIS);
}

static void plan_verb(const struct client *client, struct plan *plan)
{
    unsigned flags = plan->verb.verb && !client_is_in_transaction(client) ? plan->verb.verb->flags : 0;
    bool is_direct = client->session->trusted && !topology_is_cluster();
    plan->start = start_verb;
    plan->command = plan->verb.statistics;
    if (is_direct && (flags & VERB_IN_MULTI) && client->queue && client->pipeline <= PIPELINE_SLOW_COMMANDS &&
        !client->dedicated && client->inline_verbs < MOST_INLINE_VERBS) {
        plan->pipeline = PIPELINE_COMMANDS;
        plan->flags = HANDLING_INLINE_VERB;
    } else if ((flags & VERB_SELF_ORDERED) || (is_direct && (flags & VERB_PIPELINED))) {
        plan->pipeline = PIPELINE_VERBS;
    }
}

static void plan_command(const struct client *client, struct plan *plan, const struct handling *handling)
{
    unsigned flags = handling->flags;
    if (plan->frame.size > LARGEST_SHARED_REQUEST)
        flags |= HANDLING_ALONE | HANDLING_DEDICATED | (flags & HANDLING_DEDICATED ? 0 : HANDLING_BRIEF);
    if (client_is_in_transaction(client) && !(flags & HANDLING_IMMEDIATE))
        flags &= ~(unsigned)(HANDLING_ALONE | HANDLING_BLOCKS | HANDLING_WRITES_LATE | HANDLING_TUNNELS);
    plan->start = start_command;
    plan->handling = handling;
    plan->flags = flags;
    if (!(flags & HANDLING_ALONE))
        plan->pipeline = flags & HANDLING_SLOW ? PIPELINE_SLOW_COMMANDS : PIPELINE_COMMANDS;
}

static void plan_before_sign_in(const struct client *client, struct plan *plan, struct command *command)
{
    const struct verb *verb = plan->verb.verb;
    if (client->auth == AUTH_UNCHECKED && verb && (verb->flags & VERB_WITHOUT_REDIS) &&
        admission_was_open(client))
        plan_verb(client, plan);
    else if (client->auth == AUTH_UNCHECKED)
        plan_waiting(plan);
    else if (command && (command->flags & COMMAND_NO_AUTH) && command_accepts(command, plan->args.count))
        plan_command(client, plan, table_find(command, plan->args));
    else
        plan->start = refuse_unauthenticated;
}

static void plan_unknown(const struct client *client, struct plan *plan)
{
    if (client->pipeline == PIPELINE_LOOKUP || plan->args.at[0].size > LONGEST_NAME_TO_LOOK_UP) {
        plan_command(client, plan, &plain_handling);
        return;
    }
    plan->start = start_lookup;
    plan->pipeline = PIPELINE_LOOKUP;
    plan->consumed = 0;
}

static void plan_as_sentinel(struct plan *plan)
{
    if (slice_is(plan->args.at[0], "sentinel"))
        plan->command = commands_add_own("sentinel");
    plan->start = start_as_sentinel;
    plan->flags = HANDLING_WITHOUT_REDIS;
}

static void make_plan(struct client *client, struct plan *plan, struct command *command)
{
    plan->command = command ? command : table_unknown_command();
    if (!command)
        plan->verb = verb_match(plan->args);
    else if (client->auth == AUTH_SIGNED_IN && verb_may_have_hook(command))
        plan->verb = verb_match_interception(command, plan->args);

    if ((!command || client->auth != AUTH_SIGNED_IN) && as_sentinel_takes(client, plan->args))
        plan_as_sentinel(plan);
    else if (client->auth != AUTH_SIGNED_IN)
        plan_before_sign_in(client, plan, command);
    else if (plan->verb.verb)
        plan_verb(client, plan);
    else if (command)
        plan_command(client, plan, table_find(command, plan->args));
    else
        plan_unknown(client, plan);
}

bool dispatch(struct client *client, struct parsed *parsed, struct slice *input)
{
    if (parsed->args.count == 0) {
        end_skipping(client);
        *input = slice_from(*input, parsed->consumed);
        return true;
    }
    struct command *command = commands_find(parsed->args);
    /* A web page can make a browser send these, which Redis answers by closing the connection. */
    if (!command && (slice_is(parsed->args.at[0], "post") || slice_is(parsed->args.at[0], "host:"))) {
        log_warning("client %s sent an HTTP request, which may be a cross-protocol attack", client->peer);
        client_wind_down(client, CLIENT_CLOSING);
        return true;
    }
    struct whole_transaction whole;
    struct plan plan = {.pipeline = PIPELINE_ALONE};
    if (command && lookahead_finds_whole(client, command, parsed, *input, &whole)) {
        plan.whole = &whole;
        plan.start = start_whole_transaction;
        plan.pipeline = PIPELINE_COMMANDS;
        plan.command = whole.exec;
        plan.flags = HANDLING_BRIEF;
        plan.consumed = whole.size;
        plan.frame = (struct slice){input->data, whole.size};
    } else {
        plan.args = parsed->args;
        plan.frame = parsed->frame;
        plan.consumed = parsed->consumed;
        make_plan(client, &plan, command);
    }
    if (must_wait_for_redis(&plan))
        plan_waiting(&plan);
    if (!may_start(client, &plan))
        return false;
    if (!client->queue || plan.pipeline > PIPELINE_SLOW_COMMANDS)
        client->pipeline = plan.pipeline;
    plan.start(client, &plan);
    *input = slice_from(*input, plan.consumed);
    return plan.consumed > 0;
}
