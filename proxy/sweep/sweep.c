/* sweep.c: the steps of a sweep, and the command that starts one; see sweep.h. */
#include "sweep/sweep.h"

#include "archive/sweep_log.h"
#include "settings/settings.h"
#include "sweep/deletion.h"
#include "sweep/rules.h"
#include "sweep/sieve.h"
#include "sweep/verdict.h"
#include "use/holds.h"
#include "use/use.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

struct sweep {
    struct deletion deletion; /* which starts with the proposal */
    struct buffer hindrance;  /* what verdict_hindrance first said */
    void (*ended)(const struct pass *pass);
};

struct refresh {
    enum proposer proposer;
    void (*done)(void *context, const char *error);
    void *context;
};

/* The steps */

static void count_kept(struct walk *walk)
{
    struct deletion *deletion = walk->pass->state;
    for (size_t i = 0; i < walk->step.carried.count; i++)
        deletion->account.kept[walk->step.carried.at[i].kept]++;
    batch_free(&walk->step.carried);
}

static void delete_found(struct walk *walk)
{
    count_kept(walk);
    deletion_take(walk);
}

static void count_found(struct walk *walk)
{
    struct pass *pass = walk->pass;
    struct deletion *deletion = pass->state;
    count_kept(walk);
    for (size_t i = 0; i < walk->step.keys.count && pass->affected < deletion->proposal.limit; i++) {
        account_add_key(&deletion->account, walk->step.keys.at[i].rule, walk->step.keys.at[i].bytes);
        pass->affected++;
    }
    pass->bytes = deletion->account.bytes;
    walk->step.reached.finished |= pass->affected >= deletion->proposal.limit;
    walk_advance(walk);
}

/* A command that a hold keeps from some keys ends in an error. Other passes say so in their line. */
static void note_hindrance(struct walk *walk)
{
    struct sweep *sweep = walk->pass->state;
    if (sweep->deletion.has_braked || buffer_size(&sweep->hindrance) > 0 ||
        verdict_hindrance(&JUDGE_OF(walk), &sweep->hindrance) == HINDERED_NOT ||
        walk->pass->kind->in_background || walk->pass->kind->only_looks)
        return;
    struct slice why = buffer_slice(&sweep->hindrance);
    char *error = alloc_printf("ERR %.*s", (int)why.size, why.data);
    pass_note_error(walk->pass, error);
    free(error);
}

static void on_stamps_read(struct walk *walk, const redisReply *reply)
{
    sieve_take_stamps(((struct deletion_walk *)walk->own)->sieve, walk, reply);
}

static void sift_listed(struct walk *walk)
{
    sieve_sift(((struct deletion_walk *)walk->own)->sieve, &walk->step.keys);
    rehearse(walk);
}

static void find_next_keys(struct walk *walk, const struct limits *widest)
{
    struct deletion_walk *own = walk->own;
    if (!own->sieve && walk->checked == 0)
        own->sieve = sieve_new(walk, widest);
    if (own->sieve && sieve_reads_on(own->sieve, walk, on_stamps_read))
        return;
    if (own->sieve && sieve_serves(own->sieve, widest))
        walk_list_keys(walk, sift_listed);
    else
        rehearse_next_keys(walk);
}

static void take_step(struct walk *walk)
{
    note_hindrance(walk);
    if (!walk->pass->kind->only_looks && !deletion_is_ready(walk))
        return;
    struct limits widest = verdict_widest_limits(&JUDGE_OF(walk));
    if (limits_are_met_by_none(&widest) && walk->pass->kind->in_background)
        walk_end(walk);
    else
        find_next_keys(walk, &widest);
}

static void on_refreshed_after_failure(void *walk, const char *error)
{
    if (error)
        walk_fail(walk, error);
    else
        take_step(walk);
}

/* After a failed step the server may be another, with an old backup in it. */
static void step(struct walk *walk)
{
    if (walk->failures > 0) {
        sweep_refresh(BY_OWN_RULES, on_refreshed_after_failure, walk);
        return;
    }
    if (walk->pass->kind->in_background)
        sweeper_stats.last_progress_us = clock_now_us();
    take_step(walk);
}

