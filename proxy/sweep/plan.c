/* plan.c: LCN PLAN, a rehearsal of rules over all databases, added up for each rule and database. */
#include "sweep/sweep.h"

#include "pass/filter.h"
#include "settings/settings.h"
#include "sweep/rules.h"
#include "sweep/verdict.h"
#include "use/holds.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

enum {
    SAMPLE_SIZE = 10,
    LONGEST_SAMPLED_NAME = 1024,
    FIELDS_OF_A_ROW = 8,
};

/* What one rule comes to in one database. It has its own copy of the rule, which may change meanwhile. */
struct tally {
    UT_hash_handle hh;
    char *source;
    struct conditions conditions;
    size_t order;
    int64_t keys, bytes, kept[KEPT_REASON_COUNT];
    size_t sampled;
    struct buffer sample; /* encoded */
    int db;               /* this and the rule's text are the hash's key */
    char rule[];
};

struct plan {
    struct proposal proposal;
    struct rule_list given;
    struct rule_index given_index;
    struct tally *tallies;
    size_t bytes_held;
    bool hides_keys; /* that the user may not read */
};

/* Sentences, encoded. */
struct notes {
    size_t count;
    struct buffer encoded;
};

static const struct rule_source given_source = {.name = "LCN PLAN"};

/* Adding up */

static struct tally *find_tally(const struct plan *plan, int db, struct slice rule)
{
    static struct buffer name;
    struct tally *tally;
    name.start = name.end = 0;
    buffer_append(&name, (struct slice){(const char *)&db, sizeof db});
    buffer_append(&name, rule);
    HASH_FIND(hh, plan->tallies, buffer_slice(&name).data, buffer_size(&name), tally);
    return tally;
}

static struct tally *tally_of(struct plan *plan, int db, const struct sourced_rule *rule)
{
    struct slice text = rule->rule->text;
    struct tally *tally = find_tally(plan, db, text);
    if (tally)
        return tally;
    tally = alloc_zeroed(sizeof *tally + text.size + 1);
    tally->source = alloc_printf("%s", rule->source->name);
    tally->conditions = rule->rule->conditions;
    tally->order = rule->order;
    tally->db = db;
    memcpy(tally->rule, text.data, text.size);
    HASH_ADD(hh, plan->tallies, db, sizeof db + text.size, tally);
    plan->bytes_held += sizeof *tally + text.size;
    return tally;
}

static void add_found(struct plan *plan, struct tally *tally, const struct row *row)
{
    tally->keys++;
    tally->bytes += row->bytes;
    if (tally->sampled == SAMPLE_SIZE || row->key.size > LONGEST_SAMPLED_NAME)
        return;
    tally->sampled++;
    resp_bulk(&tally->sample, row->key);
    plan->bytes_held += row->key.size;
}

/* A key that a later rule of the same list keeps stands under both: it is what that rule is there for. */
static void add_kept(struct plan *plan, int db, const struct ruling *ruling, enum kept_reason kept)
{
    tally_of(plan, db, ruling->proposer)->kept[kept]++;
    if (verdict_deleting_rule(ruling) != ruling->proposer)
        tally_of(plan, db, verdict_deleting_rule(ruling));
}

static void on_rehearsed(struct walk *walk)
{
    struct plan *plan = walk->pass->state;
    const struct batch *found = &walk->step.keys, *others = &walk->step.carried;
    for (size_t i = 0; i < found->count; i++) {
        struct ruling ruling = verdict_ruling(&JUDGE_OF(walk), found->at[i].key);
        if (!ruling.proposer)
            continue;
        add_found(plan, tally_of(plan, walk->db, verdict_deleting_rule(&ruling)), &found->at[i]);
        walk->pass->affected++;
        walk->pass->bytes += found->at[i].bytes;
    }
    for (size_t i = 0; i < others->count; i++) {
        if (!kept_name(others->at[i].kept))
            continue;
        struct ruling ruling = verdict_ruling(&JUDGE_OF(walk), others->at[i].key);
        if (ruling.proposer)
            add_kept(plan, walk->db, &ruling, others->at[i].kept);
    }
    if (request_may_hold(walk->pass->request, plan->bytes_held))
        walk_advance(walk);
    else
        walk_fail(walk, "OOM the plan does not fit under the proxy's total-buffer-limit: give fewer rules");
}

/* The steps */

static void on_rights_known(void *context, const char *refusal, const char *error)
{
    struct walk *walk = context;
    ((struct plan *)walk->pass->state)->hides_keys |= refusal != NULL;
    if (error)
        walk_fail(walk, error);
    else
        rehearse(walk);
}

static void on_listed(struct walk *walk)
{
    filter_by_right(&walk->step.keys, walk->pass->request, RIGHT_TO_READ, on_rights_known, walk);
}

