#include "use/replicas.h"

#include "base/gather.h"
#include "base/log.h"
#include "base/loop.h"
#include "coord/peers.h"
#include "resp/value.h"
#include "settings/settings.h"
#include "use/idle_clock.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_REPLICAS = 64, /* of one master */
    LOOK_LASTS_US = SECOND_US,
    SHORT_PATIENCE_US = 200 * MILLISECOND_US, /* for one that has just failed to answer at all */
};

struct script survey_script = {.source =
#include "use/survey.lua.h"
};

struct replicas {
    struct node *at[MOST_REPLICAS];
    size_t count;
    char *problem;
};

/* A master's. */
struct family {
    struct replicas replicas;
    struct replicas listed; /* at the last look, before any was asked */
    int64_t looked_us;
};

struct look {
    struct node *master;
    struct replicas asked, found;
    struct gather gather;
    replicas_done done;
    void *context;
};

/* The part of a look that concerns one replica. */
struct visit {
    struct look *look;
    struct node *replica;
    int64_t link_age_s;
    struct gather gather;
    struct buffer info;
};

struct survey {
    struct node *master;
    struct batch *keys;
    struct gather gather;
    replicas_done done;
    void *context;
};

/* One call of a survey. */
struct page {
    struct survey *survey;
    struct node *replica;
    size_t count;
    size_t rows[]; /* the places of its keys in the survey's batch */
};

/* A call that is given up after a while, since a replica that hangs must not hang the proxy's commands. */
struct patient_call {
    struct node *replica;
    struct timer *patience;
    control_done done; /* NULL once it has run */
    void *context;
};

static struct family *family_of(struct node *master)
{
    static const struct node_state_kind kind = {sizeof(struct family), NULL};
    return node_state(master, &kind);
}

/* Calls */

static bool *is_overdue(struct node *replica)
{
    static const struct node_state_kind kind = {sizeof(bool), NULL};
    return node_state(replica, &kind);
}

static void on_no_answer(void *context)
{
    struct patient_call *call = context;
    redisReply *error = value_decode(SLICE("-it does not answer\r\n"));
    *is_overdue(call->replica) = true;
    control_done done = call->done;
    call->done = NULL;
    done(call->context, error);
    value_free(error);
}

static void on_answer(void *context, const redisReply *reply)
{
    struct patient_call *call = context;
    *is_overdue(call->replica) &= value_is_error(reply);
    timer_free(call->patience);
    if (call->done)
        call->done(call->context, reply);
    free(call);
}

static void ask(struct node *replica, struct control_call *question, control_done done, void *context)
{
    struct patient_call *call = alloc_zeroed(sizeof *call);
    *call = (struct patient_call){replica, timer_new(on_no_answer, call), done, context};
    timer_start(call->patience,
                *is_overdue(replica) ? SHORT_PATIENCE_US : settings->connect_timeout_ms * MILLISECOND_US);
    question->node = replica;
    question->slot = NO_SLOT;
    question->probe = true;
    control_send(question, on_answer, call);
}

static void note_problem(struct replicas *replicas, const struct node *replica, const char *cause)
{
    if (!replicas->problem)
        replicas->problem = alloc_printf("the replica at %s cannot be asked about reads (%.200s). Let the "
                                         "proxy reach it and sign in as on the "
                                         "master, or set sweep-replicas to the addresses to ask, or to none "
                                         "if no client reads from replicas",
                                         replica->name, cause);
}

/* Finding them */

static void add_replica(struct replicas *replicas, struct node *replica)
{
    for (size_t i = 0; i < replicas->count; i++)
        if (replicas->at[i] == replica)
            return;
    if (replicas->count < MOST_REPLICAS)
        replicas->at[replicas->count++] = replica;
    else
        note_problem(replicas, replica, "the proxy asks at most 64 replicas of one master");
}

static struct slice part_of(struct slice line, const char *name)
{
    for (struct slice part; slice_split(&line, ',', &part);)
        if (slice_take_prefix(&part, name))
            return part;
    return SLICE("");
}

/* A line reads "slave0:ip=10.0.0.6,port=6379,...". A tool that only takes the stream of writes has port 0. */
static void add_listed(struct replicas *replicas, const struct node *server, struct slice info)
{
    for (int64_t i = 0, port; i < info_integer(info, "connected_slaves"); i++) {
        char *field = alloc_printf("slave%d", (int)i);
        struct slice line = info_field(info, field), host = part_of(line, "ip=");
        free(field);
        /* Loopback means the server's own machine, which is not always the proxy's. */
        bool is_beside = !server->address.is_unix && (slice_is(host, "127.0.0.1") || slice_is(host, "::1"));
        struct address address;
        if (slice_to_integer(part_of(line, "port="), &port) &&
            node_announced_address(server, is_beside ? SLICE("") : host, port, &address))
            add_replica(replicas, node_at(&address));
    }
}

