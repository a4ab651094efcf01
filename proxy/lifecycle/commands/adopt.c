/* adopt.c: LCN ADOPT, which stamps keys that have no stamp. Like any one command it takes one number, so that
 * adopting millions of keys does not make every other key lag by millions. */
#include "lifecycle/commands/lcn.h"
#include "lifecycle/commands/rights.h"
#include "lifecycle/inspect/idle_clock.h"
#include "lifecycle/pass/keyspace.h"
#include "lifecycle/pass/runner.h"
#include "lifecycle/pass/stage.h"

static struct script adopt_script = {.source =
#include "lifecycle/commands/adopt.lua.h"
};

struct adoption {
    int64_t lcn; /* 0 until the first key needs it */
};

static void add_terms(const struct walk *walk, struct words *words)
{
    const struct adoption *adoption = walk->pass->state;
    bool backdate = (walk->pass->options.given & OPTION_BACKDATE) && idle_clock_runs();
    words_add_integer(words, adoption->lcn);
    words_add_integer(words, backdate ? idle_clock_horizon_ms() : 0);
    words_add_text(words, idle_clock_server());
}

static void on_adopted(struct walk *walk, const redisReply *reply)
{
    struct adoption *adoption = walk->pass->state;
    walk->pass->affected += value_integer(value_at(reply, 0));
    walk->pass->skipped += value_integer(value_at(reply, 1));
    adoption->lcn = value_integer(value_at(reply, 2));
}

static const struct stage adopting = {
    .script = &adopt_script,
    .writes = true,
    .add_terms = add_terms,
    .read = on_adopted,
    .then = walk_advance,
};

static void on_listed(struct walk *walk, const redisReply *reply)
{
    keyspace_read(walk, reply);
    stage_run(walk, &adopting, &walk->step.keys);
}

static void step(struct walk *walk)
{
    keyspace_list(walk, on_listed);
}

static const struct pass_kind kind = {
    .name = "adoption",
    .outcome = "stamped",
    .state_size = sizeof(struct adoption),
    .step = step,
};

static void start(struct request *request)
{
    struct options options;
    if (!options_read(request, 2, OPTION_MATCH | OPTION_BACKDATE | OPTION_ASYNC, &options))
        return;
    if ((options.given & OPTION_BACKDATE) && !idle_clock_runs())
        request_fail(request, "ERR BACKDATE " IDLE_CLOCK_MISSING);
    else
        runner_start_command(&kind, &options, request);
}

void lcn_adopt(struct request *request)
{
    rights_require_sweeping(request, start);
}
