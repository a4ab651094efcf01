#include "report/tally.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
};

const struct band bands[BAND_COUNT] = {
    {"under 1 minute", "<1m", MINUTE},       {"1 to 60 minutes", "<1h", HOUR},
    {"1 to 24 hours", "<1d", DAY},           {"1 to 7 days", "<7d", 7L * DAY},
    {"7 to 30 days", "<30d", 30L * DAY},     {"30 to 90 days", "<90d", 90L * DAY},
    {"90 to 365 days", "<365d", 365L * DAY}, {"over 365 days", "more", INT64_MAX},
};

const char *const key_type_names[TYPE_COUNT] = {"string", "hash", "list", "set", "zset", "stream", "other"};

static size_t band_of(int64_t seconds)
{
    if (seconds < 0)
        return BAND_UNKNOWN;
    size_t band = 0;
    while (seconds >= bands[band].under_seconds)
        band++;
    return band;
}

static void add(struct amount *amount, struct amount more)
{
    amount->keys += more.keys;
    amount->bytes += more.bytes;
}

void tally_add_key(struct tally *tally, const struct measurement *key)
{
    struct amount one = {1, key->bytes};
    add(&tally->all, one);
    add(&tally->by_type[key->type], one);
    add(&tally->by_age[band_of(key->age_seconds)], one);
    add(&tally->by_idle[band_of(key->idle_seconds)], one);
    if (!key->has_ttl)
        add(&tally->without_ttl, one);
    if (key->rules_would_delete)
        add(&tally->rules_would_free, one);
    if (key->queue_system)
        add(&tally->in_job_queues, one);
}

void tally_add(struct tally *tally, const struct tally *more)
{
    add(&tally->all, more->all);
    add(&tally->without_ttl, more->without_ttl);
    add(&tally->rules_would_free, more->rules_would_free);
    add(&tally->in_job_queues, more->in_job_queues);
    for (size_t type = 0; type < TYPE_COUNT; type++)
        add(&tally->by_type[type], more->by_type[type]);
    for (size_t band = 0; band <= BAND_UNKNOWN; band++) {
        add(&tally->by_age[band], more->by_age[band]);
        add(&tally->by_idle[band], more->by_idle[band]);
    }
}

struct amount tally_stale(const struct tally *tally)
{
    struct amount stale = {0};
    for (size_t band = BAND_FIRST_STALE; band < BAND_COUNT; band++)
        add(&stale, tally->by_idle[band]);
    return stale;
}

bool tally_knows(const struct amount *by_band)
{
    for (size_t band = 0; band < BAND_COUNT; band++)
        if (by_band[band].keys > 0)
            return true;
    return false;
}