static struct replicas list_replicas(struct node *master, struct slice info)
{
    struct replicas listed = {0};
    if (!settings->sweep_replicas.is_chosen)
        add_listed(&listed, master, info);
    for (size_t i = 0; i < settings->sweep_replicas.addresses.count; i++) {
        struct address address = settings->sweep_replicas.addresses.at[i];
        address.tls = master->address.tls && !address.is_unix;
        if (!topology_is_master(node_at(&address)))
            add_replica(&listed, node_at(&address));
    }
    return listed;
}

static void visit_new_replicas(struct look *look, const struct replicas *listed);

static void judge_replica(struct visit *visit, struct slice info)
{
    struct look *look = visit->look;
    struct node *its_master = idle_clock_master_of(info);
    struct slice policy = info_field(info, "maxmemory_policy");
    bool is_replica = !slice_is(info_field(info, "role"), "master");
    /* An address in sweep-replicas may be another master's replica, or have been promoted. */
    if (its_master && (its_master != look->master || (!is_replica && settings->sweep_replicas.is_chosen)))
        return;
    if (info_integer(info, "loading") || info_integer(info, "master_sync_in_progress")) {
        note_problem(&look->found, visit->replica, "it is still synchronising, which ends by itself");
    } else if (!its_master) {
        note_problem(&look->found, visit->replica,
                     "the server there is not yet, or not at all, a copy of this Redis");
    } else if (slice_contains(policy, SLICE("lfu")) || slice_contains(policy, SLICE("lrm"))) {
        note_problem(&look->found, visit->replica, "its LFU or LRM maxmemory-policy keeps no idle times");
    } else {
        idle_clock_see_replica(visit->replica, info, visit->link_age_s);
        add_replica(&look->found, visit->replica);
    }
}

static void on_visited(struct gather *gather)
{
    struct visit *visit = CONTAINER_OF(gather, struct visit, gather);
    struct look *look = visit->look;
    struct slice info = buffer_slice(&visit->info);
    struct replicas its_own = {0};
    if (info.size > 0)
        judge_replica(visit, info);
    if (!settings->sweep_replicas.is_chosen && idle_clock_master_of(info))
        add_listed(&its_own, visit->replica, info);
    visit_new_replicas(look, &its_own);
    free(its_own.problem);
    buffer_free(&visit->info);
    free(visit);
    gather_arrive(&look->gather);
}

static void on_link(void *context, const redisReply *reply)
{
    struct visit *visit = context;
    if (value_is_error(reply) ||
        !slice_to_integer(client_line_field(value_bytes(reply), "age"), &visit->link_age_s))
        visit->link_age_s = -1;
    gather_arrive(&visit->gather);
}

static void on_info(void *context, const redisReply *reply)
{
    struct visit *visit = context;
    if (value_is_error(reply))
        note_problem(&visit->look->found, visit->replica, reply->str);
    else
        buffer_append(&visit->info, value_bytes(reply));
    gather_arrive(&visit->gather);
}

static void visit_new_replicas(struct look *look, const struct replicas *listed)
{
    size_t first_new = look->asked.count;
    for (size_t i = 0; i < listed->count; i++)
        add_replica(&look->asked, listed->at[i]);
    for (size_t i = first_new; i < look->asked.count; i++) {
        struct visit *visit = alloc_zeroed(sizeof *visit);
        *visit = (struct visit){look, .replica = look->asked.at[i]};
        gather_expect(&look->gather);
        gather_begin(&visit->gather, on_visited);
        gather_expect(&visit->gather);
        ask(visit->replica, &(struct control_call){.words = WORDS("CLIENT", "LIST", "TYPE", "master")},
            on_link, visit);
        ask(visit->replica, &(struct control_call){.words = WORDS("INFO")}, on_info, visit);
    }
}

static void on_looked(struct gather *gather)
{
    struct look *look = CONTAINER_OF(gather, struct look, gather);
    struct replicas *known = &family_of(look->master)->replicas;
    if (look->asked.problem) {
        free(look->found.problem);
        look->found.problem = look->asked.problem;
    }
    free(known->problem);
    *known = look->found;
    look->done(look->context);
    free(look);
}

