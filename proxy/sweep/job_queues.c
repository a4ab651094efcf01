/* job_queues.c: how each system names its keys.
 *
 * Some names speak for themselves, as "rq:job:7" does. Others, such as "shop:retry" or "jobs:video:3", are a
 * queue's only beside its other keys, the markers. A look at a key notes the markers that it needs; one call
 * to each master asks for those of a whole batch; and the look is repeated until it needs no more. */
#include "sweep/job_queues.h"

#include "base/gather.h"
#include "base/glob.h"
#include "settings/line.h"
#include "upstream/control.h"

#include <ctype.h>
#include <stdlib.h>
#include <uthash.h>

enum {
    LONGEST_PREFIX = 256, /* with the queue's own name */
    MOST_PREFIXES = 6,    /* that are tried in one name */
    MARKERS_A_CALL = 1000,
    CONVINCING = 3, /* points */
};

#define KOMBU_SEPARATOR "\x06\x16"

static struct script markers_script = {.source =
#include "sweep/job_queues.lua.h"
};

/* Asking for markers */

struct marker {
    UT_hash_handle hh;
    struct node *node; /* NULL until it has been asked for */
    enum key_type type;
    struct buffer members; /* of a binding, each followed by a newline */
    bool hides_members;
    size_t size;
    char name[];
};

struct search {
    struct queue_key *keys;
    size_t count;
    int db;
    bool is_paced;
    job_queues_done done;
    void *context;

    struct marker *markers;
    enum {
        BINDINGS_UNASKED,
        BINDINGS_LISTED,
        BINDINGS_TOO_MANY,
    } bindings_state;
    struct args bindings;
    struct gather gather;
    char *error;
};

struct question {
    struct search *search;
    size_t count;
    struct marker *markers[MARKERS_A_CALL];
};

/* Until Redis has answered, a marker counts as missing. */
static const struct marker *marker_at(struct search *search, struct slice prefix, const char *word,
                                      struct slice rest)
{
    char name[2 * LONGEST_PREFIX + 64];
    char *end = mempcpy(stpcpy(mempcpy(name, prefix.data, prefix.size), word), rest.data, rest.size);
    size_t size = (size_t)(end - name);
    struct marker *marker;
    HASH_FIND(hh, search->markers, name, size, marker);
    if (!marker) {
        marker = alloc_zeroed(sizeof *marker + size);
        marker->type = TYPE_NONE;
        marker->size = size;
        memcpy(marker->name, name, size);
        HASH_ADD(hh, search->markers, name, size, marker);
    }
    return marker;
}

static enum key_type type_at(struct search *search, struct slice prefix, const char *word)
{
    return marker_at(search, prefix, word, SLICE(""))->type;
}

/* Reading names */

static struct slice start_of(struct slice name, size_t size)
{
    return (struct slice){name.data, size};
}

static bool follows(struct slice name, size_t at, const char *separators)
{
    return at == 0 || (name.data[at - 1] != '\0' && strchr(separators, name.data[at - 1]));
}

static bool ends_with(struct slice name, const char *end)
{
    size_t size = strlen(end);
    return name.size >= size && memcmp(name.data + name.size - size, end, size) == 0;
}

/* Whether it reads like "user:42:", and so more like one of many records than like an application's name. */
static bool has_identifier(struct slice text)
{
    size_t digits = 0;
    for (size_t i = 0; i < text.size; i++)
        if (isdigit((unsigned char)text.data[i]))
            digits += follows(text, i, ":{") ? 4 : 1;
    return digits >= 4;
}

static bool claim(struct queue_key *key, const char *system, size_t at, size_t size)
{
    key->system = system;
    key->word = (struct slice){key->name.data + at, size};
    return true;
}

/* Names that speak for themselves, under any prefix */

