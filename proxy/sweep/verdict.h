/* verdict.h: whether a key may be deleted. The sweeper, dry runs, SCAN, EXPLAIN and REPORT all ask here.
 *
 * The verdict has two halves. This one goes by the key's name: it applies MATCH, `never` rules, the queues
 * that the settings name and the holds, picks the conditions (the command's, or those of the first matching
 * rule), and turns them into limits. verdict.lua then compares the key's stamp and idle time with those
 * limits inside Redis, in the same script that deletes, counts or lists it.
 *
 * The settings are read afresh each time, so a change binds a running pass from its next call on. Thresholds
 * always come from the snapshot that the pass began with. */
#pragma once

#include "pass/batch.h"
#include "pass/options.h"
#include "settings/settings.h"

/* What is asked, and of which database on which master. */
struct judge {
    /* With OPTION_RULES the rules in force decide, else its conditions. OPTION_FORCE looks past a stop of the
     * rules (holds.h), and is only for what deletes nothing. */
    const struct options *options;
    const struct node *node;
    int db;
    const struct snapshot *snapshot;
};

#define JUDGE_OF(walk) ((struct judge){&(walk)->pass->options, (walk)->node, (walk)->db, &(walk)->snapshot})

enum ruling_kind {
    RULING_BY_LIMITS, /* verdict.lua decides. Every other kind keeps the key */
    RULING_NO_MATCH,  /* MATCH leaves it out, or no rule covers it */
    RULING_NEVER,
    RULING_QUEUE,
    RULING_REFUSED, /* this Redis cannot judge the conditions: see limits_refusal */
    RULING_HELD,
    RULING_KIND_COUNT,
};

struct ruling {
    enum ruling_kind kind;
    const struct sweep_rule *rule;       /* that decides, or NULL. Valid until the settings change */
    const struct conditions *conditions; /* likewise */
    struct limits limits;                /* met by no key, unless the kind is RULING_BY_LIMITS */
};

struct ruling verdict_ruling(const struct judge *judge, struct slice key);
/* Makes a batch ready for verdict.lua: removes the keys that are kept by name, gives each of the others its
 * limits, and sorts them. `kept` is NULL, or RULING_KIND_COUNT counts to which the removed keys are added. */
void verdict_prepare(const struct judge *judge, struct batch *keys, int64_t *kept);

enum hindrance {
    HINDERED_NOT,
    HINDERED_PARTLY, /* some of the rules can still delete */
    HINDERED_WHOLLY,
};

/* Whether holds, or what this Redis cannot judge, keep keys that might be stale; if so it appends why. It
 * needs no snapshot, and with no node it speaks for all masters. */
enum hindrance verdict_hindrance(const struct judge *judge, struct buffer *why);

/* Limits that every key which could be deleted meets. */
struct limits verdict_widest_limits(const struct judge *judge);
/* Whether any of the conditions that could apply asks for idle times. */
bool verdict_needs_idle_times(const struct options *options, int db);
/* Whether a key without a stamp could be deleted, so that a sweep must go through the keys themselves. */
bool verdict_reaches_unstamped(const struct options *options, int db);