void replicas_look(struct node *master, struct slice info, replicas_done done, void *context)
{
    struct family *family = family_of(master);
    struct look *look = alloc_zeroed(sizeof *look);
    *look = (struct look){master, .done = done, .context = context};
    family->listed = list_replicas(master, info);
    family->looked_us = loop_now_us();
    look->asked.problem = family->listed.problem;
    gather_begin(&look->gather, on_looked);
    visit_new_replicas(look, &family->listed);
    gather_end(&look->gather);
}

bool replicas_are_current(struct node *master, struct slice info)
{
    const struct family *family = family_of(master);
    struct replicas listed = list_replicas(master, info);
    free(listed.problem);
    return loop_now_us() - family->looked_us < LOOK_LASTS_US && !family->replicas.problem &&
           listed.count == family->listed.count &&
           memcmp(listed.at, family->listed.at, sizeof listed.at) == 0 &&
           family->replicas.count >= (settings->sweep_replicas.is_chosen ? 0 : listed.count);
}

size_t replicas_count(struct node *master)
{
    return family_of(master)->replicas.count;
}

struct node *replicas_at(struct node *master, size_t index)
{
    return family_of(master)->replicas.at[index];
}

const char *replicas_problem(struct node *master)
{
    return family_of(master)->replicas.problem;
}

/* Asking them about keys */

static void on_page(void *context, const redisReply *reply)
{
    struct page *page = context;
    struct survey *survey = page->survey;
    if (value_is_error(reply))
        note_problem(&family_of(survey->master)->replicas, page->replica, reply->str);
    for (size_t i = 0; i < page->count && !value_is_error(reply); i++) {
        struct row *row = &survey->keys->at[page->rows[i]];
        row->used_ms = MAX(row->used_ms, value_integer(value_at(reply, 2 * i)));
    }
    free(page);
    gather_arrive(&survey->gather);
}

static void ask_for_page(struct survey *survey, struct node *replica, int db, struct batch *rest)
{
    size_t count = batch_step_count(rest);
    struct page *page = alloc_zeroed(sizeof *page + count * sizeof *page->rows);
    *page = (struct page){survey, replica, count};
    for (size_t i = 0; i < count; i++)
        page->rows[i] = rest->at[i].place;
    struct control_call call = {.script = &survey_script, .db = db};
    batch_encode(rest, &call.words);
    batch_drop_first(rest, count);
    gather_expect(&survey->gather);
    ask(replica, &call, on_page, page);
}

/* Else a Cluster's replica would send the script to its master. The connection may be new since the last
 * time. */
static void allow_reads(struct survey *survey, struct node *replica)
{
    struct page *page = alloc_zeroed(sizeof *page);
    *page = (struct page){survey, replica, 0};
    gather_expect(&survey->gather);
    ask(replica, &(struct control_call){.words = WORDS("READONLY")}, on_page, page);
}

static void ask_replica(struct survey *survey, struct node *replica, int db, enum replica_reading reading)
{
    struct use_terms terms =
        (reading == READ_TO_COPY ? idle_clock_terms_for_copying : idle_clock_terms)(replica, db);
    if (reading == READ_TO_REPORT) {
        terms.blind_ms = terms.recorded_blind_ms = 0;
        terms.load_counts = LOAD_COUNTS_NEVER;
    }
    struct batch rest = {0};
    for (size_t i = 0; i < survey->keys->count; i++) {
        struct row *row = batch_add(&rest, survey->keys->at[i].key);
        row->limits.use = terms;
        row->place = i;
    }
    batch_sort(&rest);
    if (topology_is_cluster())
        allow_reads(survey, replica);
    while (rest.count > 0)
        ask_for_page(survey, replica, db, &rest);
    batch_free(&rest);
}

static void on_surveyed(struct gather *gather)
{
    struct survey *survey = CONTAINER_OF(gather, struct survey, gather);
    survey->done(survey->context);
    free(survey);
}

void replicas_ask(struct node *master, int db, struct batch *keys, enum replica_reading reading,
                  replicas_done done, void *context)
{
    struct survey *survey = alloc_zeroed(sizeof *survey);
    *survey = (struct survey){master, keys, .done = done, .context = context};
    gather_begin(&survey->gather, on_surveyed);
    for (size_t i = 0; i < replicas_count(master) && keys->count > 0; i++)
        ask_replica(survey, replicas_at(master, i), db, reading);
    gather_end(&survey->gather);
}