static const struct {
    const char *system, *word;
    const char *after;  /* the bytes that a prefix may end in, or NULL for any */
    const char *rest;   /* a glob for what follows the word */
    unsigned type_mask; /* 0 for any type */
} telling_names[] = {
    {"BullMQ", "bull", ":{_-", ":*:*", 0},
    {"BullMQ", "bull", "{:_-", "}:*:*", 0},
    {"RQ", "rq", ":", ":job:*", 0},
    {"RQ", "rq", ":", ":queue[:s]*", 0},
    {"RQ", "rq", ":", ":schedule[dr][-:]*", 0},
    {"RQ", "rq", ":", ":wip:*", 0},
    {"RQ", "rq", ":", ":deferred:*", 0},
    {"RQ", "rq", ":", ":failed:*", 0},
    {"RQ", "rq", ":", ":finished:*", 0},
    {"RQ", "rq", ":", ":canceled:*", 0},
    {"RQ", "rq", ":", ":results:*", 0},
    {"RQ", "rq", ":", ":execution*", 0},
    {"RQ", "rq", ":", ":group*", 0},
    {"RQ", "rq", ":", ":worker*", 0},
    {"RQ", "rq", ":", ":suspended", 0},
    {"asynq", "asynq", ":", ":*", 0},
    {"Resque", "resque", ":{_-", ":*", 0},
    {"Resque", "resque", ":{_-", "}:*", 0},
    {"Resque", "delayed_queue_schedule", ":", "", 0},
    {"Celery", "_kombu", NULL, ".binding.*", 0},
    {"Celery", "unacked_index", NULL, "", 0},
    {"Celery", "unacked_mutex", NULL, "", 0},
    {"Laravel", "queues", NULL, ":*:delayed", 0},
    {"Laravel", "queues", NULL, ":*:reserved", 0},
    {"Laravel", "queues", NULL, ":*:notify", 0},
    {"Laravel", "queues", NULL, ":*", 1 << TYPE_LIST},
    {"Laravel", "_horizon", NULL, ":*", 0},
};

static bool tells_at(struct queue_key *key, size_t at)
{
    struct slice tail = slice_from(key->name, at);
    for (size_t i = 0; i < COUNT_OF(telling_names); i++) {
        if (telling_names[i].word[0] != tail.data[0])
            continue;
        struct slice word = slice_of(telling_names[i].word);
        if (slice_starts_with(tail, word) &&
            (!telling_names[i].after || follows(key->name, at, telling_names[i].after)) &&
            (!telling_names[i].type_mask || telling_names[i].type_mask & 1U << key->type) &&
            glob_match(slice_of(telling_names[i].rest), slice_from(tail, word.size)))
            return claim(key, telling_names[i].system, at, word.size);
    }
    return false;
}

static bool has_telling_name(struct queue_key *key)
{
    /* This runs for every key of a report, so most places are settled by two bytes. */
    static bool starts_word[256][256];
    for (size_t i = starts_word['r']['q'] ? COUNT_OF(telling_names) : 0; i < COUNT_OF(telling_names); i++)
        starts_word[(int)telling_names[i].word[0]][(int)telling_names[i].word[1]] = true;
    const unsigned char *name = (const unsigned char *)key->name.data;
    for (size_t at = 0; at + 1 < key->name.size && at <= LONGEST_PREFIX; at++)
        if (starts_word[name[at]][name[at + 1]] && tells_at(key, at))
            return true;
    return false;
}

/* Names that convince together. Each key that exists under one prefix adds its points. */

struct sign {
    const char *word; /* ends the name, unless it ends in a colon; NULL ends a list */
    enum key_type type;
    int points;
    int bonus; /* if it has its type, and the prefix has no identifier */
};

/* Resque under a namespace of its own has the same layout, and is taken for Sidekiq. */
static const struct sign sidekiq_signs[] = {
    {"queue:", TYPE_LIST, 2, 1},
    {"queues", TYPE_SET, 2, 1},
    {"schedule", TYPE_ZSET, 1, 2},
    {"retry", TYPE_ZSET, 1, 2},
    {"dead", TYPE_ZSET, 1, 2},
    {"processes", TYPE_SET, 1, 0},
    {"stat:processed", TYPE_STRING, 2, 0},
    {"stat:failed", TYPE_STRING, 1, 0},
    {"failed", TYPE_LIST, 0, 1},
    {"delayed:", TYPE_LIST, 0, 1},
    {"timestamps:", TYPE_SET, 0, 1},
    {"delayed_queue_schedule", TYPE_ZSET, 2, 0},
    {0},
};

static const struct sign celery_signs[] = {
    {"celery", TYPE_LIST, 1, 2},
    {"unacked", TYPE_HASH, 1, 1},
    {"unacked_index", TYPE_ZSET, 2, 0},
    {KOMBU_BINDING "celery", TYPE_SET, 2, 0},
    {0},
};