static void describe(const struct pass *pass, struct buffer *line)
{
    const struct sweep *sweep = pass->state;
    struct slice hindrance = buffer_slice(&sweep->hindrance);
    account_describe(&sweep->deletion.account, pass->kind->only_looks, line);
    if (sweep->deletion.has_braked)
        buffer_printf(line, "; reached sweep-max-deletes, so the rules are held until LCN RESUME");
    else if (hindrance.size > 0 && pass->kind->only_looks)
        buffer_printf(line, "; a real sweep would take fewer now: %.*s", (int)hindrance.size, hindrance.data);
    else if (hindrance.size > 0 && pass->kind->in_background)
        buffer_printf(line, "; %.*s", (int)hindrance.size, hindrance.data);
}

static void log_rehearsal(const struct pass *pass)
{
    struct buffer text = {0};
    buffer_printf(&text, "%" PRId64 " keys to delete", pass->affected);
    describe(pass, &text);
    sweep_log_summary(pass->id, pass->user, pass->affected, pass->bytes, buffer_slice(&text));
    buffer_free(&text);
}

static void release(struct pass *pass)
{
    struct sweep *sweep = pass->state;
    if (pass->kind->in_background && !pass->error && !pass->cut_short)
        account_show_rehearsal(pass->kind->only_looks ? &sweep->deletion.account : NULL);
    if (pass->kind->in_background && pass->kind->only_looks && pass->affected > 0)
        log_rehearsal(pass);
    if (sweep->ended)
        sweep->ended(pass);
    for (struct walk *walk = pass->walks; walk; walk = walk->next)
        sieve_free(((struct deletion_walk *)walk->own)->sieve);
    deletion_release(pass);
    buffer_free(&sweep->hindrance);
}

#define SWEEP                                                                                                \
    .is_sweep = true, .state_size = sizeof(struct sweep), .walk_size = sizeof(struct deletion_walk),         \
    .step = step, .describe = describe, .release = release

/* By whether it runs in the background, and then by whether it is a dry run. */
static const struct pass_kind kinds[2][2] = {
    {{"sweep", "deleted", SWEEP}, {"dry run", "to delete", SWEEP, .only_looks = true}},
    {{"background sweep", "deleted", SWEEP, .in_background = true},
     {"background dry run", "to delete", SWEEP, .in_background = true, .only_looks = true}},
};

struct pass *sweep_pass(const struct proposal *proposal, struct request *request,
                        void (*ended)(const struct pass *pass))
{
    struct pass *pass =
        pass_start(&kinds[!request][proposal->rehearses], request, request && given(request, "ASYNC"));
    if (!pass)
        return NULL;
    struct sweep *sweep = pass->state;
    pass_set_match(pass, proposal->match);
    sweep->ended = ended;
    sweep->deletion.proposal = *proposal;
    sweep->deletion.proposal.match = pass->match;
    sweep->deletion.proposal.rehearsed = proposal->rehearses ? count_found : delete_found;
    return pass;
}

/* Before judging */

static void on_all_known(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct refresh refresh = *(struct refresh *)context;
    free(context);
    refresh.done(refresh.context, error);
}

static void on_holds_known(void *context, const char *error)
{
    const struct refresh *refresh = context;
    if (!error && refresh->proposer == BY_ALL_RULES && rules_have_other_proposers())
        rules_find_running(on_all_known, context);
    else
        on_all_known(context, error, 0);
}

static void on_published(void *context)
{
    use_note_blocked_readers();
    holds_refresh(on_holds_known, context);
}

void sweep_refresh(enum proposer proposer, void (*done)(void *context, const char *error), void *context)
{
    struct refresh *refresh = alloc_zeroed(sizeof *refresh);
    *refresh = (struct refresh){proposer, done, context};
    publish_when_settled(on_published, refresh);
}

