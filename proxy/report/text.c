/* text.c: the report for a terminal. It is ASCII, so that a label's bytes are its width.
 *
 * Programs read the first line, and the rows of the tables of families and of ages, which they know by the
 * bar of '#' at their end. So those stay as they are, and no other line has such a bar. */
#include "report/findings.h"
#include "settings/line.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LEAST_LABEL_WIDTH = 16,
};

#define OTHERS "(all others)"
#define AGE_BAR "########################"
#define IDLE_BAR "========================"

struct page {
    const struct findings *findings;
    struct buffer *out;
    int label_width;
    /* The families and then the others. Labels are quoted as a settings file and redis-cli read them. */
    struct line {
        char *label;
        const struct tally *tally;
    } * lines;
    size_t line_count;
};

static void add_line(struct page *page, struct slice label, const struct tally *tally)
{
    page->lines[page->line_count++] = (struct line){alloc_copy(label.data, label.size), tally};
    page->label_width = MAX(page->label_width, (int)label.size);
}

static void list_lines(struct page *page)
{
    const struct family_rows *rows = &page->findings->rows;
    page->lines = alloc_zeroed((rows->count + 1) * sizeof *page->lines);
    for (size_t i = 0; i < rows->count; i++) {
        struct buffer label = {0};
        line_quote(family_glob(&rows->at[i].family), &label);
        add_line(page, buffer_slice(&label), &rows->at[i].tally);
        buffer_free(&label);
    }
    if (rows->others.all.keys > 0)
        add_line(page, SLICE(OTHERS), &rows->others);
}

static void write_amount(const struct page *page, const char *start, struct amount amount)
{
    buffer_printf(page->out, "%s: %" PRId64 " keys, %s (%s).\n", start, amount.keys,
                  cell_of_size(amount.bytes).text,
                  cell_of_share(amount.bytes, page->findings->total.all.bytes).text);
}

static void write_summary(const struct page *page)
{
    const struct findings *findings = page->findings;
    const struct tally *total = &findings->total;
    bool has_conditions = findings_have_conditions(findings);
    bool only_stamped = has_conditions && !findings->options->conditions.unstamped;
    buffer_printf(page->out, "%" PRId64 " keys%s, about %s. %" PRId64 " %s have no stamp.\n", total->all.keys,
                  has_conditions ? " meet the conditions" : "", cell_of_size(total->all.bytes).text,
                  only_stamped ? findings->unstamped_others : total->by_age[BAND_UNKNOWN].keys,
                  only_stamped ? "other keys" : "of them");
    if (total->all.keys == 0)
        return;
    if (tally_knows(total->by_idle))
        write_amount(page, "Unused for 30 days or more", tally_stale(total));
    write_amount(page, "Without a TTL", total->without_ttl);
    if (findings->has_rules)
        write_amount(page, "The rules would free", total->rules_would_free);
}

static void write_heading(const struct page *page, const char *title)
{
    buffer_printf(page->out, "\n%-*s  %10s  %9s  share\n", page->label_width, title, "keys", "bytes");
}

static void write_row(const struct page *page, const char *label, struct amount amount, const char *bar)
{
    if (amount.keys == 0)
        return;
    double share = (double)amount.bytes / (double)MAX(page->findings->total.all.bytes, 1);
    int bar_length = (int)lround(share * (double)strlen(bar));
    buffer_printf(page->out, "%-*s  %10" PRId64 "  %9s  %4.0f%%  %.*s\n", page->label_width, label,
                  amount.keys, cell_of_size(amount.bytes).text, 100 * share, MAX(bar_length, 1), bar);
}

static void write_bands(const struct page *page, const char *title, const struct amount *by_band,
                        const char *unknown, const char *bar)
{
    write_heading(page, title);
    for (size_t band = 0; band <= BAND_UNKNOWN; band++)
        write_row(page, band == BAND_UNKNOWN ? unknown : bands[band].label, by_band[band], bar);
}

static void write_traits(const struct page *page)
{
    bool has_rules = page->findings->has_rules;
    buffer_printf(page->out, "\n%-*s  no TTL  unused 30d  %stypes\n", page->label_width, "family",
                  has_rules ? "rules free  " : "");
    for (const struct line *line = page->lines; line < page->lines + page->line_count; line++) {
        const struct tally *tally = line->tally;
        buffer_printf(page->out, "%-*s  %6s  %10s  ", page->label_width, line->label,
                      cell_of_share(tally->without_ttl.keys, tally->all.keys).text,
                      tally_knows(tally->by_idle) ? cell_of_size(tally_stale(tally).bytes).text : "-");
        if (has_rules)
            buffer_printf(page->out, "%10s  ", cell_of_size(tally->rules_would_free.bytes).text);
        buffer_printf(page->out, "%s\n", cell_of_types(tally).text);
    }
}

