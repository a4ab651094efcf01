#include "report/page.h"

#include "base/glob.h"
#include "settings/line.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

/* Cells */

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

/* Only none is 0% and only all is 100%, since people act on those. */
static struct cell cell_of_share(int64_t part, int64_t whole)
{
    long percent = lround(100 * (double)part / (double)MAX(whole, 1));
    if (percent == 0 && part > 0)
        return cell_of("<1%%");
    return cell_of("%ld%%", percent == 100 && part < whole ? 99 : percent);
}

/* As "hash, list", with the commonest first. */
static struct cell cell_of_types(const struct tally *tally)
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

static struct cell cell_of_seconds(int64_t seconds)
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

static struct cell cell_of_count(int64_t count)
{
    return cell_of("%" PRId64, count);
}

const char *page_band_label(size_t band, enum bar_kind kind)
{
    return band != BAND_UNKNOWN ? bands[band].label : kind == BARS_OF_AGE ? "no stamp" : "not known";
}

int64_t bar_bytes(struct bar bar)
{
    int64_t bytes = 0;
    for (size_t band = bar.first; band < bar.end; band++)
        bytes += bar.by_band[band].bytes;
    return bytes;
}

/* The top of the page */

static void write_scope(const struct findings *findings, struct buffer *out)
{
    char date[32];
    time_t seconds = findings->now_ms / 1000;
    (void)strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", gmtime(&seconds));
    buffer_printf(out, "Database %d at %s", findings->db, date);
    if (!slice_equal(findings->match, SLICE("*"))) {
        buffer_printf(out, ", only MATCH ");
        line_quote(findings->match, out);
    }
    if (conditions_any(&findings->conditions)) {
        buffer_printf(out, ", only ");
        conditions_format(&findings->conditions, out);
    }
}

static void write_headline(const struct tally *total, struct buffer *out)
{
    struct amount stale = tally_stale(total);
    if (total->all.keys == 0)
        buffer_printf(out, "No keys to report on");
    else if (stale.keys > 0)
        buffer_printf(out, "%s of %s has not been used for 30 days", cell_of_size(stale.bytes).text,
                      cell_of_size(total->all.bytes).text);
    else
        buffer_printf(out, "The keys take %s", cell_of_size(total->all.bytes).text);
}

static void write_summary(const struct findings *findings, struct buffer *out)
{
    const struct tally *total = &findings->total;
    bool has_conditions = conditions_any(&findings->conditions);
    bool only_stamped = has_conditions && !findings->conditions.unstamped;
    buffer_printf(out, "%" PRId64 " keys%s, about %s. %" PRId64 " %s have no stamp.", total->all.keys,
                  has_conditions ? " meet the conditions" : "", cell_of_size(total->all.bytes).text,
                  only_stamped ? findings->unstamped_others : total->by_age[BAND_UNKNOWN].keys,
                  only_stamped ? "other keys" : "of them");
}

static void write_memory(const struct findings *findings, struct buffer *out)
{
    if (findings->max_memory > 0)
        buffer_printf(out, "Redis uses %s, %s of its maxmemory.", cell_of_size(findings->used_memory).text,
                      cell_of_share(findings->used_memory, findings->max_memory).text);
    else if (findings->used_memory > 0)
        buffer_printf(out, "Redis uses %s.", cell_of_size(findings->used_memory).text);
}

static void add_figure(struct page *page, const char *label, struct amount amount, bool is_stale)
{
    page->figures[page->figure_count++] =
        (struct figure){label, amount, cell_of_size(amount.bytes),
                        cell_of_share(amount.bytes, page->findings->total.all.bytes), is_stale};
}

static void add_figures(struct page *page)
{
    const struct tally *total = &page->findings->total;
    if (tally_knows(total->by_idle))
        add_figure(page, "Unused for 30 days or more", tally_stale(total), true);
    add_figure(page, "Without a TTL", total->without_ttl, false);
    if (page->findings->has_rules)
        add_figure(page, "The rules would free", total->rules_would_free, false);
    if (total->in_job_queues.keys > 0)
        add_figure(page, "In job queues", total->in_job_queues, false);
}

/* Tables */

static struct table *add_table(struct page *page, const char *title, const char *subject)
{
    struct table *table = &page->tables[page->table_count++];
    table->title = title;
    table->subject = subject;
    return table;
}

#define SET_HEADINGS(table, ...)                                                                             \
    memcpy((table)->headings, (const char * [MOST_COLUMNS + 1]){__VA_ARGS__}, sizeof(table)->headings)

static const struct amount *bands_of(const struct tally *tally, enum bar_kind kind)
{
    return kind == BARS_OF_AGE ? tally->by_age : tally->by_idle;
}

