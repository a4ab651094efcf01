/* adopt.c: LCN ADOPT, which stamps keys that have no stamp. Like any one command it takes one number, so that
 * adopting millions of keys does not make every other key lag by millions. */
#include "lifecycle/idle_clock.h"
#include "lifecycle/lcn.h"
#include "lifecycle/lifecycle.h"
#include "lifecycle/walk.h"

static struct script adopt_script = {.source =
#include "lifecycle/adopt.lua.h"
};

static void adopt_keys(struct walk *walk);

static void on_adopted(struct walk *walk, const redisReply *reply)
{
    walk->pass->affected += value_integer(value_at(reply, 0));
    walk->pass->skipped += value_integer(value_at(reply, 1));
    walk->pass->number = value_integer(value_at(reply, 2));
    batch_drop_first(&walk->keys, batch_step_count(&walk->keys));
    adopt_keys(walk);
}

static void adopt_keys(struct walk *walk)
{
    if (walk->keys.count == 0) {
        walk_advance(walk);
        return;
    }
    bool backdate = (walk->pass->options.given & OPTION_BACKDATE) && idle_clock_runs();
    struct own_call call = {.script = &adopt_script};
    words_add_integer(&call.words, walk->pass->number);
    words_add_integer(&call.words, backdate ? idle_clock_horizon_ms() : 0);
    batch_encode(&walk->keys, batch_step_count(&walk->keys), &call.words);
    idle_clock_vouch(&call);
    walk_send(walk, &call, on_adopted);
}

static void step(struct walk *walk)
{
    walk_list_keys(walk, adopt_keys);
}

static void start(struct request *request)
{
    static const struct pass_kind kind = {.name = "adoption", .outcome = "stamped", .step = step};
    struct options options;
    if (!options_read(request, 2, OPTION_MATCH | OPTION_BACKDATE | OPTION_ASYNC, &options))
        return;
    if ((options.given & OPTION_BACKDATE) && !idle_clock_runs())
        request_fail(request, "ERR BACKDATE " IDLE_CLOCK_MISSING);
    else
        pass_run_command(&kind, &options, request, NULL);
}

void lcn_adopt(struct request *request)
{
    struct words right = lifecycle_sweep_right();
    verb_require(request, &right, start);
}
