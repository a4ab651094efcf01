/* rule_index.h: finding the rules that match a key, without trying each of thousands. */
#pragma once

#include "settings/rule.h"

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
