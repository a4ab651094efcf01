/* adopt.c: stamping keys without a write. LCN ADOPT goes through a database for keys that have no stamp, and
 * LCN SETTIME is told the keys and their times. Like any one command each takes one number, so that adopting
 * millions of keys does not make every other key lag by millions. */
#include "lifecycle/lcn.h"
#include "pass/keyspace.h"
#include "pass/room.h"
#include "pass/runner.h"
#include "stamp/stamp.h"
#include "sweep/preflight.h"
#include "use/idle_clock.h"
#include "verb/rights.h"

enum {
    MOST_TIMES = 1000, /* in one SETTIME, which is then about one step */
};

static struct script adopt_script = {.source =
#include "lcn/adopt.lua.h"
};

struct adoption {
    int64_t lcn; /* 0 until the first key needs it */
    struct shortfall shortfall;
};

static void add_terms(const struct walk *walk, struct words *words)
{
    const struct adoption *adoption = walk->pass->state;
    unsigned given = walk->pass->options.given;
    bool backdate = (given & OPTION_BACKDATE) && idle_clock_runs();
    room_add_term(walk, &adoption->shortfall, words);
    words_add_integer(words, adoption->lcn);
    words_add_integer(words, backdate ? idle_clock_believed_ms(walk->node) : 0);
    words_add_integer(words, (given & OPTION_ALL) != 0);
    words_add_integer(words, (given & OPTION_DRYRUN) != 0);
}

static void on_adopted(struct walk *walk, const redisReply *reply)
{
    struct adoption *adoption = walk->pass->state;
    walk->pass->affected += value_integer(value_at(reply, 0));
    walk->pass->skipped += value_integer(value_at(reply, 1));
    adoption->lcn = value_integer(value_at(reply, 2));
    room_read(walk, &adoption->shortfall, value_at(reply, 3));
}

static const struct stage adopting = {
    .script = &adopt_script,
    .writes = true,
    .add_terms = add_terms,
    .read = on_adopted,
    .then = walk_advance,
};

static void adopt_keys(struct walk *walk)
{
    struct batch *keys = &walk->step.keys;
    for (size_t i = 0; i < keys->count; i++)
        keys->at[i].unwanted = stamp_is_exempt(keys->at[i].key);
    batch_prune(keys);
    batch_sort(keys);
    room_run(walk, &adopting);
}

/* LCN ADOPT */

static void on_listed(struct walk *walk, const redisReply *reply)
{
    keyspace_read(walk, reply);
    adopt_keys(walk);
}

static void step(struct walk *walk)
{
    keyspace_list(walk, on_listed);
}

static const struct pass_kind adoption = {
    .name = "adoption",
    .outcome = "stamped",
    .state_size = sizeof(struct adoption),
    .step = step,
};

static const struct pass_kind dry_run = {
    .name = "dry run of an adoption",
    .outcome = "to stamp",
    .only_looks = true,
    .state_size = sizeof(struct adoption),
    .step = step,
};

static void start_adoption(struct request *request, const struct options *options)
{
    if ((options->given & OPTION_BACKDATE) && !idle_clock_runs())
        request_fail(request, "ERR BACKDATE " IDLE_CLOCK_MISSING);
    else
        runner_start_command(options->given & OPTION_DRYRUN ? &dry_run : &adoption, options, request);
}

static void read_options(struct request *request)
{
    unsigned allowed =
        OPTION_MATCH | OPTION_BACKDATE | OPTION_ALL | OPTION_DRYRUN | OPTION_FORCE | OPTION_ASYNC;
    preflight(request, 2, allowed, start_adoption);
}

void lcn_adopt(struct request *request)
{
    rights_require_sweeping(request, read_options);
}

/* LCN SETTIME: each master's walk has one step, for the keys that are on it. */

static void step_through_arguments(struct walk *walk)
{
    struct args args = walk->pass->request->args;
    for (size_t i = 2; i < args.count; i += 2)
        if (topology_node(topology_slot(args.at[i])) == walk->node && !own_key_is(args.at[i]))
            batch_add_with_detail(&walk->step.keys, args.at[i], args.at[i + 1]);
    walk->step.checked = (int64_t)walk->step.keys.count;
    walk->step.reached.finished = true;
    adopt_keys(walk);
}

static void answer_dating(struct pass *pass, struct request *request)
{
    if (pass->stopping)
        resp_error(&request->reply, "ERR the pass was ended by LCN STOP");
    else if (pass->skipped > 0)
        resp_error(&request->reply, "TRYAGAIN some of the keys are in a slot that is being moved");
    else
        resp_integer(&request->reply, pass->affected);
}

static const struct pass_kind dating = {
    .name = "dating",
    .outcome = "stamped",
    .state_size = sizeof(struct adoption),
    .step = step_through_arguments,
    .answer = answer_dating,
};

static void start_dating(struct request *request)
{
    struct args args = request->args;
    if (args.count % 2 != 0 || args.count > 2 + 2 * MOST_TIMES) {
        request_fail(request, "ERR LCN SETTIME takes 1 to %d pairs of a key and a time", MOST_TIMES);
        return;
    }
    for (size_t i = 3; i < args.count; i += 2) {
        /* A time in seconds would read as January 1970, and make a live key look decades old. */
        int64_t time_ms, earliest_ms = INT64_C(1000000000000);
        if (!slice_to_integer(args.at[i], &time_ms) || time_ms < earliest_ms) {
            request_fail(request, "ERR '%.*s' is not a Unix time in milliseconds", SLICE_SHOWN(args.at[i]));
            return;
        }
    }
    struct options options = options_default();
    options.given = OPTION_ALL;
    runner_start_command(&dating, &options, request);
}

void lcn_settime(struct request *request)
{
    rights_require_sweeping(request, start_dating);
}
