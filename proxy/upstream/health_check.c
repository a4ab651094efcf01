/* Each master has its own check, so none waits for another. A check asks for INFO and then, together, for the
 * configuration, the self-check and, after a change of server, the table of commands. Redis counts as
 * reachable while any master passes. Until a Cluster has named its masters, the configured addresses are
 * checked in their place. */
#include "base/gather.h"
#include "base/health.h"
#include "settings/settings.h"
#include "upstream/commands.h"
#include "upstream/connection.h"
#include "upstream/control.h"
#include "upstream/facts.h"
#include "upstream/monitor.h"
#include "upstream/node.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

/* The self-check: whether a master has the commands that the proxy's jobs need, and lets the proxy run them.
 * What is missing goes to base/health.h. A server that cannot be asked keeps its last verdict, and being full
 * or a replica is no finding. */

struct self_check {
    struct node *node;
    struct health_source sources[HEALTH_JOB_COUNT];
    char *missing_rights; /* NULL before the first answer */
    struct gather *answers;
};

static struct script self_check_script = {.source =
#include "upstream/self_check.lua.h"
};

static void report(struct self_check *check, enum health_job job, const char *preface, struct slice finding)
{
    /* Without rules nothing sweeps unasked, and LCN SWEEP gets its own error. */
    bool is_wanted = job != HEALTH_SWEEPING || settings->sweep.count > 0;
    char *problem = is_wanted && finding.size > 0 ? alloc_printf("Redis at %s %s%.*s", check->node->name,
                                                                 preface, (int)finding.size, finding.data)
                                                  : NULL;
    check->sources[job].job = job;
    health_report(&check->sources[job], problem);
    free(problem);
}

static void report_for_all(struct self_check *check, const char *preface, struct slice finding)
{
    for (enum health_job job = 0; job < HEALTH_JOB_COUNT; job++)
        report(check, job, preface, finding);
}

static void note_missing_rights(struct self_check *check, struct slice rights)
{
    if (check->missing_rights && slice_equal(rights, slice_of(check->missing_rights)))
        return;
    free(check->missing_rights);
    check->missing_rights = alloc_copy(rights.data, rights.size);
    if (rights.size > 0)
        log_warning("the proxy's user lacks rights at %s, so what needs them will fail: grant it %s",
                    check->node->name, check->missing_rights);
}

static void on_self_checked(void *context, const redisReply *reply)
{
    struct self_check *check = context;
    for (enum health_job job = 0; job < HEALTH_JOB_COUNT && !value_is_error(reply); job++)
        report(check, job, "", value_bytes(value_at(reply, job)));
    if (!value_is_error(reply))
        note_missing_rights(check, value_bytes(value_at(reply, HEALTH_JOB_COUNT)));
    if (control_is_refused(reply)) {
        const char *arguments = strstr(reply->str, ", with args");
        struct slice error = {reply->str, arguments ? (size_t)(arguments - reply->str) : reply->len};
        report_for_all(check, "refuses the proxy's scripts: ", error);
    }
    gather_arrive(check->answers);
}

/* Counts as one of `answers`. One at a time. */
static void self_check_run(struct self_check *check, struct gather *answers)
{
    struct control_call call = {.script = &self_check_script, .node = check->node, .probe = true};
    words_add_own_key(&call.words, OWN_STAMPS, NO_SLOT);
    words_add_integer(&call.words, topology_is_cluster());
    check->answers = answers;
    gather_expect(answers);
    control_send(&call, on_self_checked, check);
}

/* Withdraws the findings about a node that is no longer used. */
static void self_check_forget(struct self_check *check)
{
    report_for_all(check, "", SLICE(""));
}

/* The checks */

enum {
    OLDEST_MAJOR_VERSION = 7,
    CHECK_EVERY_US = 950 * MILLISECOND_US, /* the next tick makes it a second */
    DIAL_GRACE_US = 100 * MILLISECOND_US,  /* a dial that times out gives the better reason */
};

enum outcome {
    OUTCOME_NONE, /* not checked yet, or a Cluster's node whose slots are not known yet */
    OUTCOME_PASSED,
    OUTCOME_FAILED,
};

struct check {
    struct node *node;
    struct gather answers; /* waiting while the check runs */
    int64_t started_us, due_us;
    int64_t covers_us; /* the outcome is no older than this */
    enum outcome outcome;
    bool is_hurried, was_master;
    bool awaits_slots; /* the check ended early, at a Cluster whose masters were not known yet */
    char finding[sizeof facts.problem]; /* what the running check has found wrong */
    char problem[sizeof facts.problem]; /* why the last one failed */
    struct self_check self_check;
};

struct waiter {
    int64_t since_us;
    loop_callback done;
    void *context;
    struct waiter *next;
};

static struct waiter *waiters;
static bool commands_are_current;

