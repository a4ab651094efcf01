#include "sweep/job_queues.h"

#include "pass/walk.h"
#include "settings/line.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    MOST_BINDINGS = 1000,
    LONGEST_NAME = 256,
    /* What a pass through more keys finds is used for a while, so that such passes take a twentieth of the
     * time at most. A queue that is bound meanwhile is in use, and so is not stale. */
    FEW_KEYS = 10000,
    USED_TIMES_AS_LONG = 20,
};

static struct script find_script = {.source =
#include "sweep/celery.lua.h"
};

struct waiter {
    celery_found found;
    void *context;
    struct waiter *next;
};

/* Of one database. Never freed. */
struct bindings {
    int db;
    struct args names;
    bool are_all, is_paced;
    int64_t good_until_us;
    struct waiter *waiters; /* while a pass runs */
    struct bindings *next;
};

static struct bindings *all_bindings;

static struct bindings *bindings_of(const struct pass *pass)
{
    return *(struct bindings **)pass->state;
}

/* The exchanges for workers' commands and events have no jobs, and may have thousands of members. */
static void take_names(struct walk *walk)
{
    struct bindings *bindings = bindings_of(walk->pass);
    for (size_t i = 0; i < walk->step.keys.count; i++) {
        struct slice name = walk->step.keys.at[i].key;
        if (name.size > LONGEST_NAME || slice_contains(name, SLICE(".pidbox")) ||
            slice_contains(name, SLICE(KOMBU_BINDING "celeryev")))
            continue;
        if (bindings->names.count < MOST_BINDINGS)
            line_add(&bindings->names, name);
        else
            bindings->are_all = false;
    }
    walk_advance(walk);
}

static void step(struct walk *walk)
{
    static const struct listing listing = {.script = &find_script};
    walk->time_percent = bindings_of(walk->pass)->is_paced ? 0 : 100;
    walk_list_keys_by(walk, &listing, take_names);
}

static void tell_waiters(struct pass *pass)
{
    struct bindings *bindings = bindings_of(pass);
    const char *error = pass->error ? pass->error : pass->stopping ? "ERR the pass was stopped" : NULL;
    if (!error && pass->checked > FEW_KEYS)
        bindings->good_until_us = clock_now_us() + USED_TIMES_AS_LONG * (clock_now_us() - pass->started_us);
    /* A waiter may ask again, which starts another pass. */
    struct bindings found = *bindings;
    bindings->waiters = NULL;
    if (bindings->good_until_us == 0)
        bindings->names = (struct args){0};
    struct waiter *waiter, *next;
    LL_FOREACH_SAFE (found.waiters, waiter, next) {
        waiter->found(waiter->context, found.names, found.are_all, error);
        free(waiter);
    }
    if (found.good_until_us == 0)
        line_free(&found.names);
}

static const struct pass_kind kind = {
    .name = "search for Celery's bindings",
    .outcome = "found",
    .is_upkeep = true,
    .only_looks = true,
    .state_size = sizeof(struct bindings *),
    .step = step,
    .release = tell_waiters,
};

static void start_pass(struct bindings *bindings)
{
    line_free(&bindings->names);
    bindings->good_until_us = 0;
    bindings->are_all = bindings->is_paced = true;
    struct pass *pass = pass_start(&kind, NULL, false);
    *(struct bindings **)pass->state = bindings;
    pass_walk_database(pass, bindings->db);
}

void celery_find_bindings(int db, bool is_paced, celery_found found, void *context)
{
    struct bindings *bindings;
    LL_SEARCH_SCALAR(all_bindings, bindings, db, db);
    if (!bindings) {
        bindings = alloc_zeroed(sizeof *bindings);
        bindings->db = db;
        LL_PREPEND(all_bindings, bindings);
    }
    if (clock_now_us() < bindings->good_until_us) {
        found(context, bindings->names, bindings->are_all, NULL);
        return;
    }
    if (!bindings->waiters)
        start_pass(bindings);
    bindings->is_paced &= is_paced;
    struct waiter *waiter = alloc_zeroed(sizeof *waiter);
    *waiter = (struct waiter){found, context, NULL};
    LL_APPEND(bindings->waiters, waiter);
}
