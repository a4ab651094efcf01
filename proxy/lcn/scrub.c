#include "lcn/scrub.h"

#include "base/loop.h"
#include "feed/feed.h"
#include "pass/stats.h"
#include "settings/settings.h"

#include <event2/util.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_HASHES_A_STEP = 128,
    MOST_PERCENT = 50,
    /* Where round trips are too long for steps of the usual length to use the walk's share. */
    MOST_STRETCH = 3,
    /* A step that took longer was kept waiting for a core, and smaller steps would only fall behind. */
    MOST_US_A_STAMP = 4,
};

/* What scrub.lua returns. */
enum step_field {
    STEP_HASHES_DONE,
    STEP_CURSOR,
    STEP_CHECKED,
    STEP_DROPPED,
    STEP_BYTES,
};

static struct script scrub_script = {.source =
#include "lcn/scrub.lua.h"
};

static int64_t lock_holder; /* this proxy's name */

static void on_reply(void *context, const redisReply *reply)
{
    struct scrub *scrub = context;
    if (value_is_error(reply))
        log_warning("cannot clear dead stamps on %s: %s", scrub->node->name, reply->str);
    /* A walk that ends early is not resumed: the next sample says whether another is needed. */
    if (value_count(reply) == 0)
        scrub->hashes_done = scrub->hash_count;
    scrub->hashes_done += (size_t)value_integer(value_at(reply, STEP_HASHES_DONE));
    struct slice cursor = value_bytes(value_at(reply, STEP_CURSOR));
    (void)snprintf(scrub->cursor, sizeof scrub->cursor, "%.*s", (int)cursor.size, cursor.data);
    scrub->checked = value_integer(value_at(reply, STEP_CHECKED));
    scrub->dropped = value_integer(value_at(reply, STEP_DROPPED));
    scrub->bytes = value_integer(value_at(reply, STEP_BYTES));
    sweeper_stats.stamps_checked += (uint64_t)scrub->checked;
    sweeper_stats.stamps_dropped += (uint64_t)scrub->dropped;
    gather_arrive(&scrub->step);
}

static void on_timed(void *context, int64_t spent_us)
{
    struct scrub *scrub = context;
    scrub->spent_us = spent_us;
    gather_arrive(&scrub->step);
}

static void take_step(void *context);

static void on_step_over(struct gather *step)
{
    struct scrub *scrub = CONTAINER_OF(step, struct scrub, step);
    int64_t needed_percent = MIN(2 * 100 * scrub->dropped / MAX(scrub->checked, 1), MOST_PERCENT);
    pace_charge(scrub->account, scrub->spent_us, MAX(needed_percent, settings->sweep_time_percent));
    int64_t pause_us = pace_pause_us(scrub->account);
    bool is_behind = pause_us == 0 && needed_percent > settings->sweep_time_percent;
    int64_t work_us = MIN(scrub->spent_us, scrub->step_size * MOST_US_A_STAMP);
    scrub->step_size =
        pace_step_size(scrub->step_size, work_us / (is_behind ? MOST_STRETCH : 1), (size_t)scrub->bytes);
    if (pause_us > 0)
        loop_after(pause_us, take_step, scrub);
    else
        take_step(scrub);
}

static void take_step(void *context)
{
    struct scrub *scrub = context;
    scrub->running = scrub->hashes_done < scrub->hash_count && !scrub->stopping;
    if (!scrub->running)
        return;
    size_t end = MIN(scrub->hashes_done + MOST_HASHES_A_STEP, scrub->hash_count);
    struct control_call call = {.script = &scrub_script, .db = scrub->db, .node = scrub->node};
    feed_add_argument(&call.words, scrub->node, scrub->db);
    words_add_own_key(&call.words, OWN_STAMPS,
                      topology_is_cluster() ? topology_first_slot(scrub->node) : NO_SLOT);
    words_add_integer(&call.words, lock_holder);
    words_add_integer(&call.words, end == scrub->hash_count);
    words_add_text(&call.words, scrub->cursor);
    words_add_integer(&call.words, scrub->step_size);
    for (size_t i = scrub->hashes_done; i < end; i++)
        words_add_own_key(&call.words, OWN_STAMPS, scrub->hashes[i].slot);

    gather_begin(&scrub->step, on_step_over);
    gather_expect(&scrub->step);
    gather_expect(&scrub->step);
    pace_send(&call, on_reply, on_timed, scrub);
    gather_end(&scrub->step);
}

void scrub_start(struct scrub *scrub, const struct stamp_store *store, struct pace_account *account)
{
    if (!lock_holder)
        evutil_secure_rng_get_bytes(&lock_holder, sizeof lock_holder);
    size_t size = store->hash_count * sizeof *store->hashes;
    *scrub = (struct scrub){.node = store->node,
                            .account = account,
                            .db = store->db,
                            .hashes = alloc_resize(scrub->hashes, size + 1),
                            .hash_count = store->hash_count,
                            .cursor = "0",
                            .step_size = PACE_FIRST_STEP_SIZE};
    if (size > 0)
        memcpy(scrub->hashes, store->hashes, size);
    take_step(scrub);
}
