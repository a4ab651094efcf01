/* report.c: LCN REPORT, which shows what fills a database and how much of it nobody uses.
 *
 * A report first notes what Redis says of its memory and of the other databases. Then a pass walks the keys.
 * Each step lists some, drops those that the user may not read, measures the rest in one script, and asks
 * which belong to job queues. findings.h adds them up by family, and the answer is drawn from that.
 *
 * A report only looks. It writes nothing, and no hold refuses it: what is in doubt becomes a caveat. */
#include "report/report.h"

#include "pass/filter.h"
#include "pass/walk.h"
#include "report/measure.h"
#include "report/page.h"
#include "resp/value.h"
#include "sweep/job_queues.h"
#include "sweep/sweep.h"
#include "upstream/facts.h"
#include "upstream/masters.h"
#include "upstream/monitor.h"
#include "upstream/topology.h"
#include "use/holds.h"
#include "use/idle_clock.h"
#include "use/use.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    FAMILIES_IN_JSON = 200,
    MOST_REPORTS = 16, /* at once, since each may hold several megabytes */
    MEASUREMENT_SIZE = FIELD_COUNT * sizeof(int64_t),
};

static struct script measure_script = {.source =
#include "report/measure.lua.h"
};
static struct script own_keys_script = {.source =
#include "report/own_keys.lua.h"
};

struct report {
    struct request *request;
    bool is_json, is_html;
    struct findings findings;
};

/* What a walk has for each of the keys that its step has measured, which are in step.carried. */
struct measured {
    struct queue_key *keys;
};

static int reports_running;

static struct findings *findings_of(const struct walk *walk)
{
    return &((struct report *)walk->pass->state)->findings;
}

/* A step, from its end to its start */

static int64_t field_of(struct slice fields, enum measure_field field)
{
    uint64_t value;
    memcpy(&value, fields.data + field * sizeof value, sizeof value);
    return (int64_t)le64toh(value);
}

static struct measurement read_measurement(struct slice fields)
{
    int64_t traits = field_of(fields, FIELD_TRAITS);
    return (struct measurement){
        .bytes = field_of(fields, FIELD_BYTES),
        .age_seconds = field_of(fields, FIELD_AGE_SECONDS),
        .idle_seconds = field_of(fields, FIELD_IDLE_SECONDS),
        .type = (enum key_type)(traits & TRAIT_TYPE_MASK),
        .has_ttl = traits & TRAIT_HAS_TTL,
        .rules_would_delete = traits & TRAIT_RULES_WOULD_DELETE,
    };
}

static struct judge judge_of(const struct walk *walk)
{
    static struct proposal rules;
    rules = PROPOSAL(BY_OWN_RULES);
    rules.rehearses = true;
    return (struct judge){&rules, walk->node, walk->db, &walk->snapshot};
}

/* Takes in a later use that the master's clock does not show. False if the key then fails the conditions. */
static bool add_use_elsewhere(const struct walk *walk, const struct row *row, struct measurement *measurement)
{
    if (row->used_ms == 0)
        return true;
    int64_t unused_ms = MAX(walk->snapshot.now_ms - row->used_ms, 0);
    measurement->idle_seconds = MIN(measurement->idle_seconds, (unused_ms + 999) / 1000);
    measurement->rules_would_delete &= row->use == USE_NONE;
    return unused_ms >= findings_of(walk)->conditions.unused_for_ms;
}

static void on_queues_known(void *context, const char *error)
{
    struct walk *walk = context;
    const struct batch *measured = &walk->step.carried;
    struct queue_key *keys = ((struct measured *)walk->own)->keys;
    for (size_t i = 0; i < measured->count && !error; i++) {
        struct measurement measurement = read_measurement(measured->at[i].detail);
        if (!add_use_elsewhere(walk, &measured->at[i], &measurement)) {
            findings_add(findings_of(walk), keys[i].name, NULL);
            continue;
        }
        measurement.queue_system = keys[i].system;
        if (keys[i].system && measurement.rules_would_delete) {
            struct judge judge = judge_of(walk);
            const struct sourced_rule *rule = verdict_ruling(&judge, keys[i].name).proposer;
            measurement.rules_would_delete = rule && job_queues_is_named_by(&keys[i], rule->rule->pattern);
        }
        findings_add(findings_of(walk), keys[i].name, &measurement);
        walk->pass->affected++;
    }
    free(keys);
    if (error)
        walk_fail(walk, error);
    else
        walk_advance(walk);
}

static void recognise_queues(void *context)
{
    struct walk *walk = context;
    const struct batch *measured = &walk->step.carried;
    struct queue_key *keys = alloc_zeroed((measured->count + 1) * sizeof *keys);
    ((struct measured *)walk->own)->keys = keys;
    for (size_t i = 0; i < measured->count; i++)
        keys[i] = (struct queue_key){.name = measured->at[i].key,
                                     .type = read_measurement(measured->at[i].detail).type};
    job_queues_recognise(keys, measured->count, walk->db, on_queues_known, walk);
}

