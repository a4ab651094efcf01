/* rules.h: the rules and protections of all proxies, which bind every sweep.
 *
 * They are entries in the section "rules" of the shared state (coord/shared.h), each a list of rules as a
 * settings file would spell them, one a line:
 *
 *     sweep ID HOST LISTEN    a proxy's rules that delete. It renews the entry, which lapses an hour after it
 *     never ID HOST LISTEN    its protections, which do not lapse
 *     protect PATTERN         one LCN PROTECT
 *
 * publish.c keeps this proxy's entries equal to its settings, and rules.c reads everybody's into one index.
 */
#pragma once

#include "base/loop.h"
#include "coord/shared.h"
#include "settings/rule.h"

/* Finding the rules that match a key, without trying each of thousands. */

/* Where some rules come from: one proxy's settings, LCN PROTECT, or the words of LCN PLAN. */
struct rule_source {
    const char *name;
    bool is_own;  /* this proxy's */
    bool is_idle; /* its proxy is known not to be running, so its rules only object */
};

struct sourced_rule {
    const struct sweep_rule *rule;
    const struct rule_source *source;
    size_t order; /* in which it was added */
};

/* Zeroed, it is empty. It borrows the rules and their sources. */
struct rule_index {
    struct sourced_rule *at;
    size_t count;
    struct anchors *anchors[2];
};

struct rule_matches {
    const struct sourced_rule **at;
    size_t count, capacity;
};

void rule_index_add(struct rule_index *index, const struct rule_list *rules,
                    const struct rule_source *source);
/* Appends those that cover the database and match the key, in no order. */
void rule_index_match(const struct rule_index *index, int db, struct slice key, struct rule_matches *matches);
void rule_index_free(struct rule_index *index);

#define RULES_SECTION "rules"

/* Reading, in rules.c. What these return is valid until the caller returns to the loop. */

void rules_start(void);
/* Proxies that have the very same rules are one source in it. */
const struct rule_index *rules_in_force(void);
/* Visits the rules of each source in turn, this proxy's first. */
void rules_each_source(void (*visit)(void *context, const char *source, const struct rule_list *rules),
                       void *context);
/* Of the UNUSED-FOR rules of all proxies: the shortest duration that covers the key, and the longest of all.
 * 0 if there is none. */
int64_t rules_unused_for_ms(int db, struct slice key);
int64_t rules_longest_unused_for_ms(void);

/* Whether another proxy has published rules that delete. */
bool rules_have_other_proposers(void);
/* Finds out which proxies are running, for is_idle and rules_entry_is_running. Where Redis will not tell, it
 * is no error, and only this one counts as running. */
void rules_find_running(shared_done done, void *context);

enum rules_entry_kind {
    ENTRY_SWEEP,
    ENTRY_NEVER,
    ENTRY_PROTECT,
    ENTRY_KIND_COUNT,
};

struct rules_entry {
    enum rules_entry_kind kind; /* ENTRY_KIND_COUNT if only a later version knows it */
    struct slice id, place;     /* of the proxy; the place is its host and listen. Empty for LCN PROTECT */
};

struct rules_entry rules_entry_of(const struct shared_entry *entry);
bool rules_entry_is_running(const struct rules_entry *entry);
void rules_write_entry_name(enum rules_entry_kind kind, struct slice rest, struct buffer *out);
void rules_write_own_place(struct buffer *out);
/* Appends this proxy's rules of that kind, as its entry should have them. */
void rules_write_own(enum rules_entry_kind kind, struct buffer *out);
/* Reads an entry's value. A line that it cannot read, as from a later version, protects what it may match. */
void rules_read_entry(struct slice value, struct rule_list *rules);

/* Publishing, in publish.c */

void publish_start(void);
/* Periodic: renews this proxy's rules, and tries again whatever has failed. */
void publish_tend(void);
/* Calls back once this proxy's settings bind the others, or that has failed or taken a second. It may call
 * back at once. */
void publish_when_settled(loop_callback callback, void *context);