enum {
    FIRST_BULL_STATE = 3, /* from here on the signs are the keys that list jobs */
};

/* The prefix ends in the queue's name. Bull has the same layout, without `meta` and `events`. */
static const struct sign bull_signs[] = {
    {"id", TYPE_STRING, 1, 0},
    {"meta", TYPE_HASH, 1, 0},
    {"stalled-check", TYPE_STRING, 2, 0},
    {"events", TYPE_STREAM, 1, 1},
    {"wait", TYPE_LIST, 1, 1},
    {"paused", TYPE_LIST, 1, 1},
    {"active", TYPE_LIST, 1, 1},
    {"delayed", TYPE_ZSET, 1, 1},
    {"prioritized", TYPE_ZSET, 1, 1},
    {"waiting-children", TYPE_ZSET, 1, 1},
    {"repeat", TYPE_ZSET, 1, 1},
    {"completed", TYPE_ZSET, 1, 1},
    {"failed", TYPE_ZSET, 1, 1},
    {0},
};

/* Among the many records with an identifier some will look like a queue, so there each type must be right. */
static int points_of(const struct sign *sign, enum key_type type, bool is_plain)
{
    if (type == sign->type)
        return sign->points + (is_plain ? sign->bonus : 0);
    return type != TYPE_NONE && is_plain ? sign->points : 0;
}

static int points_beside(struct search *search, const struct sign *signs, const struct sign *besides,
                         struct slice prefix, bool is_plain)
{
    int points = 0;
    for (const struct sign *sign = signs; sign->word; sign++)
        if (sign != besides && !ends_with(slice_of(sign->word), ":"))
            points += points_of(sign, type_at(search, prefix, sign->word), is_plain);
    return points;
}

/* Where the sign's word starts in the name, or -1. */
static ssize_t place_of(const struct sign *sign, struct slice name, const char *separators)
{
    struct slice word = slice_of(sign->word);
    const char *found = NULL;
    if (ends_with(word, ":"))
        found = memmem(name.data, name.size, word.data, word.size);
    else if (ends_with(name, sign->word))
        found = name.data + name.size - word.size;
    ssize_t at = found ? found - name.data : -1;
    return at >= 0 && at <= LONGEST_PREFIX && follows(name, (size_t)at, separators) ? at : -1;
}

static bool has_convincing_signs(struct search *search, struct queue_key *key, const char *system,
                                 const struct sign *signs, const char *separators)
{
    for (const struct sign *sign = signs; sign->word; sign++) {
        ssize_t at = place_of(sign, key->name, separators);
        if (at < 0)
            continue;
        struct slice prefix = start_of(key->name, (size_t)at), word = slice_of(sign->word);
        bool is_plain = !has_identifier(prefix);
        int points = points_of(sign, key->type, is_plain);
        if (points == 0 && key->type != sign->type)
            continue;
        if (points >= CONVINCING ||
            points + points_beside(search, signs, sign, prefix, is_plain) >= CONVINCING)
            return claim(key, system, (size_t)at, word.size - ends_with(word, ":"));
    }
    return false;
}

/* A queue that has had a job has an `id`, and BullMQ's a `meta` from the start. Asking for those first spares
 * other keys the long list. */
static bool is_bull_queue(struct search *search, struct slice prefix, enum key_type type, struct slice rest)
{
    if (!has_identifier(prefix))
        return (type_at(search, prefix, "id") != TYPE_NONE || type_at(search, prefix, "meta") != TYPE_NONE) &&
               points_beside(search, bull_signs, NULL, prefix, true) >= CONVINCING;
    return (type != TYPE_STRING || slice_equal(rest, SLICE("id"))) &&
           type_at(search, prefix, "id") == TYPE_STRING &&
           points_beside(search, bull_signs + FIRST_BULL_STATE, NULL, prefix, false) > 0;
}

/* "prefix:queue:anything", where both the prefix and the rest may have colons of their own. */
static bool is_under_bull_queue(struct search *search, struct queue_key *key)
{
    size_t queue_at = 0, tried = 0;
    for (size_t i = 0; i < key->name.size && i < LONGEST_PREFIX && tried < MOST_PREFIXES; i++) {
        if (key->name.data[i] != ':')
            continue;
        if (queue_at > 0 && i > queue_at) {
            tried++;
            if (is_bull_queue(search, start_of(key->name, i + 1), key->type, slice_from(key->name, i + 1)))
                return claim(key, "BullMQ", queue_at, i - queue_at);
        }
        queue_at = i + 1;
    }
    return false;
}

