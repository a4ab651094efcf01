/* writers.c: one name shows that the 1042 in user:1042 is an identifier, but only many show it of the alice
 * in user:alice. So whenever the ranking has filled up, and before it is read, the report's tree of families
 * looks at its patterns. Those that the tree folds into one are counted as one from then on. */
#include "admin/writers.h"

#include "admin/excerpt.h"
#include "base/glob.h"
#include "base/loop.h"
#include "relay/relay.h"
#include "report/families.h"
#include "resp/reply_framer.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_FAMILIES = 64,
};

/* A name here is the pattern, user, client name and host, each as a bulk string. */
static struct ranking ranking;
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
    for (const struct ranked *writer = ranking.places; writer < ranking.places + RANKING_SIZE; writer++) {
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

struct ranking *writers_ranking(void)
{
    learn_families();
    for (struct ranked *writer = ranking.places; writer < ranking.places + RANKING_SIZE; writer++) {
        if (writer->total == 0)
            continue;
        struct slice rest = writer->name;
        struct buffer name = {0};
        resp_bulk(&name, widened(take_pattern(&rest)));
        buffer_append(&name, rest);
        if (!slice_equal(buffer_slice(&name), writer->name))
            ranking_rename(&ranking, writer, buffer_slice(&name));
        buffer_free(&name);
    }
    ranking.newcomers = 0;
    return &ranking;
}

void writers_count(const struct request *request, struct slice key, uint64_t weight)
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
        resp_bulk(&name, (struct slice){fields[i].data, MIN(fields[i].size, EXCERPT_LONGEST_WORD)});
    ranking_add(&ranking, buffer_slice(&name), request->db, key, weight);
    buffer_free(&name);
    if (ranking.newcomers > RANKING_SIZE / 2 && loop_now_us() >= next_learning_us) {
        next_learning_us = loop_now_us() + SECOND_US;
        writers_ranking();
    }
}

void writers_write(const struct ranked *writer, int protocol, struct buffer *out)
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
