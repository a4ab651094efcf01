#include "admin/admin.h"

#include "base/log.h"
#include "coord/peers.h"
#include "pass/walk.h"
#include "upstream/facts.h"

#include <inttypes.h>
#include <stdio.h>

static struct script own_keys_script = {.source =
#include "admin/purge.lua.h"
};

static enum {
    AWAITING_REDIS,
    LISTING_PEERS,
    COUNTING_TASKS,
    DELETING,
    ENDED,
} state;

static void (*on_done)(bool succeeded);

static PRINTF_LIKE(1) void fail(const char *format, ...)
{
    struct buffer why = {0};
    va_list values;
    va_start(values, format);
    buffer_vprintf(&why, format, values);
    va_end(values);
    (void)fprintf(stderr, "lcnproxy: %s: %.*s\n",
                  state == DELETING ? "the purge is incomplete, and may be repeated" : "nothing was purged",
                  (int)buffer_size(&why), buffer_slice(&why).data);
    buffer_free(&why);
    state = ENDED;
    on_done(false);
}

static void add_terms(const struct walk *walk, struct words *words)
{
    (void)walk;
    words_add_integer(words, state == DELETING);
}

static void on_handled(struct walk *walk, const redisReply *reply)
{
    walk->pass->affected += value_integer(value_at(reply, 0));
    walk->pass->skipped += value_integer(value_at(reply, 1));
}

static const struct stage handling = {
    .script = &own_keys_script,
    .writes = true,
    .add_terms = add_terms,
    .read = on_handled,
    .then = walk_advance,
};

/* Keys are found by their prefix, so those of a later version go too. */
static void on_listed(struct walk *walk)
{
    struct own_key_name tasks = own_key(OWN_TASKS, NO_SLOT);
    struct slice prefix = state == DELETING ? SLICE(OWN_PREFIX) : slice_of(tasks.text);
    struct batch *keys = &walk->step.keys;
    for (size_t i = 0; i < keys->count; i++)
        keys->at[i].unwanted = !slice_starts_with(keys->at[i].key, prefix);
    batch_prune(keys);
    stage_run(walk, &handling, keys);
}

static void step(struct walk *walk)
{
    walk->time_percent = 100; /* the operator is waiting */
    walk_list_keys(walk, on_listed);
}

static void start_pass(void);

static void on_walked(int64_t count)
{
    if (state == DELETING) {
        state = ENDED;
        on_done(printf("Removed %" PRId64 " of the proxy's keys. None is left.\n", count) > 0);
    } else if (count > 0) {
        fail("%" PRId64
             " task%s would be lost. Start a proxy, and in each database let the tasks fire or run "
             "TIMEOUT CANCELALL MATCH *",
             count, count == 1 ? "" : "s");
    } else {
        state = DELETING;
        start_pass();
    }
}

static void on_pass_ended(struct pass *pass)
{
    if (pass->error)
        fail("%s", pass->error);
    else if (pass->skipped + pass->slots_skipped > 0)
        fail("a slot is being moved");
    else
        on_walked(pass->affected);
}

static void start_pass(void)
{
    static const struct pass_kind kind = {
        .name = "purge", .outcome = "found", .lists_own_keys = true, .step = step, .release = on_pass_ended};
    pass_walk_all_databases(pass_start(&kind, NULL, false));
}

static void on_peers(void *context, struct peers peers, const char *error)
{
    (void)context;
    if (error) {
        fail("%s", error);
    } else if (peers.count > 1) {
        fail("another proxy is running against this Redis. Stop every proxy first");
    } else {
        state = COUNTING_TASKS;
        start_pass();
    }
}

static void on_check(void)
{
    if (state != AWAITING_REDIS)
        return;
    if (facts.known && facts.reachable) {
        state = LISTING_PEERS;
        peers_list(on_peers, NULL);
    } else if (facts.problem[0]) {
        fail("%s", facts.problem);
    }
}

void purge_start(void (*done)(bool succeeded))
{
    on_done = done;
    if (log_threshold == LEVEL_INFO)
        log_threshold = LEVEL_ERROR; /* the outcome says it all */
    facts_on_check(on_check);
}
