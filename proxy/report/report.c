/* report.c: LCN REPORT. It walks the keys themselves, not the stamps, so that it sees those without one.
 * A step lists keys, drops those that the user may not read, and measures the rest. report/ adds them up. */
#include "lifecycle/lcn.h"
#include "pass/filter.h"
#include "pass/keyspace.h"
#include "pass/runner.h"
#include "pass/stage.h"
#include "report/findings.h"
#include "sweep/holds.h"
#include "sweep/preflight.h"
#include "sweep/verdict.h"
#include "use/idle_clock.h"
#include "verb/rights.h"

#include <endian.h>
#include <stdlib.h>

enum {
    FAMILIES_SHOWN = 30,
    FAMILIES_IN_JSON = 200,
    MOST_REPORTS = 16, /* at once, since each may hold several megabytes */
};

static struct script measure_script = {.source =
#include "report/measure.lua.h"
};

/* A report whose pass has yet to start. */
struct order {
    struct request *request;
    struct options options;
};

static int reports_running;

static bool has_rules(int db)
{
    for (size_t i = 0; i < settings->sweep.count; i++)
        if (!settings->sweep.at[i].never && rule_covers_db(&settings->sweep.at[i], db))
            return true;
    return false;
}

static void add_terms(const struct walk *walk, struct words *words)
{
    if (findings_have_conditions(walk->pass->state)) {
        struct limits limits = verdict_widest_limits(&JUDGE_OF(walk));
        limits_encode(&limits, words);
    } else {
        words_add_text(words, "");
    }
    words_add_integer(words, idle_clock_runs());
    words_add_integer(words, has_rules(walk->db));
}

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

/* A job queue is recognised by all its keys, whether or not they meet the conditions. */
static void on_measured(struct walk *walk, const redisReply *reply)
{
    struct findings *findings = walk->pass->state;
    const struct batch *keys = &walk->step.keys;
    struct slice fields = value_bytes(value_at(reply, 0));
    size_t key_size = FIELD_COUNT * sizeof(int64_t);
    for (size_t row = 0, rows = batch_step_count(keys); row < rows; row++) {
        struct family family;
        family_of(keys->at[row].key, &family);
        queues_note(&findings->queues, &family);
        if (fields.size < key_size || field_of(fields, FIELD_ROW) != (int64_t)row)
            continue;
        struct measurement measurement = read_measurement(fields);
        findings_add(findings, keys->at[row].key, &family, &measurement);
        walk->pass->affected++;
        fields = slice_from(fields, key_size);
    }
    findings->unstamped_others += value_integer(value_at(reply, 1));
    walk->pass->skipped += value_integer(value_at(reply, 2));
}

static const struct stage measuring = {
    .script = &measure_script,
    .add_terms = add_terms,
    .read = on_measured,
    .then = walk_advance,
};

/* Gives each key the limits of its rule. FORCE looks past the holds that LCN RESUME would end. */
static void apply_rules(struct walk *walk)
{
    struct options rules = options_default();
    rules.given = OPTION_RULES | OPTION_FORCE;
    struct judge judge = {&rules, walk->node, walk->db, &walk->snapshot};
    struct batch *keys = &walk->step.keys;
    for (size_t i = 0; i < keys->count; i++)
        keys->at[i].limits = verdict_ruling(&judge, keys->at[i].key).limits;
    batch_sort(keys);
}

static void on_rights_known(void *context, const char *refusal, const char *error)
{
    struct walk *walk = context;
    struct findings *findings = walk->pass->state;
    if (error) {
        walk_fail(walk, error);
        return;
    }
    findings->is_partial |= refusal != NULL;
    apply_rules(walk);
    stage_run(walk, &measuring, &walk->step.keys);
}

static void on_listed(struct walk *walk, const redisReply *reply)
{
    keyspace_read(walk, reply);
    filter_by_right(&walk->step.keys, walk->pass->request, RIGHT_TO_READ, on_rights_known, walk);
}

static void step(struct walk *walk)
{
    keyspace_list(walk, on_listed);
}

static void answer(struct pass *pass, struct request *request)
{
    struct findings *findings = pass->state;
    unsigned given = pass->options.given;
    findings->db = request->db;
    findings->now_ms = pass->walks->snapshot.now_ms;
    findings->has_rules = has_rules(request->db);
    findings->left_alone = pass->skipped;
    holds_describe(&findings->holds);
    findings_settle(findings, given & OPTION_JSON ? FAMILIES_IN_JSON : FAMILIES_SHOWN);

    struct buffer text = {0};
    if (given & OPTION_JSON)
        findings_write_json(findings, &text);
    else if (given & OPTION_HTML)
        findings_write_html(findings, &text);
    else
        findings_write_text(findings, &text);
    resp_text(&request->reply, request->protocol, buffer_slice(&text));
    buffer_free(&text);
}

static void release(struct pass *pass)
{
    findings_free(pass->state);
    reports_running--;
}

static const struct pass_kind kind = {
    .name = "report",
    .outcome = "counted",
    .only_looks = true,
    .state_size = sizeof(struct findings),
    .step = step,
    .answer = answer,
    .release = release,
};

static void on_overview(void *context, struct overview overview)
{
    struct order *order = context;
    struct pass *pass = runner_start_command(&kind, &order->options, order->request);
    struct findings *findings = pass->state;
    findings->options = &pass->options;
    findings->overview = overview;
    free(order);
}

static void start(struct request *request, const struct options *options)
{
    if (reports_running == MOST_REPORTS) {
        request_fail(request, "ERR %d reports are running already", MOST_REPORTS);
        return;
    }
    reports_running++;
    struct order *order = alloc_zeroed(sizeof *order);
    *order = (struct order){request, *options};
    overview_gather(request, on_overview, order);
}

static void read_options(struct request *request)
{
    preflight(request, 2, OPTION_MATCH | OPTION_CONDITIONS | OPTION_HTML | OPTION_JSON, start);
}

void lcn_report(struct request *request)
{
    rights_require_listing(request, read_options);
}