/* A binding names a queue by its own name, or among its members. Both follow the binding's prefix. */
static bool is_bound_by(struct search *search, struct slice binding, struct slice name, size_t *at)
{
    *at = (size_t)((const char *)memmem(binding.data, binding.size, KOMBU_BINDING, strlen(KOMBU_BINDING)) -
                   binding.data);
    if (!slice_starts_with(name, start_of(binding, *at)))
        return false;
    struct slice queue = slice_from(name, *at);
    const struct marker *marker = marker_at(search, binding, "", SLICE(""));
    bool is_bound =
        marker->hides_members || slice_equal(queue, slice_from(binding, *at + strlen(KOMBU_BINDING)));
    for (struct slice rest = buffer_slice(&marker->members), member; slice_split(&rest, '\n', &member);)
        is_bound |= slice_equal(member, queue);
    return is_bound;
}

/* A queue has a list for each priority, whose number follows a separator. */
static struct slice without_priority(struct slice name)
{
    if (name.size < 3 || !isdigit((unsigned char)name.data[name.size - 1]))
        return name;
    struct slice start = start_of(name, name.size - 1);
    if (ends_with(start, KOMBU_SEPARATOR))
        return start_of(name, start.size - strlen(KOMBU_SEPARATOR));
    return ends_with(start, ":") ? start_of(name, start.size - 1) : name;
}

static bool is_celery_list(struct search *search, struct queue_key *key)
{
    bool is_list = key->type == TYPE_LIST;
    struct slice name = is_list ? without_priority(key->name) : key->name;
    if (name.size == 0 || name.size > LONGEST_PREFIX)
        return false;
    bool may_have_own_binding = is_list || !has_identifier(name);
    if (may_have_own_binding && marker_at(search, SLICE(""), KOMBU_BINDING, name)->type != TYPE_NONE)
        return claim(key, "Celery", 0, name.size);
    for (size_t i = 0, at; is_list && i < search->bindings.count; i++)
        if (is_bound_by(search, search->bindings.at[i], name, &at))
            return claim(key, "Celery", at, name.size - at);
    return is_list && search->bindings_state == BINDINGS_TOO_MANY && claim(key, "Celery", 0, name.size);
}

static bool look_at(struct search *search, struct queue_key *key)
{
    return has_telling_name(key) || is_under_bull_queue(search, key) ||
           has_convincing_signs(search, key, "Sidekiq", sidekiq_signs, ":") ||
           has_convincing_signs(search, key, "Celery", celery_signs, ":_.-}/") || is_celery_list(search, key);
}

/* The rounds */

/* A member of a binding is a routing key, a pattern and a queue. */
static void read_marker(struct marker *marker, const redisReply *found)
{
    const redisReply *members = value_at(found, 2);
    marker->type = (enum key_type)value_integer(value_at(found, 1));
    marker->hides_members = members && members->type != REDIS_REPLY_ARRAY;
    for (size_t i = 0; i < value_count(members); i++) {
        struct slice member = value_bytes(value_at(members, i));
        const char *last = memrchr(member.data, KOMBU_SEPARATOR[1], member.size);
        buffer_append(&marker->members, slice_from(member, last ? (size_t)(last + 1 - member.data) : 0));
        buffer_append(&marker->members, SLICE("\n"));
    }
}

static void on_markers(void *context, const redisReply *reply)
{
    struct question *question = context;
    struct search *search = question->search;
    if (value_is_error(reply) && !search->error)
        search->error = alloc_printf("%s", reply->str);
    for (size_t i = 0; i < value_count(reply); i++)
        read_marker(question->markers[value_integer(value_at(value_at(reply, i), 0))], value_at(reply, i));
    free(question);
    gather_arrive(&search->gather);
}

/* Asks for this marker, and for later ones of the same master. */
static void ask_from(struct search *search, struct marker *marker)
{
    struct control_call call = {.script = &markers_script, .db = search->db, .slot = NO_SLOT, .probe = true};
    struct question *question = alloc_zeroed(sizeof *question);
    question->search = search;
    for (; marker && question->count < MARKERS_A_CALL; marker = marker->hh.next) {
        struct slice name = {marker->name, marker->size};
        struct node *node = marker->node ? NULL : topology_node(topology_slot(name));
        if (!node || (call.node && node != call.node))
            continue;
        marker->node = call.node = node;
        question->markers[question->count++] = marker;
        words_add(&call.words, name);
    }
    gather_expect(&search->gather);
    words_add_integer(&call.words, topology_is_cluster());
    control_send(&call, on_markers, question);
}

