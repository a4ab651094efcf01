#include "report/findings.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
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

void findings_add(struct findings *findings, struct slice key, const struct family *family,
                  const struct measurement *measurement)
{
    tally_add_key(&findings->total, measurement);
    families_add(&findings->families, key, family, measurement);
    note_size(findings, key, measurement);
}

void findings_settle(struct findings *findings, size_t most_families)
{
    findings->rows = families_largest(&findings->families, most_families);
    queues_settle(&findings->queues);
}

void findings_free(struct findings *findings)
{
    overview_free(&findings->overview);
    buffer_free(&findings->holds);
    families_free(&findings->families);
    free(findings->rows.at);
}

static PRINTF_LIKE(1) struct cell cell_of(const char *format, ...)
{
    struct cell cell;
    va_list values;
    va_start(values, format);
    (void)vsnprintf(cell.text, sizeof cell.text, format, values);
    va_end(values);
    return cell;
}

struct cell cell_of_size(int64_t bytes)
{
    static const char *const units[] = {"B", "KB", "MB", "GB", "TB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    return cell_of("%.*f %s", unit > 0, size, units[unit]);
}

struct cell cell_of_share(int64_t part, int64_t whole)
{
    long percent = lround(100 * (double)part / (double)MAX(whole, 1));
    if (percent == 0 && part > 0)
        return cell_of("<1%%");
    return cell_of("%ld%%", percent == 100 && part < whole ? 99 : percent);
}

struct cell cell_of_types(const struct tally *tally)
{
    struct cell cell = {""};
    for (unsigned listed = 0;;) {
        int next = -1;
        for (int type = 0; type < TYPE_COUNT; type++)
            if (!(listed & 1U << type) &&
                tally->by_type[type].keys > (next < 0 ? 0 : tally->by_type[next].keys))
                next = type;
        if (next < 0)
            return cell;
        cell = cell_of("%s%s%s", cell.text, listed ? ", " : "", key_type_names[next]);
        listed |= 1U << next;
    }
}

struct cell cell_of_seconds(int64_t seconds)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    if (seconds < 0)
        return cell_of("-");
    size_t unit = 0;
    while (seconds < units[unit].seconds && unit + 1 < COUNT_OF(units))
        unit++;
    int64_t count = seconds / units[unit].seconds;
    return cell_of("%" PRId64 " %s%s", count, units[unit].name, count == 1 ? "" : "s");
}

struct slice large_key_name(const struct large_key *key)
{
    return (struct slice){key->name, MIN(key->name_size, LONGEST_NAME_SHOWN)};
}

bool findings_have_conditions(const struct findings *findings)
{
    return conditions_any(&findings->options->conditions);
}

void findings_write_caveats(const struct findings *findings, struct buffer *out)
{
    if (findings->left_alone > 0)
        buffer_printf(out, "%" PRId64 " keys in moving slots are left out.\n", findings->left_alone);
    if (findings->is_partial)
        buffer_printf(out, "Keys that your user may not read are left out.\n");
    if (findings->total.all.keys > 0 && findings->total.all.bytes == 0)
        buffer_printf(out, "Sizes are missing, because the proxy may not run MEMORY USAGE on this Redis.\n");
    if (findings->total.all.keys > 0 && !tally_knows(findings->total.by_idle))
        buffer_printf(out,
                      "Redis has no idle times for these keys. It keeps none under an LFU or LRM policy.\n");
    if (buffer_size(&findings->holds) > 0)
        buffer_printf(out, "Deleting is held back: %.*s\n", (int)buffer_size(&findings->holds),
                      buffer_slice(&findings->holds).data);
}

const struct family_row *findings_first_to_sweep(const struct findings *findings)
{
    const struct family_row *best = NULL;
    for (const struct family_row *row = findings->rows.at; row < findings->rows.at + findings->rows.count;
         row++)
        if (!row->overlaps && !queues_hold(&findings->queues, &row->family) &&
            tally_stale(&row->tally).bytes > (best ? tally_stale(&best->tally).bytes : 0))
            best = row;
    return best;
}