static void ask_replicas(struct walk *walk)
{
    use_ask(walk->node, walk->db, &walk->step.carried, READ_TO_REPORT, recognise_queues, walk);
}

static void on_measured(struct walk *walk, const redisReply *reply)
{
    struct findings *findings = findings_of(walk);
    const struct batch *keys = &walk->step.keys;
    struct slice fields = value_bytes(value_at(reply, 0));
    for (size_t row = 0, rows = batch_step_count(keys); row < rows; row++) {
        if (fields.size >= MEASUREMENT_SIZE && field_of(fields, FIELD_ROW) == (int64_t)row) {
            batch_add_with_detail(&walk->step.carried, keys->at[row].key,
                                  (struct slice){fields.data, MEASUREMENT_SIZE});
            walk->step.carried.at[walk->step.carried.count - 1].limits = keys->at[row].limits;
            fields = slice_from(fields, MEASUREMENT_SIZE);
        } else {
            findings_add(findings, keys->at[row].key, NULL);
        }
    }
    findings->unstamped_others += value_integer(value_at(reply, 1));
    walk->pass->skipped += value_integer(value_at(reply, 2));
    findings->sharing_clocks += value_integer(value_at(reply, 3));
}

static void add_terms(const struct walk *walk, struct words *words)
{
    const struct findings *findings = findings_of(walk);
    if (conditions_any(&findings->conditions)) {
        struct limits limits = limits_of(&findings->conditions, &walk->snapshot);
        use_add_terms(&limits, walk->node, walk->db, SLICE(""), true);
        limits_encode(&limits, words);
    } else {
        words_add_text(words, "");
    }
    words_add_integer(words, idle_clock_runs());
    words_add_integer(words, findings->has_rules);
    words_add_integer(words, findings->conditions.unused_for_ms != CONDITION_UNSET);
}

static const struct stage measuring = {
    .script = &measure_script,
    .add_terms = add_terms,
    .read = on_measured,
    .then = ask_replicas,
};

static void on_rights_known(void *context, const char *refusal, const char *error)
{
    struct walk *walk = context;
    struct batch *keys = &walk->step.keys;
    if (error) {
        walk_fail(walk, error);
        return;
    }
    findings_of(walk)->is_partial |= refusal != NULL;
    struct judge judge = judge_of(walk);
    for (size_t i = 0; i < keys->count && findings_of(walk)->has_rules; i++)
        verdict_apply(&judge, &keys->at[i]);
    batch_sort(keys);
    stage_run(walk, &measuring, keys);
}

static void check_rights(struct walk *walk)
{
    filter_by_right(&walk->step.keys, walk->pass->request, RIGHT_TO_READ, on_rights_known, walk);
}

static void step(struct walk *walk)
{
    walk_list_keys(walk, check_rights);
}

/* The pass */

static void add_caveat(void *findings, const char *sentence)
{
    buffer_printf(&((struct findings *)findings)->caveats, "%s\n", sentence);
}

static void add_hold_caveats(struct findings *findings)
{
    struct buffer holds = {0};
    holds_list_caveats(findings->db, &findings->conditions, add_caveat, findings);
    holds_describe_stop(&holds);
    if (buffer_size(&holds) > 0)
        buffer_printf(&findings->caveats, "Deleting is held back: %.*s\n", (int)buffer_size(&holds),
                      buffer_slice(&holds).data);
    buffer_free(&holds);
}

static void write_page(const struct report *report, struct buffer *out)
{
    struct page *page = page_new(&report->findings);
    if (report->is_html)
        page_write_html(page, out);
    else
        page_write_text(page, out);
    page_free(page);
}

static void answer(struct pass *pass, struct request *request)
{
    struct report *report = pass->state;
    struct findings *findings = &report->findings;
    findings->now_ms = pass->walks->snapshot.now_ms;
    findings->left_alone = pass->skipped;
    findings_settle(findings, report->is_json ? FAMILIES_IN_JSON : PAGE_FAMILIES);
    add_hold_caveats(findings);

    struct buffer text = {0};
    if (report->is_json)
        findings_write_json(findings, &text);
    else
        write_page(report, &text);
    resp_text(&request->reply, request->protocol, buffer_slice(&text));
    buffer_free(&text);
}

static void release(struct pass *pass)
{
    findings_free(&((struct report *)pass->state)->findings);
    reports_running--;
}

static const struct pass_kind kind = {
    .name = "report",
    .outcome = "counted",
    .only_looks = true,
    .state_size = sizeof(struct report),
    .walk_size = sizeof(struct measured),
    .step = step,
    .answer = answer,
    .release = release,
};

