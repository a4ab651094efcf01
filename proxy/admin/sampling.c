#include "admin/sampling.h"

#include "admin/disclosure.h"
#include "admin/ranking.h"
#include "base/glob.h"
#include "base/loop.h"
#include "base/own_prefix.h"
#include "relay/relay.h"
#include "report/families.h"
#include "resp/reply_framer.h"
#include "verb/verb.h"

#include <stdlib.h>
#include <sys/param.h>

/* Who writes which family of keys. A family is a glob such as user:*:cart, as in LCN REPORT. */

/* One name shows that the 1042 in user:1042 is an identifier, but only many show it of the alice
 * in user:alice. So whenever the ranking has filled up, and before it is read, the report's tree of families
 * looks at its patterns. Those that the tree folds into one are counted as one from then on. */

enum {
    MOST_FAMILIES = 64,
};

/* A name here is the pattern, user, client name and host, each as a bulk string. */
static struct ranking writers;
static struct family_rows known;
static int64_t next_learning_us;

static size_t colons_in(struct slice glob)
{
    size_t count = 0;
    for (size_t i = 0; i < glob.size; i++)
        count += glob.data[i] == ':';
    return count;
}

/* The narrowest known family that this one is part of, or else itself. user:* does not stand for user:*:cart.
 */
static struct slice widened(struct slice narrow)
{
    struct slice best = {0};
    size_t colons = colons_in(narrow);
    for (size_t i = 0; i < known.count; i++) {
        struct slice wide = family_glob(&known.at[i].family);
        if (slice_equal(wide, narrow))
            return narrow;
        if (wide.size > best.size && glob_match(wide, narrow) && colons_in(wide) == colons)
            best = wide;
    }
    return best.data ? best : narrow;
}

static struct slice take_pattern(struct slice *name)
{
    struct slice field;
    return frame_next(name, &field) ? frame_text(field) : SLICE("");
}

static void learn_families(void)
{
    struct families families = {0};
    ARRAY_FOREACH (const struct ranked, writer, writers.places, RANKING_SIZE) {
        if (writer->total == 0)
            continue;
        struct slice rest = writer->name, pattern = take_pattern(&rest);
        struct family family = {.size = pattern.size};
        memcpy(family.glob, pattern.data, pattern.size);
        families_add(&families, pattern, &family, &(struct measurement){.bytes = (int64_t)writer->total});
    }
    free(known.at);
    known = families_largest(&families, MOST_FAMILIES);
    families_free(&families);
}

static struct ranking *writers_ranking(void)
{
    learn_families();
    ARRAY_FOREACH (struct ranked, writer, writers.places, RANKING_SIZE) {
        if (writer->total == 0)
            continue;
        struct slice rest = writer->name;
        struct buffer name = {0};
        resp_bulk(&name, widened(take_pattern(&rest)));
        buffer_append(&name, rest);
        if (!slice_equal(buffer_slice(&name), writer->name))
            ranking_rename(&writers, writer, buffer_slice(&name));
        buffer_free(&name);
    }
    writers.newcomers = 0;
    return &writers;
}

static void writers_count(const struct request *request, struct slice key, uint64_t weight)
{
    struct family family;
    family_of(key, &family);
    struct client_identity client = relay_identity(request);
    const char *port = memrchr(client.address.data, ':', client.address.size);
    struct slice host = {client.address.data,
                         port ? (size_t)(port - client.address.data) : client.address.size};
    struct slice fields[] = {widened(family_glob(&family)), client.user, client.name, host};
    struct buffer name = {0};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        resp_bulk(&name, (struct slice){fields[i].data, MIN(fields[i].size, LONGEST_SHOWN_WORD)});
    ranking_add(&writers, buffer_slice(&name), request->db, key, weight);
    buffer_free(&name);
    if (writers.newcomers > RANKING_SIZE / 2 && loop_now_us() >= next_learning_us) {
        next_learning_us = loop_now_us() + SECOND_US;
        writers_ranking();
    }
}

/* Encodes a writer's map, all but the count at its end. */
static void writers_write(const struct ranked *writer, int protocol, struct buffer *out)
{
    static const char *const field_names[] = {"pattern", "user", "name", "host"};
    resp_map(out, protocol, COUNT_OF(field_names) + 1);
    struct slice fields = writer->name, field;
    for (size_t i = 0; i < COUNT_OF(field_names) && frame_next(&fields, &field); i++) {
        resp_bulk_text(out, field_names[i]);
        buffer_append(out, field);
    }
    resp_bulk_text(out, "writes");
}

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
    disclosure_append_word((struct slice){key.data, MIN(key.size, RANKING_LONGEST_KEY)}, key.size, &name);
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