static void on_right_to_database(void *context, const char *refusal)
{
    struct walk *walk = context;
    if (!refusal) {
        walk_list_keys(walk, on_listed);
    } else if (slice_starts_with(slice_of(refusal), SLICE("NOPERM"))) {
        ((struct plan *)walk->pass->state)->hides_keys = true;
        walk_end(walk);
    } else {
        walk_fail(walk, refusal);
    }
}

static bool has_rule_for(const struct plan *plan, int db)
{
    const struct rule_index *rules = verdict_proposing_rules(&plan->proposal);
    for (size_t i = 0; i < rules->count; i++)
        if (verdict_may_propose(&plan->proposal, &rules->at[i], db))
            return true;
    return false;
}

static void step(struct walk *walk)
{
    if (!has_rule_for(walk->pass->state, walk->db)) {
        walk_end(walk);
    } else if (walk->checked > 0 || walk->db == walk->pass->request->db) {
        walk_list_keys(walk, on_listed);
    } else {
        struct words select = WORDS("SELECT");
        words_add_integer(&select, walk->db);
        verb_ask(walk->pass->request, &select, on_right_to_database, walk);
    }
}

/* The notes */

PRINTF_LIKE(2) static void add_note(struct notes *notes, const char *format, ...)
{
    struct buffer sentence = {0};
    va_list values;
    va_start(values, format);
    buffer_vprintf(&sentence, format, values);
    va_end(values);
    resp_bulk(&notes->encoded, buffer_slice(&sentence));
    notes->count++;
    buffer_free(&sentence);
}

static void add_caveat(void *notes, const char *sentence)
{
    add_note(notes, "%s", sentence);
}

static void note_hindrance(const struct plan *plan, const struct tally *tally, struct notes *notes)
{
    struct proposal alone = PROPOSAL(BY_CONDITIONS);
    alone.conditions = tally->conditions;
    struct buffer why = {0};
    if (holds_rules_are_stopped()) {
        holds_describe_stop(&why);
        add_note(notes, "A hold stops the rules now: %.*s.", (int)buffer_size(&why), buffer_slice(&why).data);
        buffer_free(&why);
    }
    if (verdict_hindrance(&(struct judge){.proposal = &alone, .db = tally->db}, &why) != HINDERED_NOT)
        add_note(notes, "%s: %.*s.",
                 holds_refusal(&alone.conditions) ? "It deletes nothing" : "A hold applies",
                 (int)buffer_size(&why), buffer_slice(&why).data);
    buffer_free(&why);
    holds_list_caveats(tally->db, &tally->conditions, add_caveat, notes);
    if (settings->sweep_dryrun && plan->proposal.proposer == BY_ALL_RULES)
        add_note(notes, "sweep-dryrun is on, so this proxy deletes nothing.");
}

/* The cap counts all rules together. */
static void note_cap(const struct pass *pass, const struct tally *tally, struct notes *notes)
{
    int64_t keys = 0, doomed = 0;
    for (const struct walk *walk = pass->walks; walk; walk = walk->next)
        keys += walk->db == tally->db ? walk->checked : 0;
    for (const struct tally *at = ((struct plan *)pass->state)->tallies; at; at = at->hh.next)
        doomed += at->db == tally->db ? at->keys : 0;
    int64_t cap = MAX(limit_of(settings->sweep_max_deletes, keys), 1);
    if (doomed >= cap)
        add_note(notes,
                 "sweep-max-deletes would trip: a pass stops at %" PRId64 " of the %" PRId64
                 " keys that would go in db %d.",
                 cap, doomed, tally->db);
}

static bool has_any_key(const struct tally *tally)
{
    int64_t keys = tally->keys;
    for (size_t reason = 0; reason < KEPT_REASON_COUNT; reason++)
        keys += tally->kept[reason];
    return keys > 0;
}

static void write_notes(const struct pass *pass, const struct tally *tally, struct buffer *reply)
{
    const struct plan *plan = pass->state;
    struct notes notes = {0};
    note_hindrance(plan, tally, &notes);
    if (tally->keys > 0 && limit_is_set(settings->sweep_max_deletes))
        note_cap(pass, tally, &notes);
    if (tally->kept[KEPT_WAITING] > 0)
        add_note(&notes, "It waits until the counter has reached %" PRId64 ".", tally->conditions.below);
    if (!has_any_key(tally))
        add_note(&notes, "It proposes no key: none matches, or an earlier rule matches each that does.");
    if (plan->hides_keys)
        add_note(&notes, "Keys that this user may not read are left out.");
    if (pass->slots_skipped > 0)
        add_note(&notes, "%" PRId64 " moving slots are left out.", pass->slots_skipped);
    if (pass->cut_short)
        add_note(&notes, "The plan is incomplete: it %s.", pass->cut_short);
    resp_array(reply, notes.count);
    buffer_move(reply, &notes.encoded);
}

/* The reply */

