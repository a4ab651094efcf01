#include "archive/catalog.h"

#include "coord/shared.h"
#include "settings/settings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* An entry's name is "SERIES DB PASS", and its value "TIME RETENTION PROXY HOST PATH". */
#define SECTION "archives"

enum {
    MOST_PASSES_A_SERIES = 16, /* in each database */
};

struct adding {
    void (*done)(void *context, const char *error);
    void *context;
};

static bool take_text(struct slice *rest, struct slice *text, size_t most)
{
    return slice_split(rest, ' ', text) && text->size > 0 && text->size <= most;
}

static bool take_number(struct slice *rest, int64_t *number)
{
    struct slice text;
    return slice_split(rest, ' ', &text) && slice_to_integer(text, number) && *number >= 0;
}

static bool read_entry(const struct shared_entry *entry, struct listed_pass *listed)
{
    struct slice name = entry->name, value = entry->value, series, pass, proxy, host;
    int64_t db;
    *listed = (struct listed_pass){0};
    if (!take_text(&name, &series, RANDOM_ID_SIZE - 1) || !take_number(&name, &db) ||
        !take_text(&name, &pass, RANDOM_ID_SIZE - 1) || !take_number(&value, &listed->origin.at_ms) ||
        !take_number(&value, &listed->retention_ms) || !take_text(&value, &proxy, RANDOM_ID_SIZE - 1) ||
        !slice_split(&value, ' ', &host) || value.size == 0 || value.data[0] != '/')
        return false;
    memcpy(listed->origin.series, series.data, series.size);
    memcpy(listed->origin.pass, pass.data, pass.size);
    listed->origin.db = (int)db;
    listed->proxy = alloc_copy(proxy.data, proxy.size);
    listed->host = alloc_copy(host.data, host.size);
    listed->path = alloc_copy(value.data, value.size);
    return true;
}

static void free_listed(struct listed_pass *listed)
{
    free(listed->proxy);
    free(listed->host);
    free(listed->path);
}

static int by_series(const struct batch_origin *first, const struct batch_origin *second)
{
    int order = strcmp(first->series, second->series);
    return order ? order : first->db - second->db;
}

static int by_series_and_time(const void *a, const void *b)
{
    const struct listed_pass *first = a, *second = b;
    int order = by_series(&first->origin, &second->origin);
    return order
               ? order
               : (first->origin.at_ms > second->origin.at_ms) - (first->origin.at_ms < second->origin.at_ms);
}

struct catalog catalog_read(int db, int64_t after_ms)
{
    struct catalog catalog = {0};
    for (const struct shared_entry *entry = shared_first(SECTION); entry; entry = shared_next(entry)) {
        struct listed_pass listed;
        if (!read_entry(entry, &listed))
            continue;
        if ((db != CATALOG_EVERY_DB && listed.origin.db != db) ||
            listed.origin.at_ms + CATALOG_TIME_SLACK_MS < after_ms) {
            free_listed(&listed);
            continue;
        }
        catalog.at = alloc_resize(catalog.at, (catalog.count + 1) * sizeof listed);
        catalog.at[catalog.count++] = listed;
    }
    if (catalog.count > 0)
        qsort(catalog.at, catalog.count, sizeof *catalog.at, by_series_and_time);
    for (size_t i = 0; i + MOST_PASSES_A_SERIES <= catalog.count; i++)
        catalog.at[i].stands_for_more =
            by_series(&catalog.at[i].origin, &catalog.at[i + MOST_PASSES_A_SERIES - 1].origin) == 0;
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++)
        free_listed(&catalog->at[i]);
    free(catalog->at);
    *catalog = (struct catalog){0};
}

static struct slice name_of(const struct batch_origin *origin)
{
    return slice_of(alloc_printf("%s %d %s", origin->series, origin->db, origin->pass));
}

static void write_entry(const struct batch_origin *origin, const char *proxy, const char *path,
                        shared_done done, void *context)
{
    int64_t retention_ms = settings->sweep_archive_retention_ms;
    char *value = alloc_printf("%" PRId64 " %" PRId64 " %s %s %s", origin->at_ms, retention_ms, proxy,
                               identity_own()->host.data, path);
    int64_t for_ms = origin->at_ms + CATALOG_TIME_SLACK_MS + retention_ms - shared_now_ms();
    struct shared_change change = {SECTION, name_of(origin), slice_of(value), .for_ms = MAX(for_ms, 1)};
    shared_write(&change, 1, done, context);
    free((char *)change.name.data);
    free(value);
}

/* Leaves room for one more pass in the series. */
static void drop_oldest(const struct batch_origin *origin)
{
    struct catalog catalog = catalog_read(origin->db, 0);
    ARRAY_FOREACH (const struct listed_pass, listed, catalog.at, catalog.count) {
        if (!listed->stands_for_more || by_series(&listed->origin, origin) != 0)
            continue;
        struct shared_change change = {SECTION, name_of(&listed->origin), .removes = true};
        shared_write(&change, 1, NULL, NULL);
        free((char *)change.name.data);
    }
    catalog_free(&catalog);
}

static void on_added(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct adding adding = *(struct adding *)context;
    free(context);
    adding.done(adding.context, error);
}

void catalog_add(const struct batch_origin *origin, const char *path,
                 void (*done)(void *context, const char *error), void *context)
{
    struct slice name = name_of(origin);
    const struct shared_entry *entry = shared_find(SECTION, name);
    free((char *)name.data);
    if (entry && origin->at_ms <= strtoll(entry->value.data, NULL, 10) + CATALOG_TIME_SLACK_MS) {
        done(context, NULL);
        return;
    }
    struct adding *adding = alloc_zeroed(sizeof *adding);
    *adding = (struct adding){done, context};
    write_entry(origin, identity_own()->id.data, path, on_added, adding);
    if (!entry)
        drop_oldest(origin);
}

void catalog_prolong(const struct listed_pass *listed)
{
    if (listed->retention_ms < settings->sweep_archive_retention_ms)
        write_entry(&listed->origin, listed->proxy, listed->path, NULL, NULL);
}