bool sweep_read_proposal(struct request *request, struct proposal *proposal)
{
    *proposal = PROPOSAL(given(request, "RULES") ? BY_OWN_RULES : BY_CONDITIONS);
    proposal->match = given_text(request, "MATCH", proposal->match);
    proposal->above = given_integer(request, "ABOVE", proposal->above);
    proposal->limit = given_integer(request, "LIMIT", proposal->limit);
    if (!given_conditions(request, &proposal->conditions))
        return false;
    const char *problem = holds_refusal(&proposal->conditions);
    if (given(request, "RULES") && conditions_any(&proposal->conditions))
        problem = "syntax error, RULES takes no condition: the rules have their own";
    else if (given(request, "ABOVE") && (given(request, "RULES") || proposal->conditions.unstamped))
        problem = "syntax error, ABOVE cannot be given with UNSTAMPED or RULES";
    if (problem)
        request_fail(request, "ERR %s", problem);
    return !problem;
}

/* LCN SWEEP */

static bool read_sweep(struct request *request, struct proposal *proposal)
{
    if (!sweep_read_proposal(request, proposal))
        return false;
    proposal->rehearses = given(request, "DRYRUN");
    if (proposal->proposer == BY_CONDITIONS && !conditions_any(&proposal->conditions))
        request_fail(request,
                     "ERR LCN SWEEP needs RULES or a condition: BELOW, LAG, OLDER-THAN or UNUSED-FOR");
    else if (given(request, "FORCE") && !proposal->rehearses)
        request_fail(request, "ERR FORCE does not delete past a hold; LCN RESUME ends one");
    else if (settings->sweep_dryrun && !proposal->rehearses)
        request_fail(request,
                     "ERR sweep-dryrun is on, so nothing may be deleted: add DRYRUN, or turn it off");
    else
        return true;
    return false;
}

static void on_ready_to_sweep(void *context, const char *error)
{
    struct request *request = context;
    struct proposal proposal;
    struct buffer why = {0};
    if (!read_sweep(request, &proposal))
        return;
    struct judge judge = {.proposal = &proposal, .db = request->db};
    if (error) {
        request_fail(request, "%s", error);
    } else if (!proposal.rehearses && verdict_hindrance(&judge, &why) == HINDERED_WHOLLY) {
        request_fail(request, "ERR %.*s. LCN PLAN or DRYRUN shows what would go", (int)buffer_size(&why),
                     buffer_slice(&why).data);
    } else {
        struct pass *pass = sweep_pass(&proposal, request, NULL);
        if (pass)
            pass_walk_database(pass, request->db);
    }
    buffer_free(&why);
}

/* The words are read again afterwards, as Redis or the settings may have changed by then. */
void lcn_sweep(struct request *request)
{
    struct proposal proposal;
    if (read_sweep(request, &proposal))
        sweep_refresh(proposal.proposer, on_ready_to_sweep, request);
}

void sweep_list_metrics(const struct metrics_report *report)
{
    const struct sweeper_stats *sweeper = &sweeper_stats;
    GAUGE("sweep_rules", settings->sweep.count, "This proxy's sweep rules, with those that say never.");
    GAUGE("sweep_running", sweeper->running, "1 during a pass.");
    GAUGE("sweep_stalled_seconds", metrics_seconds_since(sweeper->last_progress_us),
          "Time since background sweeping last took a step, or had none to take.");
    GAUGE("sweep_last_pass_seconds", (double)sweeper->last_pass_duration_ms / 1000,
          "How long the last pass took.");
    COUNTER("sweep_passes", sweeper->passes_completed, "Passes that reached their end.");
    COUNTER("sweep_passes_failed", sweeper->passes_failed, "Passes that an error ended.");
    COUNTER("keys_swept", sweeper->keys_swept, "Keys deleted.");
    account_list_metrics(report);
    holds_list_metrics(report);
    COUNTER("sweep_bytes_freed", sweeper->bytes_freed, "Memory of the deleted keys, by Redis's estimate.");
    COUNTER("stamps_checked", sweeper->stamps_checked, "Keys whose stamps sweeps and rehearsals looked for.");
    COUNTER("stamps_damaged", sweeper->stamps_damaged,
            "Stamps that could not be read; their keys were kept.");
}
