/* verdict.h: whether a key may be deleted, as far as its name decides. Sweeps and all rehearsals ask here.
 *
 * One rule, or a command, proposes the key. All other rules, of any proxy, can only object: a `never` always,
 * and another if it is more specific than the proposer, or as specific and another proxy's. The result is
 * limits that hold the conditions of the proposer and of all that object. verdict.lua compares the key's
 * stamp and last use with them inside Redis, in the same script that deletes or counts it.
 *
 * The rules are read afresh each time, so a change binds a running pass from its next call on. Thresholds
 * always come from the snapshot that the pass began with. */
#pragma once

#include "pass/walk.h"
#include "settings/settings.h"
#include "sweep/account.h"
#include "sweep/rules.h"

enum proposer {
    BY_CONDITIONS,  /* a command's, with its MATCH as their pattern */
    BY_OWN_RULES,   /* the first of this proxy's rules that matches */
    BY_ALL_RULES,   /* the same for each running proxy; only for rehearsals */
    BY_GIVEN_RULES, /* the first of some that are not in force; like a command, they override their equals */
    BY_STAMPS,      /* conditions to which nothing objects, since the keys are only listed */
};

/* What a pass asks. The state of every pass that judges keys starts with one. */
struct proposal {
    enum proposer proposer;
    struct conditions conditions;
    struct slice match; /* without data, every key matches */
    int64_t above;      /* -1 unless given */
    int64_t limit;      /* INT64_MAX unless given */
    const struct rule_index *given;
    bool rehearses;        /* it deletes nothing, so it looks past all holds */
    walk_action rehearsed; /* see rehearse, below */
};

#define PROPOSAL(by)                                                                                         \
    ((struct proposal){.proposer = (by), .conditions = NO_CONDITIONS, .above = -1, .limit = INT64_MAX})

/* What is asked, and of which database on which master. */
struct judge {
    const struct proposal *proposal;
    struct node *node;
    int db;
    const struct snapshot *snapshot;
};

#define JUDGE_OF(walk) ((struct judge){(walk)->pass->state, (walk)->node, (walk)->db, &(walk)->snapshot})

/* Its rules are valid until the caller returns to the loop. */
struct ruling {
    enum kept_reason kept;               /* KEPT_NOT if the limits decide; else no key meets them */
    const struct sourced_rule *proposer; /* NULL for a command, or if no rule matches */
    const struct sourced_rule *objector; /* NULL, a `never`, or the most specific rule that asks for more */
    struct limits limits;
};

struct ruling verdict_ruling(const struct judge *judge, struct slice key);
/* The pattern that proposes the key. */
struct slice verdict_pattern(const struct judge *judge, const struct ruling *ruling);
/* The rule by which the key would go: of the proposer and a later rule of its list, the stricter. */
const struct sourced_rule *verdict_deleting_rule(const struct ruling *ruling);
/* Gives a row its limits, with what is known of the server, and its rule, and returns the ruling. */
struct ruling verdict_apply(const struct judge *judge, struct row *row);
/* Makes a batch ready for verdict.lua: removes the keys that are kept by name, gives each of the others its
 * limits, and sorts them. `kept` is NULL, or KEPT_REASON_COUNT counts to which the removed keys are added. */
void verdict_prepare(const struct judge *judge, struct batch *keys, int64_t *kept);

/* The rules among which the proposers are, and whether one of them is. */
const struct rule_index *verdict_proposing_rules(const struct proposal *proposal);
bool verdict_may_propose(const struct proposal *proposal, const struct sourced_rule *rule, int db);
/* Limits that every key which could be deleted meets. */
struct limits verdict_widest_limits(const struct judge *judge);

enum hindrance {
    HINDERED_NOT,
    HINDERED_PARTLY, /* some of the rules can still delete */
    HINDERED_WHOLLY,
};

/* Whether holds, or what this Redis cannot judge, would keep a real sweep from keys that might be stale; if
 * so it appends why. It needs no snapshot, and with no node it speaks for all masters. */
enum hindrance verdict_hindrance(const struct judge *judge, struct buffer *why);
/* Whether the rule's BELOW lies above the counter, as after a flush, when even a new key would meet it. */
bool verdict_awaits_counter(const struct conditions *conditions, const struct snapshot *snapshot);

/* Finding out which keys would go, without writing or changing an idle time.
 *
 *     list keys -> their names (verdict.h) -> their stamps and idle times -> job queues -> replicas
 *
 * A dry run, LCN PLAN and LCN SCAN do no more than this, and a real sweep does it before it deletes. */

/* Judges step.keys, and goes on with the proposal's `rehearsed`. step.keys then has the keys that would go,
 * with their type, number and, if the proposal rehearses, bytes. step.carried has the others, each with the
 * reason in `kept`. The walk ends instead if the counter has fallen since its snapshot. */
void rehearse(struct walk *walk);
/* The same for the next keys of the database. It may leave out keys whose stamps are too young for any rule.
 */
void rehearse_next_keys(struct walk *walk);

/* For LCN SCAN, which has a cursor of its own: the call that lists keys for rehearse_next_keys. It returns
 * the next cursor, the keys, and perhaps how many it looked at. */
struct control_call rehearse_listing_call(const struct walk *walk, int64_t cursor, int64_t count);