static bool has_rules(int db)
{
    for (size_t i = 0; i < settings->sweep.count; i++)
        if (!settings->sweep.at[i].never && rule_covers_db(&settings->sweep.at[i], db))
            return true;
    return false;
}

/* An error here costs the report only a figure, so it goes on. The pass takes the report over. */
static void start_pass(void *context, const char *error)
{
    (void)error;
    struct report *report = context;
    report->findings.has_rules = has_rules(report->findings.db);
    struct pass *pass = pass_start(&kind, report->request, false);
    *(struct report *)pass->state = *report;
    pass_set_match(pass, report->findings.match);
    pass_walk_database(pass, report->findings.db);
    free(report);
}

/* The rest of Redis */

static void add_databases_of(struct findings *findings, struct slice info)
{
    int db;
    int64_t keys;
    for (struct slice rest = info; info_next_database(&rest, &db, &keys);) {
        if (db == findings->db)
            continue;
        char *name = alloc_printf("db%d", db);
        struct slice line = info_field(info, name);
        const char *expires = memmem(line.data, line.size, "expires=", strlen("expires="));
        free(name);
        struct other_database *sum = findings_database(findings, db);
        sum->keys += keys;
        sum->expiring += expires ? strtoll(expires + strlen("expires="), NULL, 10) : 0;
    }
}

static bool ask_for_own_keys(void *context, struct control_call *call)
{
    const struct findings *findings = &((struct report *)context)->findings;
    if (findings->database_count == 0)
        return false;
    call->script = &own_keys_script;
    call->probe = true;
    words_add_integer(&call->words, (int64_t)findings->database_count);
    for (size_t i = 0; i < findings->database_count; i++)
        words_add_integer(&call->words, findings->databases[i].db);
    for (int own = 0; own < OWN_KEY_COUNT && !topology_is_cluster(); own++)
        words_add_own_key(&call->words, own, NO_SLOT);
    return true;
}

static void subtract_own_keys(void *context, struct node *master, const redisReply *reply)
{
    (void)master;
    for (size_t i = 0; i < value_count(reply); i++) {
        const redisReply *count = value_at(reply, i);
        findings_database(&((struct report *)context)->findings, (int)value_integer(value_at(count, 0)))
            ->keys -= value_integer(value_at(count, 1));
    }
}

static void on_facts_fresh(void *context)
{
    static const struct masters_question own_keys = {
        .prepare = ask_for_own_keys, .read = subtract_own_keys, .done = start_pass};
    struct findings *findings = &((struct report *)context)->findings;
    bool is_unlimited = false;
    for (size_t i = 0; i < topology_master_count(); i++) {
        const struct server_facts *master = facts_of(topology_master(i));
        findings->used_memory += master->used_memory;
        findings->max_memory += master->max_memory;
        is_unlimited |= master->max_memory == 0;
        add_databases_of(findings, master->info);
    }
    if (is_unlimited)
        findings->max_memory = 0;
    masters_ask(&own_keys, context);
}

/* The last health check could be from before the sweep whose effect the user wants to see. */
static void on_info_right_known(void *report, const char *refusal)
{
    if (refusal)
        start_pass(report, NULL);
    else
        monitor_check_then(on_facts_fresh, report);
}

/* A report is never refused, so after an error it goes by what is known already. */
static void on_holds_known(void *context, const char *error)
{
    (void)error;
    struct report *report = context;
    struct words info = WORDS("INFO", "memory", "keyspace");
    verb_ask(report->request, &info, on_info_right_known, report);
}

static void lcn_report(struct request *request)
{
    struct conditions conditions;
    if (!given_conditions(request, &conditions))
        return;
    if (holds_refusal(&conditions)) {
        request_fail(request, "ERR %s", holds_refusal(&conditions));
        return;
    }
    if (reports_running == MOST_REPORTS) {
        request_fail(request, "ERR %d reports are running already", MOST_REPORTS);
        return;
    }
    reports_running++;
    struct report *report = alloc_zeroed(sizeof *report);
    *report = (struct report){
        .request = request,
        .is_json = given(request, "JSON") != NULL,
        .is_html = given(request, "HTML") != NULL,
        .findings = {.db = request->db,
                     .match = given_text(request, "MATCH", SLICE("*")),
                     .conditions = conditions},
    };
    sweep_refresh(BY_OWN_RULES, on_holds_known, report);
}

void report_start(void)
{
    static const struct argument arguments[] = {
        MATCH_ARGUMENT, CONDITION_ARGUMENTS, {.token = "HTML"}, {"JSON", .flags = ARGUMENT_OR}, {0},
    };
    static const struct subcommand row = {
        "REPORT",      lcn_report,
        VERB_READONLY, NEEDS_SCAN,
        arguments,     "Show keys and bytes by family, age and idle time, and what the rules would free."};
    verb_add("LCN", &row, 1);
}
