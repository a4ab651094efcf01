/* text.c: drawing a page for a terminal. It is ASCII, so that a label's bytes are its width. */
#include "report/page.h"
#include "settings/line.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

enum {
    LEAST_NAME_WIDTH = 16,
    MOST_NAME_WIDTH = 60, /* a longer name pushes only its own row to the right */
    BAR_WIDTH = 24,
};

static void write_line(struct buffer *out, const struct buffer *text)
{
    buffer_append(out, buffer_slice(text));
    buffer_append(out, SLICE("\n"));
}

/* Names are quoted as a settings file and redis-cli read them. */
static void write_name(const struct table_row *row, struct buffer *out)
{
    if (row->family)
        line_quote(family_glob(&row->family->family), out);
    else if (row->key)
        line_quote(large_key_name(row->key), out);
    else
        buffer_append(out, slice_of(row->label.text));
    if (row->key && row->key->name_size > LONGEST_NAME_SHOWN)
        buffer_append(out, SLICE("..."));
}

struct widths {
    int name, columns[MOST_COLUMNS];
};

static struct widths widths_of(const struct table *table)
{
    struct widths widths = {.name = LEAST_NAME_WIDTH};
    ARRAY_FOREACH (const struct table_row, row, table->rows, table->row_count) {
        struct buffer name = {0};
        write_name(row, &name);
        widths.name = MAX(widths.name, MIN((int)buffer_size(&name), MOST_NAME_WIDTH));
        buffer_free(&name);
        for (size_t i = 0; table->headings[i]; i++) {
            int width = (int)MAX(strlen(row->cells[i].text), strlen(table->headings[i]));
            widths.columns[i] = MAX(widths.columns[i], width);
        }
    }
    return widths;
}

/* The two kinds of band have the same labels, so their bars differ. */
static void write_bar(const struct page *page, const struct table *table, struct bar bar, struct buffer *out)
{
    double share = (double)bar_bytes(bar) / (double)MAX(page->findings->total.all.bytes, 1);
    bool is_idle_band = table->bars == BARS_OF_IDLE_TIME && !table->is_of_families;
    buffer_append(out, SLICE("  "));
    for (long i = MAX(lround(share * BAR_WIDTH), 1); i > 0; i--)
        buffer_append(out, is_idle_band ? SLICE("=") : SLICE("#"));
}

static void write_table(const struct page *page, const struct table *table, struct buffer *out)
{
    struct widths widths = widths_of(table);
    buffer_printf(out, "\n%-*s", widths.name, table->subject);
    for (size_t i = 0; table->headings[i]; i++)
        buffer_printf(out, "  %*s", widths.columns[i], table->headings[i]);
    ARRAY_FOREACH (const struct table_row, row, table->rows, table->row_count) {
        buffer_append(out, SLICE("\n"));
        size_t start = buffer_size(out);
        write_name(row, out);
        buffer_printf(out, "%*s", MAX(widths.name - (int)(buffer_size(out) - start), 0), "");
        for (size_t i = 0; table->headings[i]; i++)
            buffer_printf(out, "  %*s", widths.columns[i], row->cells[i].text);
        if (table->bars != BARS_NONE)
            write_bar(page, table, row->bar, out);
    }
    buffer_append(out, SLICE("\n"));
}

static void write_notes(const struct page *page, struct buffer *out)
{
    const struct family_rows *rows = &page->findings->rows;
    ARRAY_FOREACH (const struct family_row, row, rows->at, rows->count) {
        if (!row->overlaps)
            continue;
        buffer_printf(out, "In a rule, ");
        line_quote(family_glob(&row->family), out);
        buffer_printf(out, " would also match keys of other families.\n");
    }
    buffer_append(out, buffer_slice(&page->findings->caveats));
    if (buffer_size(&page->memory) > 0)
        write_line(out, &page->memory);
}

void page_write_text(const struct page *page, struct buffer *out)
{
    write_line(out, &page->summary);
    ARRAY_FOREACH (const struct figure, figure, page->figures, page->figure_count)
        buffer_printf(out, "%s: %" PRId64 " keys, %s (%s).\n", figure->label, figure->amount.keys,
                      figure->size.text, figure->share.text);
    for (size_t i = 0; i < page->table_count; i++)
        write_table(page, &page->tables[i], out);
    buffer_append(out, SLICE("\n"));
    write_notes(page, out);
    ARRAY_FOREACH (const struct advice, advice, page->advice, page->advice_count) {
        buffer_append(out, SLICE("\n"));
        buffer_append(out, buffer_slice(&advice->text));
        buffer_append(out, buffer_size(&advice->command) > 0 ? SLICE(" ") : SLICE(""));
        write_line(out, &advice->command);
    }
}
