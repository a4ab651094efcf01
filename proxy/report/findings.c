#include "report/findings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

static void note_size(struct findings *findings, struct slice key, const struct measurement *measurement)
{
    size_t at = findings->largest_count;
    while (at > 0 && findings->largest[at - 1].measurement.bytes < measurement->bytes)
        at--;
    if (at == LARGEST_SHOWN)
        return;
    findings->largest_count = MIN(findings->largest_count + 1, LARGEST_SHOWN);
    struct large_key *entry = &findings->largest[at];
    memmove(entry + 1, entry, (findings->largest_count - 1 - at) * sizeof *entry);
    *entry = (struct large_key){.name_size = key.size, .measurement = *measurement};
    memcpy(entry->name, key.data, MIN(key.size, LONGEST_NAME_SHOWN));
}

static void note_queue(struct findings *findings, const struct measurement *measurement)
{
    size_t at = 0;
    while (at < findings->queue_system_count &&
           strcmp(findings->queue_systems[at].name, measurement->queue_system) != 0)
        at++;
    if (at == MOST_QUEUE_SYSTEMS)
        return;
    findings->queue_system_count = MAX(findings->queue_system_count, at + 1);
    struct queue_system *system = &findings->queue_systems[at];
    system->name = measurement->queue_system;
    system->amount.keys++;
    system->amount.bytes += measurement->bytes;
}

void findings_add(struct findings *findings, struct slice key, const struct measurement *measurement)
{
    struct family family;
    family_of(key, &family);
    families_add(&findings->families, key, &family, measurement);
    if (!measurement)
        return;
    tally_add_key(&findings->total, measurement);
    note_size(findings, key, measurement);
    if (measurement->queue_system)
        note_queue(findings, measurement);
}

struct other_database *findings_database(struct findings *findings, int db)
{
    size_t at = 0;
    while (at < findings->database_count && findings->databases[at].db < db)
        at++;
    if (at == findings->database_count || findings->databases[at].db != db) {
        size_t later = findings->database_count++ - at, size = sizeof *findings->databases;
        findings->databases = alloc_resize(findings->databases, findings->database_count * size);
        memmove(&findings->databases[at + 1], &findings->databases[at], later * size);
        findings->databases[at] = (struct other_database){.db = db};
    }
    return &findings->databases[at];
}

static void drop_empty_databases(struct findings *findings)
{
    size_t kept = 0;
    for (size_t i = 0; i < findings->database_count; i++)
        if (findings->databases[i].keys > 0)
            findings->databases[kept++] = findings->databases[i];
    findings->database_count = kept;
}

static void add_caveats(struct findings *findings)
{
    struct buffer *out = &findings->caveats;
    const struct tally *total = &findings->total;
    if (findings->left_alone > 0)
        buffer_printf(out, "%" PRId64 " keys in moving slots are left out.\n", findings->left_alone);
    if (findings->is_partial)
        buffer_printf(out, "Keys that your user may not read are left out.\n");
    if (total->all.keys > 0 && total->all.bytes == 0)
        buffer_printf(out, "Sizes are missing, because the proxy may not run MEMORY USAGE on this Redis.\n");
    if (findings->sharing_clocks > 0)
        buffer_printf(out,
                      "%" PRId64 " keys hold a small integer, for which Redis keeps one idle time among all "
                      "keys. They never count as unused: sweep them by OLDER-THAN.\n",
                      findings->sharing_clocks);
    if (total->all.keys > findings->sharing_clocks && !tally_knows(total->by_idle))
        buffer_printf(out,
                      "Redis has no idle times for these keys. It keeps none under an LFU or LRM policy.\n");
    if (tally_knows(total->by_idle) || findings->conditions.unused_for_ms != CONDITION_UNSET)
        buffer_printf(out,
                      "Redis's idle clock wraps after 194 days, so a key that has been unused for longer "
                      "may look recently used.\n");
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct queue_system *)a)->name, ((const struct queue_system *)b)->name);
}

void findings_settle(struct findings *findings, size_t most_families)
{
    findings->rows = families_largest(&findings->families, most_families);
    qsort(findings->queue_systems, findings->queue_system_count, sizeof *findings->queue_systems, by_name);
    drop_empty_databases(findings);
    add_caveats(findings);
}

void findings_free(struct findings *findings)
{
    buffer_free(&findings->caveats);
    families_free(&findings->families);
    free(findings->rows.at);
    free(findings->databases);
}

struct slice large_key_name(const struct large_key *key)
{
    return (struct slice){key->name, MIN(key->name_size, LONGEST_NAME_SHOWN)};
}