static void write_kept(const struct tally *tally, struct request *request)
{
    size_t count = 0;
    for (size_t reason = 0; reason < KEPT_REASON_COUNT; reason++)
        count += tally->kept[reason] > 0;
    resp_map(&request->reply, request->protocol, count);
    for (size_t reason = 0; reason < KEPT_REASON_COUNT; reason++) {
        if (tally->kept[reason] > 0) {
            resp_bulk_text(&request->reply, kept_name((enum kept_reason)reason));
            resp_integer(&request->reply, tally->kept[reason]);
        }
    }
}

static void write_tally(const struct pass *pass, struct tally *tally, struct request *request)
{
    struct buffer *reply = &request->reply;
    resp_map(reply, request->protocol, FIELDS_OF_A_ROW);
    resp_bulk_text(reply, "rule");
    resp_bulk_text(reply, tally->rule);
    resp_bulk_text(reply, "db");
    resp_integer(reply, tally->db);
    resp_bulk_text(reply, "keys");
    resp_integer(reply, tally->keys);
    resp_bulk_text(reply, "bytes");
    resp_integer(reply, tally->bytes);
    resp_bulk_text(reply, "sample");
    resp_array(reply, tally->sampled);
    buffer_move(reply, &tally->sample);
    resp_bulk_text(reply, "kept");
    write_kept(tally, request);
    resp_bulk_text(reply, "notes");
    write_notes(pass, tally, reply);
    resp_bulk_text(reply, "source");
    resp_bulk_text(reply, tally->source);
}

/* A rule that met no key gets one empty row, as that is worth knowing too. */
static void add_idle_rules(struct pass *pass, int selected_db)
{
    struct plan *plan = pass->state;
    const struct rule_index *rules = verdict_proposing_rules(&plan->proposal);
    ARRAY_FOREACH (const struct sourced_rule, at, rules->at, rules->count) {
        bool has_row = !verdict_may_propose(&plan->proposal, at, RULE_ANY_DB);
        for (const struct walk *walk = pass->walks; walk && !has_row; walk = walk->next)
            has_row = find_tally(plan, walk->db, at->rule->text);
        if (!has_row)
            tally_of(plan, at->rule->db == RULE_ANY_DB ? selected_db : at->rule->db, at);
    }
}

static int by_rule_and_database(const struct tally *a, const struct tally *b)
{
    return a->order != b->order ? (a->order > b->order) - (a->order < b->order) : a->db - b->db;
}

static void answer(struct pass *pass, struct request *request)
{
    struct plan *plan = pass->state;
    add_idle_rules(pass, request->db);
    HASH_SORT(plan->tallies, by_rule_and_database);
    resp_array(&request->reply, HASH_COUNT(plan->tallies));
    for (struct tally *tally = plan->tallies; tally; tally = tally->hh.next)
        write_tally(pass, tally, request);
}

static void release(struct pass *pass)
{
    struct plan *plan = pass->state;
    struct tally *tally = plan->tallies, *next;
    HASH_CLEAR(hh, plan->tallies);
    for (; tally; tally = next) {
        next = tally->hh.next;
        buffer_free(&tally->sample);
        free(tally->source);
        free(tally);
    }
    rule_index_free(&plan->given_index);
    rules_free(&plan->given);
}

static const struct pass_kind kind = {
    .name = "plan",
    .outcome = "to delete",
    .only_looks = true,
    .state_size = sizeof(struct plan),
    .step = step,
    .answer = answer,
    .release = release,
};

/* The start */

static bool read_rules(struct request *request, struct rule_list *rules)
{
    struct buffer error = {0};
    for (const struct given_argument *rule = given(request, "RULE"); rule;
         rule = given_again(request, rule)) {
        if (rule->text.size > 0 && rules_parse(rules, rule->values, &error))
            continue;
        request_fail(request, "ERR bad RULE '%.*s': %.*s", SLICE_SHOWN(rule->text),
                     SLICE_SHOWN(rule->text.size > 0 ? buffer_slice(&error) : SLICE("it is empty")));
        buffer_free(&error);
        rules_free(rules);
        return false;
    }
    return true;
}

static void start(void *context, const char *error)
{
    struct request *request = context;
    struct rule_list rules = {0};
    if (error) {
        request_fail(request, "%s", error);
        return;
    }
    if (!read_rules(request, &rules))
        return;
    struct pass *pass = pass_start(&kind, request, false);
    struct plan *plan = pass->state;
    plan->proposal = PROPOSAL(rules.count > 0 ? BY_GIVEN_RULES : BY_ALL_RULES);
    plan->proposal.given = &plan->given_index;
    plan->proposal.rehearses = true;
    plan->proposal.rehearsed = on_rehearsed;
    plan->given = rules;
    plan->bytes_held = 2 * rules.bytes + rules.count * sizeof *rules.at;
    rule_index_add(&plan->given_index, &plan->given, &given_source);
    pass_walk_all_databases(pass);
}

void lcn_plan(struct request *request)
{
    sweep_refresh(given(request, "RULE") ? BY_GIVEN_RULES : BY_ALL_RULES, start, request);
}
