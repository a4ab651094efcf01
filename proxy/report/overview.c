#include "report/overview.h"

#include "base/gather.h"
#include "pass/keyspace.h"
#include "resp/info.h"
#include "upstream/topology.h"

#include <stdlib.h>

static struct script own_keys_script = {.source =
#include "report/own_keys.lua.h"
};

struct job {
    struct gather gather;
    int db; /* the report's own */
    struct overview overview;
    bool failed, is_unlimited;
    overview_done done;
    void *context;
};

static struct other_database *database_of(struct overview *overview, int db)
{
    size_t at = 0;
    while (at < overview->database_count && overview->databases[at].db < db)
        at++;
    if (at == overview->database_count || overview->databases[at].db != db) {
        size_t later = overview->database_count++ - at, size = sizeof *overview->databases;
        overview->databases = alloc_resize(overview->databases, overview->database_count * size);
        memmove(&overview->databases[at + 1], &overview->databases[at], later * size);
        overview->databases[at] = (struct other_database){.db = db};
    }
    return &overview->databases[at];
}

static void on_own_keys(void *context, const redisReply *reply)
{
    struct job *job = context;
    if (!value_is_error(reply))
        database_of(&job->overview, (int)value_integer(value_at(reply, 0)))->keys -=
            value_integer(value_at(reply, 1));
    gather_arrive(&job->gather);
}

static void add_database(struct job *job, const struct database *database)
{
    struct other_database *sum = database_of(&job->overview, database->db);
    sum->keys += database->keys;
    sum->expiring += database->expiring;

    struct control_call call = {.script = &own_keys_script,
                                .db = database->db,
                                .node = database->node,
                                .slot = NO_SLOT,
                                .probe = true};
    words_add_integer(&call.words, database->db);
    for (int kind = 0; kind < OWN_KEY_COUNT && !topology_is_cluster(); kind++)
        words_add_text(&call.words, own_key(kind, NO_SLOT).text);
    gather_expect(&job->gather);
    control_send(&call, on_own_keys, job);
}

static void on_databases(void *context, struct databases databases, const char *error)
{
    struct job *job = context;
    job->failed |= error != NULL;
    for (size_t i = 0; i < databases.count; i++)
        if (databases.at[i].db != job->db)
            add_database(job, &databases.at[i]);
    gather_arrive(&job->gather);
}

static void on_memory(void *context, const redisReply *reply)
{
    struct job *job = context;
    struct slice info = value_bytes(reply);
    job->failed |= value_is_error(reply);
    job->overview.used_memory += info_counted_memory(info);
    job->overview.max_memory += info_integer(info, "maxmemory");
    job->is_unlimited |= info_integer(info, "maxmemory") == 0;
    gather_arrive(&job->gather);
}

/* The last health check's figure could be from before the sweep whose effect the user wants to see. */
static void ask_memory(struct job *job)
{
    for (size_t i = 0; i < topology_master_count(); i++) {
        struct control_call call = {.node = topology_master(i), .slot = NO_SLOT, .probe = true};
        call.words = WORDS("INFO", "memory");
        gather_expect(&job->gather);
        control_send(&call, on_memory, job);
    }
}

static void on_gathered(struct gather *gather)
{
    struct job *job = CONTAINER_OF(gather, struct job, gather);
    struct overview *overview = &job->overview;
    size_t kept = 0;
    for (size_t i = 0; i < overview->database_count; i++)
        if (overview->databases[i].keys > 0)
            overview->databases[kept++] = overview->databases[i];
    overview->database_count = kept;
    if (job->is_unlimited)
        overview->max_memory = 0;
    if (job->failed)
        overview_free(overview);
    job->done(job->context, *overview);
    free(job);
}

static void on_right(void *context, const char *refusal)
{
    struct job *job = context;
    gather_begin(&job->gather, on_gathered);
    if (!refusal) {
        ask_memory(job);
        gather_expect(&job->gather);
        keyspace_survey(on_databases, job);
    }
    gather_end(&job->gather);
}

void overview_gather(const struct request *request, overview_done done, void *context)
{
    struct job *job = alloc_zeroed(sizeof *job);
    *job = (struct job){.db = request->db, .done = done, .context = context};
    struct words info = WORDS("INFO", "memory", "keyspace");
    verb_ask(request, &info, on_right, job);
}

void overview_free(struct overview *overview)
{
    free(overview->databases);
    *overview = (struct overview){0};
}
