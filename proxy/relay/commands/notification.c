#include "relay/commands/notification.h"

/* A channel reads PREFIX, a database's number, "__:" and a subject. */
static const struct kind {
    const char *prefix;
    bool key_in_payload; /* or else in the subject */
    char before_key;     /* the key follows the first of these, if there is such a separator */
} kinds[] = {
    {"__keyspace@", false, 0},           /* KEY */
    {"__keyevent@", true, 0},            /* KEY */
    {"__subkeyspace@", false, 0},        /* KEY */
    {"__subkeyevent@", true, ':'},       /* LENGTH:KEY|FIELDS */
    {"__subkeyspaceitem@", false, 0},    /* KEY, a line break, FIELD */
    {"__subkeyspaceevent@", false, '|'}, /* EVENT|KEY */
};

static const struct kind *kind_of(struct slice channel)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (slice_starts_with(channel, slice_of(kinds[i].prefix)))
            return &kinds[i];
    return NULL;
}

bool notification_read(struct slice channel, struct slice payload, struct slice *key)
{
    const struct kind *kind = kind_of(channel);
    struct slice skipped;
    if (!kind)
        return false;
    slice_split(&channel, ':', &skipped);
    *key = kind->key_in_payload ? payload : channel;
    if (kind->before_key)
        slice_split(key, kind->before_key, &skipped);
    return true;
}

bool notification_may_come_on(struct slice channel)
{
    return kind_of(channel) != NULL || slice_equal(channel, SLICE("__redis__:invalidate"));
}

bool notification_may_match(struct slice pattern)
{
    struct slice literal = {pattern.data, 0};
    while (literal.size < pattern.size && !memchr("*?[\\", pattern.data[literal.size], 4))
        literal.size++;
    for (size_t i = 0; i < COUNT_OF(kinds) && literal.size < pattern.size; i++)
        if (slice_starts_with(slice_of(kinds[i].prefix), literal))
            return true;
    return kind_of(literal) != NULL;
}
