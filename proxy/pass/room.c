#include "pass/room.h"

#include "resp/info.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    FULLEST_PERCENT = 95,
    MARGIN_BYTES = 384 * 1024, /* for what Redis allocates on the way: buffers, scripts and statistics */
    MEGABYTE = 1024 * 1024,
};

#define UNLIMITED (INT64_C(1) << 52)

static void on_memory(struct walk *walk, const redisReply *reply)
{
    struct slice info = value_bytes(reply);
    int64_t most = info_integer(info, "maxmemory");
    int64_t used = info_counted_memory(info);
    if (most > 0)
        walk->step.room = most / 100 * FULLEST_PERCENT - used - MARGIN_BYTES;
    stage_run(walk, walk->step.stage, &walk->step.keys);
}

void room_run(struct walk *walk, const struct stage *stage)
{
    struct step *step = &walk->step;
    step->room = UNLIMITED;
    if (step->keys.count == 0 || (walk->pass->options.given & (OPTION_FORCE | OPTION_DRYRUN))) {
        stage_run(walk, stage, &step->keys);
        return;
    }
    step->stage = stage;
    struct control_call call = {.node = stage_node(walk, stage, &step->keys), .probe = true};
    call.words = WORDS("INFO", "memory");
    walk_send(walk, &call, on_memory);
}

void room_add_term(const struct walk *walk, const struct shortfall *shortfall, struct words *words)
{
    char *term = alloc_printf("%" PRId64 " %" PRId64, walk->step.room, shortfall->keys);
    words_add_text(words, walk->pass->options.given & OPTION_FORCE ? "" : term);
    free(term);
}

void room_read(struct walk *walk, struct shortfall *shortfall, const redisReply *report)
{
    struct pass *pass = walk->pass;
    walk->step.room -= value_integer(value_at(report, 0));
    shortfall->keys += value_integer(value_at(report, 1));
    shortfall->bytes += value_integer(value_at(report, 2));
    shortfall->growth_bytes = MAX(shortfall->growth_bytes, value_integer(value_at(report, 3)));
    if (shortfall->keys == 0 || pass->error != shortfall->said)
        return;
    free(pass->error);
    pass->error = shortfall->said = alloc_printf(
        "OOM stopped before taking Redis past %d%% of maxmemory: the stamps of %" PRId64
        " more keys need about %.1f MB of room below that. Sweep with UNUSED-FOR and UNSTAMPED first, raise "
        "maxmemory, or add FORCE",
        FULLEST_PERCENT, shortfall->keys,
        (double)(shortfall->bytes + shortfall->growth_bytes + MARGIN_BYTES) / MEGABYTE);
}
