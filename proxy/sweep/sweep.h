/* sweep.h: deleting stale keys. Start here.
 *
 * A sweep is a pass (pass/pass.h) over the keys of a database. LCN SWEEP starts one, and so does the
 * background, for all databases, every sweep-interval. Each step lists some keys and narrows them down:
 *
 *  1. By name (verdict.h). The command, or the first of this proxy's rules that matches, proposes a key. The
 *     rules of all proxies (rules.h) may object, and a more specific rule that would keep the key keeps it.
 *  2. By stamp and last use, inside Redis. Keys of job queues (job_queues.h) are then left out too. All this
 *     writes nothing (rehearse.c), and a dry run, LCN PLAN and LCN SCAN stop here.
 *  3. What remains is archived and deleted (deletion.h). The script that deletes judges each key once more,
 *     as it is at that instant, so nothing that went before needs to be atomic. Any doubt means keep.
 *
 *     sweep.c        the steps, LCN SWEEP, and the statistics
 *     commands.c     the table of subcommands, and LCN STATUS, PASSES and STOP
 *     background.c   the pass by the rules, on one proxy at a time
 *     plan.c, scan.c, explain.c      LCN PLAN, LCN SCAN and LCN EXPLAIN
 *     sieve.h        passing quickly over the keys whose stamps are young
 *     account.h      the reasons for which a key stays */
#pragma once

#include "base/metrics.h"
#include "sweep/verdict.h"

void sweep_start(void);
void sweep_list_metrics(const struct metrics_report *report);

/* Brings the rules and the holds up to date, so that what another proxy has just stored binds what follows.
 * For BY_ALL_RULES it also finds out which proxies run. `done` never runs before this returns. */
void sweep_refresh(enum proposer proposer, void (*done)(void *context, const char *error), void *context);

/* Periodic: starts the background pass when it is due. */
void background_tend(void);
/* Periodic: reports rules that this Redis cannot judge. */
void background_check_rules(void);
/* Starts no further pass, for a shutdown. */
void background_stop(void);

/* For this folder */

void background_start(void);

/* Starts a sweep by the proposal, without walks. `ended`, if set, runs last. NULL if the request is refused.
 */
struct pass *sweep_pass(const struct proposal *proposal, struct request *request,
                        void (*ended)(const struct pass *pass));

/* Reads MATCH, ABOVE, LIMIT, RULES and the conditions, of which the request's subcommand may take any. If
 * they are wrong it finishes the request, and returns false. The match points into the request. */
MUST_CHECK bool sweep_read_proposal(struct request *request, struct proposal *proposal);

void lcn_sweep(struct request *request);
void lcn_plan(struct request *request);
void lcn_scan(struct request *request);
void lcn_explain(struct request *request);
void lcn_rules(struct request *request);
void lcn_protect(struct request *request);
void lcn_unprotect(struct request *request);