static void start_due_checks(void);

static size_t watched_count(void)
{
    return topology_is_cluster() ? topology_master_count() : topology_seed_count();
}

static void init_check(void *state, struct node *node)
{
    struct check *check = state;
    check->node = check->self_check.node = node;
}

static struct check *check_of(struct node *node)
{
    static const struct node_state_kind kind = {sizeof(struct check), init_check};
    return node_state(node, &kind);
}

static struct check *watched(size_t index)
{
    return check_of(topology_is_cluster() ? topology_master(index) : topology_seed(index));
}

/* The verdict on all masters */

const char *monitor_missing_rights(void)
{
    for (size_t i = 0; i < watched_count(); i++) {
        const char *rights = watched(i)->self_check.missing_rights;
        if (rights && rights[0])
            return rights;
    }
    return NULL;
}

static bool all_checked_since(int64_t since_us)
{
    for (size_t i = 0; i < watched_count(); i++) {
        const struct check *check = watched(i);
        if (check->covers_us < since_us && (watched_count() == 1 || node_is_live(check->node)))
            return false;
    }
    return true;
}

static void call_waiters(void)
{
    while (waiters && all_checked_since(waiters->since_us)) {
        struct waiter waiter = *waiters;
        free(waiters);
        waiters = waiter.next;
        waiter.done(waiter.context);
    }
}

/* NULL if Redis can be used, and empty while that is still open. */
static const char *find_problem(void)
{
    const char *problem = NULL;
    bool is_open = false;
    for (size_t i = 0; i < watched_count(); i++) {
        const struct check *check = watched(i);
        /* The first write must find every live master's policy and self-check known. */
        if (check->outcome == OUTCOME_PASSED)
            return facts.known || (commands_are_current && all_checked_since(1)) ? NULL : "";
        is_open |= check->outcome == OUTCOME_NONE;
        if (check->outcome == OUTCOME_FAILED && (!problem || facts_of(check->node)->known))
            problem = check->problem;
    }
    if (!is_open)
        return problem;
    return topology_is_cluster() ? "" : discovery_problem();
}

static void publish(void)
{
    const char *problem = find_problem();
    struct node *home = topology_node(NO_SLOT);
    if (!problem && !facts.reachable)
        log_info("using %s at %s", facts_of(home)->version, home->name);
    if (problem && problem[0] && strcmp(problem, facts.problem) != 0)
        log_error("cannot use Redis at %s: %s", home->name, problem);
    if (!problem || problem[0]) {
        (void)snprintf(facts.problem, sizeof facts.problem, "%s", problem ? problem : "");
        facts.reachable = !problem;
        facts.known |= facts.reachable;
    }
    facts_publish();
    call_waiters();
}

/* One master's check */

static void conclude(struct check *check, const char *problem)
{
    if (problem[0] && check->outcome == OUTCOME_PASSED && watched_count() > 1)
        log_warning("cannot use the master at %s: %s", check->node->name, problem);
    check->outcome = problem[0] ? OUTCOME_FAILED : check->awaits_slots ? OUTCOME_NONE : OUTCOME_PASSED;
    (void)snprintf(check->problem, sizeof check->problem, "%s", problem);
    if (problem[0])
        topology_doubt();
    publish();
}

static void on_answered(struct gather *answers)
{
    struct check *check = CONTAINER_OF(answers, struct check, answers);
    if (check->covers_us < check->started_us && !check->awaits_slots)
        check->covers_us = check->started_us;
    if (!check->finding[0] && !check->awaits_slots && commands_are_current)
        check->due_us += CHECK_EVERY_US;
    conclude(check, check->finding);
    if (check->is_hurried)
        start_due_checks();
}

static void find(struct check *check, const char *problem)
{
    if (!check->finding[0])
        (void)snprintf(check->finding, sizeof check->finding, "%s", problem);
}

static bool is_good_reply(struct check *check, const char *command, const redisReply *reply)
{
    if (value_is_error_code(reply, "NOAUTH"))
        find(check, "ERR lcnproxy cannot sign in to Redis, which wants a password: "
                    "give it as upstream redis://user:password@host:port");
    else if (control_is_refused(reply) && !check->finding[0])
        (void)snprintf(check->finding, sizeof check->finding, "ERR lcnproxy cannot work without %s: %s",
                       command, reply->str);
    else if (value_is_error(reply))
        find(check, reply->str);
    return !value_is_error(reply);
}

static void ask(struct check *check, struct words words, control_done done)
{
    gather_expect(&check->answers);
    control_send(&(struct control_call){.node = check->node, .probe = true, .words = words}, done, check);
}

static void on_commands(void *context, const redisReply *reply)
{
    struct check *check = context;
    if (is_good_reply(check, "COMMAND INFO", reply)) {
        commands_learn(reply);
        commands_are_current = true;
    }
    gather_arrive(&check->answers);
}