/* Starts the row of the next family, or after the last that of the others. NULL at the end. */
static const struct tally *add_family_row(struct table *table, const struct family_rows *rows)
{
    size_t index = table->row_count;
    if (index > rows->count || (index == rows->count && rows->others.all.keys == 0))
        return NULL;
    struct table_row *row = &table->rows[table->row_count++];
    row->label = cell_of("(all others)");
    row->family = index < rows->count ? &rows->at[index] : NULL;
    return row->family ? &row->family->tally : &rows->others;
}

/* Fills the first three cells, and returns the next. */
static struct cell *set_amount(struct table_row *row, struct amount amount, const struct findings *findings)
{
    row->cells[0] = cell_of_count(amount.keys);
    row->cells[1] = cell_of_size(amount.bytes);
    row->cells[2] = cell_of_share(amount.bytes, findings->total.all.bytes);
    return &row->cells[3];
}

static void add_families(struct page *page)
{
    const struct findings *findings = page->findings;
    struct table *table = add_table(page, "Where the memory goes", "family");
    table->is_of_families = true;
    table->bars = tally_knows(findings->total.by_idle) ? BARS_OF_IDLE_TIME : BARS_OF_AGE;
    table->explanation = table->bars == BARS_OF_AGE
                             ? "Keys whose names follow one pattern, by how long ago they were last written."
                             : "Keys whose names follow one pattern, by how long ago they were last used.";
    SET_HEADINGS(table, "keys", "bytes", "share", "unused 30d", "no TTL", "types",
                 findings->has_rules ? "rules free" : NULL);
    for (const struct tally *tally; (tally = add_family_row(table, &findings->rows));) {
        struct table_row *row = &table->rows[table->row_count - 1];
        struct cell *cell = set_amount(row, tally->all, findings);
        *cell++ = tally_knows(tally->by_idle) ? cell_of_size(tally_stale(tally).bytes) : cell_of("-");
        *cell++ = cell_of_share(tally->without_ttl.keys, tally->all.keys);
        *cell++ = cell_of_types(tally);
        *cell = cell_of_size(tally->rules_would_free.bytes);
        row->bar = (struct bar){bands_of(tally, table->bars), 0, BAND_UNKNOWN + 1};
    }
}

static void add_bands(struct page *page, enum bar_kind kind)
{
    bool by_age = kind == BARS_OF_AGE;
    struct table *table = add_table(page, by_age ? "Age" : "Idle time", by_age ? "age" : "idle");
    table->explanation =
        by_age ? "Since the last write that the proxy stamped." : "Since anybody last read or wrote the key.";
    table->bars = kind;
    SET_HEADINGS(table, "keys", "bytes", "share");
    const struct amount *by_band = bands_of(&page->findings->total, kind);
    for (size_t band = 0; band <= BAND_UNKNOWN; band++) {
        if (by_band[band].keys == 0)
            continue;
        struct table_row *row = &table->rows[table->row_count++];
        row->label = cell_of("%s", page_band_label(band, kind));
        row->bar = (struct bar){by_band, band, band + 1};
        set_amount(row, by_band[band], page->findings);
    }
}

static void add_bands_by_family(struct page *page, enum bar_kind kind)
{
    bool by_age = kind == BARS_OF_AGE;
    struct table *table =
        add_table(page, by_age ? "Each family's keys by age" : "Each family's keys by idle time",
                  by_age ? "keys by age" : "keys by idle");
    table->explanation = "Each column starts where the one before it ends.";
    table->is_detail = true;
    for (size_t band = 0; band <= BAND_UNKNOWN; band++)
        table->headings[band] = band == BAND_UNKNOWN ? "none" : bands[band].short_label;
    for (const struct tally *tally; (tally = add_family_row(table, &page->findings->rows));) {
        for (size_t band = 0; band <= BAND_UNKNOWN; band++) {
            int64_t keys = bands_of(tally, kind)[band].keys;
            table->rows[table->row_count - 1].cells[band] =
                keys ? cell_of_share(keys, tally->all.keys) : cell_of(".");
        }
    }
}

static void add_largest(struct page *page)
{
    struct table *table = add_table(page, "Largest keys", "largest keys");
    SET_HEADINGS(table, "bytes", "type", "idle", "expires");
    for (size_t i = 0; i < page->findings->largest_count; i++) {
        const struct large_key *key = &page->findings->largest[i];
        const struct measurement *found = &key->measurement;
        table->rows[table->row_count++] = (struct table_row){
            .key = key,
            .cells = {cell_of_size(found->bytes), cell_of("%s", key_type_names[found->type]),
                      cell_of_seconds(found->idle_seconds), cell_of("%s", found->has_ttl ? "yes" : "never")},
        };
    }
}

