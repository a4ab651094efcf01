#include "sweep/deletion.h"

#include "settings/settings.h"
#include "sweep/verdict.h"

#include <sys/param.h>

enum {
    SLOTS_A_CALL = 1024,
};

static struct script count_script = {.source =
#include "sweep/quota.lua.h"
};

/* What the walks of one database come to. */
struct total {
    int64_t used, client_keys;
    bool may_change;
};

/* sweep-max-deletes binds the rules always, and a command unless it has a limit of its own. */
static bool has_brake(const struct walk *walk)
{
    const struct proposal *proposal = walk->pass->state;
    return (proposal->proposer == BY_OWN_RULES || proposal->limit == INT64_MAX) &&
           limit_is_set(settings->sweep_max_deletes);
}

static bool is_uncounted(const struct walk *walk)
{
    const struct quota_share *share = walk->own;
    return !share->is_counted && has_brake(walk) && settings->sweep_max_deletes.percent > 0;
}

static void on_counted(struct walk *walk, const redisReply *reply)
{
    struct quota_share *share = walk->own;
    share->own_keys += value_integer(reply);
    share->next_slot += SLOTS_A_CALL;
    share->is_counted = !topology_is_cluster() || share->next_slot >= SLOT_COUNT;
    walk->step.reached = walk->position;
    walk_advance(walk);
}

bool quota_counts_keys(struct walk *walk)
{
    const struct quota_share *share = walk->own;
    if (!is_uncounted(walk))
        return false;
    struct control_call call = {.script = &count_script, .probe = true};
    for (enum own_key kind = 0; !topology_is_cluster() && kind < OWN_KEY_COUNT; kind++)
        words_add_own_key(&call.words, kind, NO_SLOT);
    if (topology_is_cluster() && share->next_slot == 0)
        words_add_own_key(&call.words, OWN_SHARED, 0);
    for (int slot = share->next_slot; topology_is_cluster() && slot < share->next_slot + SLOTS_A_CALL; slot++)
        if (topology_node(slot) == walk->node)
            words_add_own_key(&call.words, OWN_STAMPS, slot);
    walk_send(walk, &call, on_counted);
    return true;
}

static struct total total_of(const struct walk *asking)
{
    struct total total = {0};
    for (const struct walk *walk = asking->pass->walks; walk; walk = walk->next) {
        if (walk->db != asking->db)
            continue;
        const struct quota_share *share = walk->own;
        total.used += share->spent + share->reserved;
        /* The one that asks is uncounted only if the setting has changed since its step began. */
        if (!is_uncounted(walk) || walk == asking)
            total.client_keys += walk->snapshot.key_count - share->own_keys;
        if (walk != asking && walk->state != WALK_ENDED)
            total.may_change |= share->reserved > 0 || is_uncounted(walk);
    }
    return total;
}

static int64_t brake_of(const struct walk *walk, const struct total *total)
{
    return has_brake(walk) ? MAX(limit_of(settings->sweep_max_deletes, MAX(total->client_keys, 0)), 1)
                           : INT64_MAX;
}

int64_t quota_left(const struct walk *walk)
{
    struct total total = total_of(walk);
    int64_t left = MIN(JUDGE_OF(walk).proposal->limit, brake_of(walk, &total)) - total.used;
    if (left > 0)
        return left;
    return total.may_change ? QUOTA_UNDECIDED : 0;
}

int64_t quota_braked_at(const struct walk *walk)
{
    struct total total = total_of(walk);
    return total.used >= brake_of(walk, &total) ? total.used : 0;
}