static void on_config(void *context, const redisReply *config)
{
    struct check *check = context;
    facts_read_config(check->node, config);
    gather_arrive(&check->answers);
}

static bool is_usable(struct check *check, const struct server_facts *server)
{
    if (server->major_version < OLDEST_MAJOR_VERSION) {
        (void)snprintf(check->finding, sizeof check->finding,
                       "ERR lcnproxy needs Redis 7.0 or later, or Valkey, whose key specifications say "
                       "which keys a command writes; this server is %s",
                       server->version);
        if (!facts.known) {
            log_error("cannot use Redis at %s: %s", check->node->name, check->finding);
            exit(1);
        }
    } else if (server->is_sentinel) {
        find(check, "ERR the upstream is a sentinel: give it as sentinel://host:port/NAME");
    } else if (!server->in_cluster && topology_seed_count() > 1) {
        find(check, "ERR upstream names several servers, which only a Cluster can be, and one is in none");
    }
    return !check->finding[0];
}

static void notice_change(struct check *check, const struct server_facts *before)
{
    const struct server_facts *server = facts_of(check->node);
    bool is_another = before->known && strcmp(server->run_id, before->run_id) != 0;
    if (is_another || (before->known && server->is_replica != before->is_replica)) {
        commands_are_current = false;
        topology_doubt();
    }
    /* A demoted master keeps its connections open while its name moves to the new one. */
    if (is_another && check->was_master && before->is_replica && !topology_is_cluster())
        connection_close_all(check->node, "its name now leads to another server");
    check->was_master |= !server->is_replica;
}

static void on_slots_known(void)
{
    if (topology_is_cluster())
        health_check_hurry();
    else
        publish();
}

static void read_info(struct check *check, struct slice info)
{
    const struct server_facts *server = facts_of(check->node), before = *server;
    facts_read_info(check->node, info);
    if (!is_usable(check, server))
        return;
    notice_change(check, &before);
    check->awaits_slots = server->in_cluster && !topology_is_cluster();
    if (check->awaits_slots) {
        discovery_start(check->node, on_slots_known);
        return;
    }
    ask(check, facts_config_query(), on_config);
    self_check_run(&check->self_check, &check->answers);
    const struct check *home = check_of(topology_node(NO_SLOT));
    if (!commands_are_current && (home == check || home->outcome == OUTCOME_FAILED))
        ask(check, WORDS("COMMAND", "INFO"), on_commands);
}

static void on_info(void *context, const redisReply *reply)
{
    struct check *check = context;
    if (is_good_reply(check, "INFO", reply))
        read_info(check, value_bytes(reply));
    gather_arrive(&check->answers);
}

static void start_due_checks(void)
{
    for (size_t i = 0; i < watched_count(); i++) {
        struct check *check = watched(i);
        int64_t now_us = clock_now_us();
        if (gather_is_waiting(&check->answers) || (now_us < check->due_us && !check->is_hurried))
            continue;
        check->started_us = check->due_us = now_us;
        check->is_hurried = false;
        check->awaits_slots = false;
        check->finding[0] = '\0';
        if (check->was_master && facts_of(check->node)->is_replica && !topology_is_cluster())
            control_reconnect_probe(check->node);
        gather_begin(&check->answers, on_answered);
        ask(check, WORDS("INFO"), on_info);
        gather_end(&check->answers);
    }
}

static void fail_if_late(struct check *check)
{
    int64_t allowed_us = settings->connect_timeout_ms * MILLISECOND_US + DIAL_GRACE_US;
    if (!gather_is_waiting(&check->answers) || clock_now_us() - check->started_us <= allowed_us)
        return;
    bool is_news = check->covers_us < check->started_us;
    check->covers_us = clock_now_us();
    if (is_news)
        conclude(check, "ERR lcnproxy has had no answer from Redis within connect-timeout");
}

void health_check_tick(void)
{
    static const struct node *last_home;
    for (size_t i = 0; i < watched_count(); i++)
        fail_if_late(watched(i));
    for (struct node *node = node_first(); node; node = node->next)
        if (topology_is_cluster() && !topology_is_master(node))
            self_check_forget(&check_of(node)->self_check);
    start_due_checks();
    if (!facts.known || last_home != topology_node(NO_SLOT))
        publish();
    last_home = topology_node(NO_SLOT);
    call_waiters();
}

void health_check_hurry(void)
{
    for (size_t i = 0; i < watched_count(); i++)
        watched(i)->is_hurried = true;
    start_due_checks();
}

void health_check_await(void (*done)(void *context), void *context)
{
    struct waiter *waiter = alloc_zeroed(sizeof *waiter);
    *waiter = (struct waiter){clock_now_us(), done, context, NULL};
    LL_APPEND(waiters, waiter);
}
