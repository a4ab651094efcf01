#include "admin/sampling.h"

#include "admin/disclosure.h"
#include "admin/excerpt.h"
#include "admin/ranking.h"
#include "admin/writers.h"
#include "base/loop.h"
#include "base/own_prefix.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    EXACT_KEYS_A_SECOND = 1024,
    MOST_KEYS_A_SAMPLE = 64,
    USUAL_COUNT = 10,
    MINUTE_US = 60 * SECOND_US,
};

static struct ranking hot_keys = {.period_us = MINUTE_US / RANKING_PERIODS};

uint64_t sampling_countdown = 1;
static uint64_t gap = 1; /* commands from the last sample to the next */
static uint64_t load;    /* the keys that this second's samples stand for */

/* Random, so that traffic with a fixed rhythm cannot hide between samples. */
static uint64_t random_below(uint64_t limit)
{
    return (uint64_t)lrand48() % limit;
}

static void count_use(const struct request *request, struct slice key, uint64_t weight)
{
    struct buffer name = {0};
    excerpt_append_word((struct slice){key.data, MIN(key.size, RANKING_LONGEST_KEY)}, key.size, &name);
    ranking_add(&hot_keys, buffer_slice(&name), request->db, key, weight);
    buffer_free(&name);
}

/* Returns how many keys it counted. Of a command with very many, it takes a sample in turn. */
static size_t count_keys(const struct request *request, struct args keys,
                         void (*count)(const struct request *, struct slice key, uint64_t weight))
{
    size_t step = 1 + keys.count / MOST_KEYS_A_SAMPLE;
    for (size_t i = random_below(step); i < keys.count; i += step) {
        if (!own_key_is(keys.at[i]))
            count(request, keys.at[i], gap * step);
    }
    return keys.count / step;
}

static void end_second(void *unused)
{
    (void)unused;
    load = 0;
    gap = sampling_countdown = 1;
}

/* Not inlined, so that commands which are not sampled do not pay for its stack frame. */
__attribute__((noinline)) void sampling_take(const struct request *request, const struct command *command,
                                             struct args args)
{
    size_t counted = 0;
    if ((command->flags & (COMMAND_READS | COMMAND_WRITES)) && command_accepts(command, args.count))
        counted = count_keys(request, key_specs_find(&command->keys, args, KEYS_ALL), count_use);
    if (counted > 0 && (command->flags & COMMAND_WRITES))
        count_keys(request, key_specs_find(&command->keys, args, KEYS_WRITTEN), writers_count);
    if (load == 0)
        loop_after(SECOND_US, end_second, NULL);
    load += gap * MAX(counted, 1);
    gap = sampling_countdown = 1 + random_below(1 + 2 * (load / EXACT_KEYS_A_SECOND));
}

static void write_hot_key(const struct ranked *ranked, int protocol, struct buffer *out)
{
    (void)protocol;
    resp_array(out, 2);
    resp_bulk(out, ranked->name);
}

/* `write` encodes all of an element but the count at its end. */
static void answer(struct request *request, struct ranking *ranking,
                   void (*write)(const struct ranked *, int protocol, struct buffer *out))
{
    int64_t wanted = given_integer(request, "count", USUAL_COUNT);
    const struct ranked *order[RANKING_SIZE];
    size_t count = ranking_sort(ranking, order);
    struct disclosure *disclosure = disclosure_begin(request, (size_t)wanted);
    for (size_t i = 0; i < count && !disclosure_is_full(disclosure); i++) {
        struct buffer element = {0};
        write(order[i], request->protocol, &element);
        resp_integer(&element, (int64_t)order[i]->total);
        struct slice key = order[i]->key;
        disclosure_add(disclosure, order[i]->db, (struct args){&key, key.data != NULL}, &element, NULL);
    }
    disclosure_end(disclosure);
}

void sampling_run_hotkeys(struct request *request)
{
    answer(request, &hot_keys, write_hot_key);
}

void sampling_run_writers(struct request *request)
{
    answer(request, writers_ranking(), writers_write);
}