static void finish(struct search *search)
{
    struct marker *marker = search->markers, *next;
    HASH_CLEAR(hh, search->markers);
    for (; marker; marker = next) {
        next = marker->hh.next;
        buffer_free(&marker->members);
        free(marker);
    }
    line_free(&search->bindings);
    search->done(search->context, search->error);
    free(search->error);
    free(search);
}

static bool has_any_marker(const struct search *search)
{
    const struct marker *marker = search->markers;
    while (marker && marker->type == TYPE_NONE)
        marker = marker->hh.next;
    return marker != NULL;
}

static bool has_unclaimed_list(const struct search *search)
{
    for (size_t i = 0; i < search->count; i++)
        if (search->keys[i].type == TYPE_LIST && !search->keys[i].system)
            return true;
    return false;
}

static void take_round(struct search *search, bool has_news);

/* With no marker found, another look would only repeat the last. */
static void on_all_markers(struct gather *gather)
{
    struct search *search = CONTAINER_OF(gather, struct search, gather);
    take_round(search, has_any_marker(search));
}

static void on_bindings(void *context, struct args bindings, bool are_all, const char *error)
{
    struct search *search = context;
    search->bindings_state = are_all ? BINDINGS_LISTED : BINDINGS_TOO_MANY;
    search->error = error ? alloc_printf("%s", error) : NULL;
    for (size_t i = 0; i < bindings.count; i++)
        line_add(&search->bindings, bindings.at[i]);
    take_round(search, bindings.count > 0);
}

/* Celery's bindings come last, since finding them takes a pass. */
static void take_round(struct search *search, bool has_news)
{
    size_t asked = HASH_COUNT(search->markers);
    for (size_t i = 0; has_news && !search->error && i < search->count; i++)
        if (!search->keys[i].system)
            look_at(search, &search->keys[i]);
    if (HASH_COUNT(search->markers) > asked) {
        gather_begin(&search->gather, on_all_markers);
        for (struct marker *marker = search->markers; marker; marker = marker->hh.next)
            if (!marker->node)
                ask_from(search, marker);
        gather_end(&search->gather);
    } else if (!search->error && search->bindings_state == BINDINGS_UNASKED && has_unclaimed_list(search)) {
        celery_find_bindings(search->db, search->is_paced, on_bindings, search);
    } else {
        finish(search);
    }
}

void job_queues_recognise(struct queue_key *keys, size_t count, int db, job_queues_done done, void *context)
{
    struct search *search = alloc_zeroed(sizeof *search);
    *search = (struct search){.keys = keys, .count = count, .db = db, .done = done, .context = context};
    take_round(search, true);
}

/* Patterns */

/* A pattern spells out a byte if it no longer matches once that byte is another. Counting characters would
 * let "*:session:*" take the jobs of the queue "bull:session". */
bool job_queues_is_named_by(const struct queue_key *key, struct slice pattern)
{
    char *changed = alloc_copy(key->name.data, key->name.size);
    size_t first = (size_t)(key->word.data - key->name.data);
    bool is_named = true;
    for (size_t i = first; is_named && i < first + key->word.size; i++) {
        changed[i] = (char)~changed[i];
        is_named = !isalnum((unsigned char)key->name.data[i]) ||
                   !glob_match(pattern, (struct slice){changed, key->name.size});
        changed[i] = key->name.data[i];
    }
    free(changed);
    return is_named;
}

void job_queues_write_glob(const struct queue_key *key, struct buffer *out)
{
    struct slice name = key->name;
    size_t end = (size_t)(key->word.data - name.data) + key->word.size;
    while (end < name.size && follows(name, end + 1, "}:."))
        end++;
    for (size_t i = 0; i < end; i++) {
        if (follows(name, i + 1, "*?[]\\"))
            buffer_append(out, SLICE("\\"));
        buffer_append(out, (struct slice){name.data + i, 1});
    }
    if (end < name.size)
        buffer_append(out, SLICE("*"));
}