static void write_family_bands(const struct page *page, bool by_age)
{
    buffer_printf(page->out, "\n%-*s", page->label_width, by_age ? "keys by age" : "keys by idle");
    for (size_t band = 0; band <= BAND_UNKNOWN; band++)
        buffer_printf(page->out, " %6s", band == BAND_UNKNOWN ? "none" : bands[band].short_label);
    for (const struct line *line = page->lines; line < page->lines + page->line_count; line++) {
        const struct amount *by_band = by_age ? line->tally->by_age : line->tally->by_idle;
        buffer_printf(page->out, "\n%-*s", page->label_width, line->label);
        for (size_t band = 0; band <= BAND_UNKNOWN; band++)
            buffer_printf(page->out, " %6s",
                          by_band[band].keys ? cell_of_share(by_band[band].keys, line->tally->all.keys).text
                                             : ".");
    }
    buffer_printf(page->out, "\n");
}

static void write_largest(const struct page *page)
{
    const struct findings *findings = page->findings;
    buffer_printf(page->out, "\n%9s  %-6s  %10s  largest keys\n", "bytes", "type", "idle");
    for (const struct large_key *key = findings->largest; key < findings->largest + findings->largest_count;
         key++) {
        buffer_printf(page->out, "%9s  %-6s  %10s  ", cell_of_size(key->measurement.bytes).text,
                      key_type_names[key->measurement.type],
                      cell_of_seconds(key->measurement.idle_seconds).text);
        line_quote(large_key_name(key), page->out);
        buffer_printf(page->out, "%s\n", key->name_size > LONGEST_NAME_SHOWN ? "..." : "");
    }
}

static void write_tables(const struct page *page)
{
    const struct tally *total = &page->findings->total;
    write_heading(page, "family");
    for (const struct line *line = page->lines; line < page->lines + page->line_count; line++)
        write_row(page, line->label, line->tally->all, AGE_BAR);
    write_bands(page, "age", total->by_age, "no stamp", AGE_BAR);
    if (tally_knows(total->by_idle))
        write_bands(page, "idle", total->by_idle, "not known", IDLE_BAR);
    write_traits(page);
    if (tally_knows(total->by_age))
        write_family_bands(page, true);
    if (tally_knows(total->by_idle))
        write_family_bands(page, false);
    write_largest(page);
}

static void write_overlaps(const struct page *page, struct buffer *notes)
{
    const struct family_rows *rows = &page->findings->rows;
    for (size_t i = 0; i < rows->count; i++)
        if (rows->at[i].overlaps)
            buffer_printf(notes, "In a rule, %s would also match keys of other families.\n",
                          page->lines[i].label);
}

static void write_queues(const struct findings *findings, struct buffer *out)
{
    const struct job_queues *queues = &findings->queues;
    if (queues->count > 0)
        buffer_printf(out, "\nThere are job queues here. " QUEUES_WARNING "\n");
    for (size_t first = 0, end = 0; first < queues->count; first = end) {
        struct buffer rules = {0};
        end = queues_list_exposed(queues, first, findings->db, &rules);
        buffer_printf(out, "%s: %s\n", queues->at[first].system->name,
                      buffer_size(&rules) ? "add to the settings" : "protected by a never rule");
        for (struct slice rest = buffer_slice(&rules), glob; slice_split(&rest, '\n', &glob);) {
            buffer_printf(out, "    sweep ");
            line_quote(glob, out);
            buffer_printf(out, " never\n");
        }
        buffer_free(&rules);
    }
}

static void write_overview(const struct overview *overview, struct buffer *out)
{
    if (overview->used_memory == 0)
        return;
    buffer_printf(out, "\nRedis uses %s", cell_of_size(overview->used_memory).text);
    if (overview->max_memory > 0)
        buffer_printf(out, ", %s of its maxmemory",
                      cell_of_share(overview->used_memory, overview->max_memory).text);
    buffer_printf(out, ".\n");
    for (size_t i = 0; i < overview->database_count; i++) {
        const struct other_database *other = &overview->databases[i];
        buffer_printf(
            out, "db %d has %" PRId64 " keys, %" PRId64 " of them without a TTL. SELECT %d for its report.\n",
            other->db, other->keys, MAX(other->keys - other->expiring, 0), other->db);
    }
}

void findings_write_text(const struct findings *findings, struct buffer *out)
{
    struct page page = {.findings = findings, .out = out, .label_width = LEAST_LABEL_WIDTH};
    list_lines(&page);
    write_summary(&page);
    if (findings->total.all.keys > 0)
        write_tables(&page);
    write_queues(findings, out);

    struct buffer notes = {0};
    write_overlaps(&page, &notes);
    findings_write_caveats(findings, &notes);
    const struct family_row *first = findings_first_to_sweep(findings);
    if (first)
        buffer_printf(&notes, "To rehearse a sweep: " REHEARSAL "\n",
                      page.lines[first - findings->rows.at].label);
    if (buffer_size(&notes) > 0)
        buffer_printf(out, "\n");
    buffer_move(out, &notes);
    write_overview(&findings->overview, out);

    for (size_t i = 0; i < page.line_count; i++)
        free(page.lines[i].label);
    free(page.lines);
}
