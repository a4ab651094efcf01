#include "sweep/quota.h"

#include "settings/settings.h"
#include "sweep/verdict.h"

#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    SLOTS_A_CALL = 1024,
};

static struct script count_script = {.source =
#include "sweep/quota.lua.h"
};

/* One walk's part. */
struct share {
    const struct walk *walk;
    int64_t spent, reserved;
    /* A Cluster can hold as many keys of the proxy as of its clients, so a percentage must leave them out. */
    int64_t own_keys;
    int next_slot;
    bool is_counted;
    struct share *next;
};

/* What the walks of one database come to. */
struct total {
    int64_t spent, reserved, client_keys;
    bool may_change;
};

static struct share *share_of(struct quota *quota, const struct walk *walk)
{
    struct share *share;
    LL_SEARCH_SCALAR(quota->shares, share, walk, walk);
    if (!share) {
        share = alloc_zeroed(sizeof *share);
        share->walk = walk;
        LL_PREPEND(quota->shares, share);
    }
    return share;
}

static bool has_brake(const struct pass *pass)
{
    return ((const struct proposal *)pass->state)->proposer == BY_OWN_RULES && !pass->kind->only_looks &&
           limit_is_set(settings->sweep_max_deletes);
}

static bool needs_count(const struct pass *pass)
{
    return has_brake(pass) && settings->sweep_max_deletes.percent > 0;
}

bool quota_needs_count(struct quota *quota, const struct walk *walk, struct control_call *call)
{
    const struct share *share = share_of(quota, walk);
    if (share->is_counted || !needs_count(walk->pass))
        return false;
    *call = (struct control_call){.script = &count_script, .probe = true};
    for (enum own_key kind = 0; !topology_is_cluster() && kind < OWN_KEY_COUNT; kind++)
        words_add_own_key(&call->words, kind, NO_SLOT);
    for (int slot = share->next_slot; topology_is_cluster() && slot < share->next_slot + SLOTS_A_CALL; slot++)
        if (topology_node(slot) == walk->node)
            words_add_own_key(&call->words, OWN_STAMPS, slot);
    return true;
}

void quota_read_count(struct quota *quota, const struct walk *walk, const redisReply *reply)
{
    struct share *share = share_of(quota, walk);
    share->own_keys += value_integer(reply);
    share->next_slot += SLOTS_A_CALL;
    share->is_counted = !topology_is_cluster() || share->next_slot >= SLOT_COUNT;
}

static struct total total_of(struct quota *quota, const struct walk *asking)
{
    struct total total = {0};
    for (const struct walk *walk = asking->pass->walks; walk; walk = walk->next) {
        if (walk->db != asking->db)
            continue;
        const struct share *share = share_of(quota, walk);
        bool is_uncounted = !share->is_counted && needs_count(walk->pass);
        total.spent += share->spent;
        total.reserved += share->reserved;
        /* The one that asks is uncounted only if the setting has changed since its step began. */
        if (!is_uncounted || walk == asking)
            total.client_keys += walk->snapshot.key_count - share->own_keys;
        if (walk != asking && walk->state != WALK_ENDED)
            total.may_change |= share->reserved > 0 || is_uncounted;
    }
    return total;
}

static int64_t brake_of(const struct walk *walk, const struct total *total)
{
    return has_brake(walk->pass) ? MAX(limit_of(settings->sweep_max_deletes, MAX(total->client_keys, 0)), 1)
                                 : INT64_MAX;
}

int64_t quota_left(struct quota *quota, const struct walk *walk)
{
    struct total total = total_of(quota, walk);
    int64_t left = MIN(((const struct proposal *)walk->pass->state)->limit, brake_of(walk, &total)) -
                   total.spent - total.reserved;
    if (left > 0)
        return left;
    return total.may_change ? QUOTA_UNDECIDED : 0;
}

void quota_reserve(struct quota *quota, const struct walk *walk, int64_t keys)
{
    share_of(quota, walk)->reserved = keys;
}

int64_t quota_reserved(struct quota *quota, const struct walk *walk)
{
    return share_of(quota, walk)->reserved;
}

void quota_spend(struct quota *quota, const struct walk *walk, int64_t keys)
{
    struct share *share = share_of(quota, walk);
    share->spent += keys;
    share->reserved = 0;
}

void quota_forfeit(struct quota *quota, const struct walk *walk)
{
    quota_spend(quota, walk, quota_reserved(quota, walk));
}

int64_t quota_braked_at(struct quota *quota, const struct walk *walk)
{
    struct total total = total_of(quota, walk);
    int64_t used = total.spent + total.reserved;
    return used >= brake_of(walk, &total) ? used : 0;
}

void quota_free(struct quota *quota)
{
    struct share *share, *next;
    LL_FOREACH_SAFE (quota->shares, share, next)
        free(share);
}