static void add_databases(struct page *page)
{
    struct table *table = add_table(page, "Other databases", "other databases");
    table->explanation = "Each has a report of its own.";
    SET_HEADINGS(table, "keys", "without a TTL");
    for (size_t i = 0; i < MIN(page->findings->database_count, COUNT_OF(table->rows)); i++) {
        const struct other_database *other = &page->findings->databases[i];
        table->rows[table->row_count++] = (struct table_row){
            .label = cell_of("db %d", other->db),
            .cells = {cell_of_count(other->keys), cell_of_count(MAX(other->keys - other->expiring, 0))},
        };
    }
}

static void add_tables_of_keys(struct page *page)
{
    const struct tally *total = &page->findings->total;
    add_families(page);
    add_bands(page, BARS_OF_AGE);
    if (tally_knows(total->by_idle))
        add_bands(page, BARS_OF_IDLE_TIME);
    add_largest(page);
    if (tally_knows(total->by_age))
        add_bands_by_family(page, BARS_OF_AGE);
    if (tally_knows(total->by_idle))
        add_bands_by_family(page, BARS_OF_IDLE_TIME);
}

/* Advice */

static void advise_on_queues(struct page *page)
{
    const struct findings *findings = page->findings;
    if (findings->queue_system_count == 0)
        return;
    struct advice *advice = &page->advice[page->advice_count++];
    advice->title = "Job queues";
    for (size_t i = 0; i < findings->queue_system_count; i++)
        buffer_printf(&advice->text, "%s%s",
                      i ? ", " : "There are job queues here: ", findings->queue_systems[i].name);
    buffer_printf(&advice->text, ". " QUEUES_WARNING);
}

static bool has_word(struct slice glob)
{
    for (size_t i = 0; i < glob.size; i++)
        if (isalpha((unsigned char)glob.data[i]) || (unsigned char)glob.data[i] > 0x7f)
            return true;
    return false;
}

/* Matching the glob's own text shows that, unless a wildcard for one byte meets its star. */
static bool includes(struct slice match, struct slice glob)
{
    return slice_equal(match, glob) || (!slice_contains(match, SLICE("?")) &&
                                        !slice_contains(match, SLICE("[")) && glob_match(match, glob));
}

/* A glob of wildcards alone says nothing of whose keys it will match, and nothing is known outside MATCH. */
static bool is_safe_to_name(const struct family_row *row, const struct findings *findings)
{
    struct slice glob = family_glob(&row->family);
    return !row->overlaps && row->tally.in_job_queues.keys == 0 && has_word(glob) &&
           includes(findings->match, glob);
}

static void advise_on_sweeping(struct page *page)
{
    const struct findings *findings = page->findings;
    const struct family_row *best = NULL;
    ARRAY_FOREACH (const struct family_row, row, findings->rows.at, findings->rows.count)
        if (is_safe_to_name(row, findings) &&
            tally_stale(&row->tally).bytes > (best ? tally_stale(&best->tally).bytes : 0))
            best = row;
    if (!best)
        return;
    struct advice *advice = &page->advice[page->advice_count++];
    advice->title = "Where to start";
    buffer_printf(&advice->text, "One family has %s that nobody has used for 30 days. To rehearse a sweep:",
                  cell_of_size(tally_stale(&best->tally).bytes).text);
    char *rule = alloc_printf("%s DB %d UNUSED-FOR 30d UNSTAMPED", best->family.glob, findings->db);
    buffer_printf(&advice->command, "LCN PLAN RULE ");
    line_quote(slice_of(rule), &advice->command);
    free(rule);
}

struct page *page_new(const struct findings *findings)
{
    struct page *page = alloc_zeroed(sizeof *page);
    page->findings = findings;
    write_scope(findings, &page->scope);
    write_headline(&findings->total, &page->headline);
    write_summary(findings, &page->summary);
    write_memory(findings, &page->memory);
    if (findings->total.all.keys > 0) {
        add_figures(page);
        add_tables_of_keys(page);
    }
    if (findings->database_count > 0)
        add_databases(page);
    advise_on_sweeping(page);
    advise_on_queues(page);
    return page;
}

void page_free(struct page *page)
{
    buffer_free(&page->scope);
    buffer_free(&page->headline);
    buffer_free(&page->summary);
    buffer_free(&page->memory);
    for (size_t i = 0; i < page->advice_count; i++) {
        buffer_free(&page->advice[i].text);
        buffer_free(&page->advice[i].command);
    }
    free(page);
}
