/* report.c: LCN REPORT. It walks the keys themselves, not the stamps, so that it sees those without one. */
#include "lifecycle/idle_clock.h"
#include "lifecycle/lcn.h"
#include "lifecycle/sieve.h"
#include "lifecycle/tally.h"
#include "lifecycle/walk.h"

static struct script measure_script = {.source =
#include "lifecycle/measure.lua.h"
};

enum measure_field {
    MEASURE_ROW,
    MEASURE_BYTES,
    MEASURE_LCN, /* -1 without a stamp */
    MEASURE_WRITTEN_MS,
    MEASURE_IDLE_MS,
    MEASURE_FIELDS,
};

static void measure_keys(struct walk *walk);

static void count_key(struct walk *walk, const struct limits *limits, const int64_t fields[MEASURE_FIELDS])
{
    struct pass *pass = walk->pass;
    struct slice key = walk->keys.at[fields[MEASURE_ROW]].key;
    if (fields[MEASURE_LCN] < 0) {
        tally_add_unstamped(pass->state, key, fields[MEASURE_BYTES]);
    } else if (limits_admit(limits, fields[MEASURE_LCN], fields[MEASURE_WRITTEN_MS]) &&
               fields[MEASURE_IDLE_MS] >= limits->unused_ms) {
        tally_add(pass->state, key, fields[MEASURE_BYTES], walk->marks.now_ms - fields[MEASURE_WRITTEN_MS]);
        pass->affected++;
    }
}

static void on_measured(struct walk *walk, const redisReply *reply)
{
    struct limits limits = limits_of(&walk->pass->options.conditions, &walk->marks);
    const redisReply *rows = value_at(reply, 0);
    for (size_t i = 0; i < value_count(rows); i += MEASURE_FIELDS) {
        int64_t fields[MEASURE_FIELDS];
        for (size_t field = 0; field < MEASURE_FIELDS; field++)
            fields[field] = value_integer(value_at(rows, i + field));
        count_key(walk, &limits, fields);
    }
    walk->pass->skipped += value_integer(value_at(reply, 1));
    batch_drop_first(&walk->keys, batch_step_count(&walk->keys));
    measure_keys(walk);
}

static void measure_keys(struct walk *walk)
{
    if (walk->keys.count == 0) {
        walk_advance(walk);
        return;
    }
    struct own_call call = {.script = &measure_script, .aside = true};
    words_add_integer(&call.words, walk->pass->options.conditions.unused_for_ms > 0);
    batch_encode(&walk->keys, batch_step_count(&walk->keys), &call.words);
    idle_clock_vouch(&call);
    walk_send(walk, &call, on_measured);
}

static void on_rights_known(void *walk, const char *refusal, const char *error)
{
    (void)refusal;
    if (error)
        walk_fail(walk, error);
    else
        measure_keys(walk);
}

static void on_listed(struct walk *walk)
{
    sieve_by_right(&walk->keys, walk->pass->request, RIGHT_TO_READ, on_rights_known, walk);
}

static void step(struct walk *walk)
{
    walk_list_keys(walk, on_listed);
}

static void answer(struct pass *pass, struct request *request)
{
    struct buffer text = {0};
    tally_format(pass->state, &text);
    if (pass->skipped)
        buffer_printf(&text, "\n%lld keys in moving slots are left out.\n", (long long)pass->skipped);
    resp_text(&request->reply, request->protocol, buffer_slice(&text));
    buffer_free(&text);
}

static void release(struct pass *pass)
{
    tally_free(pass->state);
}

static void start(struct request *request)
{
    static const struct pass_kind kind = {.name = "report",
                                          .outcome = "counted",
                                          .only_looks = true,
                                          .step = step,
                                          .answer = answer,
                                          .release = release};
    struct options options;
    if (options_read(request, 2, OPTION_MATCH | OPTION_CONDITIONS, &options))
        pass_run_command(&kind, &options, request, tally_new(conditions_any(&options.conditions)));
}

void lcn_report(struct request *request)
{
    struct words right = WORDS("SCAN", "0");
    verb_require(request, &right, start);
}
