/* last_use.h: the stored last use of each key under an UNUSED-FOR rule.
 *
 * It is kept beside the key's stamp (stamp/format.lua), and so is saved and replicated with the data, which
 * the idle clock is not. Two things feed it. A read through the proxy is recorded within moments. And after
 * each background round a pass copies into it what the clocks of the master and its replicas say, which
 * covers clients that go past the proxies. That pass also notes when it ran: see idle_clock.h for how that
 * bridges a restart.
 *
 * A recent use is rounded up to the end of a period of a sixteenth of the rule's duration, so a key costs at
 * most 16 writes in that time. Each key's periods begin at a moment of its own, which is the same on every
 * proxy. */
#pragma once

#include "base/loop.h"
#include "base/metrics.h"

/* The shortest duration of the UNUSED-FOR rules that cover the key, and the longest of all; 0 if there is
 * none. */
struct use_rules {
    int64_t (*unused_for_ms)(int db, struct slice key);
    int64_t (*longest_unused_for_ms)(void);
};

void last_use_start(void);
/* Call it again whenever the rules have changed. */
void last_use_follow_rules(struct use_rules followed);
/* The longest duration of those rules, or 0. */
int64_t last_use_longest_rule_ms(void);

/* For each key that a client reads. */
void last_use_note(int db, struct slice key);
/* Records that the key is used now, with or without a rule. False if too many are waiting already. */
bool last_use_record(int db, struct slice key);
/* For a proxy that stops: whether all have been sent and answered. From now on none is tried twice. */
bool last_use_is_idle(void);
/* Periodic: a new server may have lost the latest records, so they are made again. */
void last_use_follow_servers(void);

/* Runs the pass that copies the clocks. `done` runs when it has ended, and at once if there is no rule. */
void last_use_pass(loop_callback done, void *context);

void last_use_list_metrics(const struct metrics_report *report);
