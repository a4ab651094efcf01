/* html.c: drawing a page as one HTML document, with no script and no outside resource.
 *
 * The console shows this same drawing: it takes the `main` element, serves report.css by itself, and makes
 * buttons of the names that have data attributes. So nothing here has a style attribute, which the console's
 * content policy forbids. Whatever comes from a key's name or from the command goes through write_escaped. */
#include "report/page.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

static const unsigned char style[] = {
#include "report/report.css.h"
};

static void write_escaped(struct buffer *out, struct slice bytes)
{
    struct buffer printable = {0};
    buffer_append_printable(&printable, bytes);
    struct slice text = buffer_slice(&printable);
    for (size_t i = 0; i < text.size; i++) {
        static const char special[] = "&<>\"'";
        static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
        const char *found = memchr(special, text.data[i], sizeof special - 1);
        buffer_append(out, found ? slice_of(entities[found - special]) : (struct slice){text.data + i, 1});
    }
    buffer_free(&printable);
}

static void write_between(struct buffer *out, const char *before, struct slice text, const char *after)
{
    buffer_append(out, slice_of(before));
    write_escaped(out, text);
    buffer_append(out, slice_of(after));
}

/* A whole number gets its commas, as in "1,204,500". */
static void write_cell(struct buffer *out, const char *text)
{
    size_t size = strlen(text);
    if (strspn(text, "0123456789") < size) {
        write_escaped(out, slice_of(text));
        return;
    }
    for (size_t i = 0; i < size; i++)
        buffer_printf(out, "%s%c", i > 0 && (size - i) % 3 == 0 ? "," : "", text[i]);
}

static void write_keys(struct buffer *out, int64_t keys)
{
    struct cell cell;
    (void)snprintf(cell.text, sizeof cell.text, "%" PRId64, keys);
    write_cell(out, cell.text);
    buffer_printf(out, " key%s", keys == 1 ? "" : "s");
}

/* The top of the page */

static void write_figure(const struct figure *figure, struct buffer *out)
{
    buffer_printf(out, "<div class=\"figure%s\"><span>%s</span><b>%s</b><span>",
                  figure->is_stale ? " stale" : "", figure->label, figure->size.text);
    write_keys(out, figure->amount.keys);
    write_between(out, *figure->share.text ? " &middot; " : "", slice_of(figure->share.text),
                  "</span></div>\n");
}

static void write_top(const struct page *page, struct buffer *out)
{
    struct amount all = page->findings->total.all;
    write_between(out, "<header><h2 class=\"headline\">", buffer_slice(&page->headline), "</h2>\n");
    write_between(out, "<p class=\"soft\">", buffer_slice(&page->scope), ". ");
    write_between(out, "", buffer_slice(&page->memory), "</p></header>\n<div class=\"figures\">\n");
    write_figure(&(struct figure){"In this report", all, .size = cell_of_size(all.bytes)}, out);
    for (size_t i = 0; i < page->figure_count; i++)
        write_figure(&page->figures[i], out);
    buffer_printf(out, "</div>\n");
}

/* Tables */

/* In hexadecimal, since an attribute cannot hold every byte. */
static void write_key_attribute(struct slice name, struct buffer *out)
{
    buffer_printf(out, " data-key=\"");
    for (size_t i = 0; i < name.size; i++)
        buffer_printf(out, "%02x", (unsigned char)name.data[i]);
    buffer_printf(out, "\"");
}

static void write_family(const struct family_row *row, struct buffer *out)
{
    buffer_printf(out, "<code data-family data-stale=\"%" PRId64 "\"%s", tally_stale(&row->tally).bytes,
                  row->overlaps ? " data-overlaps" : "");
    if (row->example.size > 0)
        write_key_attribute(row->example, out);
    write_between(out, ">", family_glob(&row->family), "</code>");
    if (row->overlaps)
        buffer_printf(out, " <span class=\"tag warn\" title=\"This pattern also matches keys of other "
                           "families.\">overlaps</span>");
    if (row->tally.in_job_queues.keys > 0)
        buffer_printf(out, " <span class=\"tag\">job queue</span>");
}

static void write_name(const struct table_row *row, struct buffer *out)
{
    buffer_printf(out, "<th scope=\"row\">");
    if (row->family) {
        write_family(row->family, out);
    } else if (row->key) {
        bool is_whole = row->key->name_size <= LONGEST_NAME_SHOWN;
        buffer_printf(out, "<code");
        if (is_whole)
            write_key_attribute(large_key_name(row->key), out);
        write_between(out, ">", large_key_name(row->key), is_whole ? "</code>" : "</code>&hellip;");
    } else {
        write_escaped(out, slice_of(row->label.text));
    }
    buffer_printf(out, "</th>");
}

/* The bar fills its cell at `full_bytes`. */
static void write_bar(struct bar bar, enum bar_kind kind, int64_t full_bytes, struct buffer *out)
{
    buffer_printf(out, "<td class=\"bar\"><svg aria-hidden=\"true\">");
    double start = 0;
    for (size_t band = bar.first; band < bar.end; band++) {
        struct amount amount = bar.by_band[band];
        if (amount.keys == 0)
            continue;
        double width = 100 * (double)amount.bytes / (double)full_bytes;
        buffer_printf(
            out, "<rect class=\"band%zu\" x=\"%.2f%%\" width=\"%.2f%%\" height=\"100%%\"><title>%s: ", band,
            start, MAX(width, 0.4), page_band_label(band, kind));
        write_keys(out, amount.keys);
        buffer_printf(out, ", %s</title></rect>", cell_of_size(amount.bytes).text);
        start += width;
    }
    buffer_printf(out, "</svg></td>");
}

static void write_legend(const struct tally *total, enum bar_kind kind, struct buffer *out)
{
    buffer_printf(out, "<p class=\"legend\">");
    for (size_t band = 0; band <= BAND_UNKNOWN; band++)
        if ((kind == BARS_OF_AGE ? total->by_age : total->by_idle)[band].keys > 0)
            buffer_printf(out, "<span><i class=\"band%zu\"></i>%s</span> ", band,
                          page_band_label(band, kind));
    buffer_printf(out, "</p>\n");
}

static void write_rows(const struct table *table, struct buffer *out)
{
    int64_t full_bytes = 1;
    for (size_t i = 0; i < table->row_count; i++)
        full_bytes = MAX(full_bytes, bar_bytes(table->rows[i].bar));
    ARRAY_FOREACH (const struct table_row, row, table->rows, table->row_count) {
        buffer_printf(out, "<tr>");
        write_name(row, out);
        if (table->bars != BARS_NONE)
            write_bar(row->bar, table->bars, full_bytes, out);
        for (size_t i = 0; table->headings[i]; i++) {
            buffer_printf(out, "<td>");
            write_cell(out, row->cells[i].text);
            buffer_printf(out, "</td>");
        }
        buffer_printf(out, "</tr>\n");
    }
}

static void write_table(const struct page *page, const struct table *table, struct buffer *out)
{
    bool is_half = table->bars != BARS_NONE && !table->is_of_families;
    if (table->is_detail)
        write_between(out, "<details class=\"card\"><summary>", slice_of(table->title), "</summary>\n");
    else
        buffer_printf(out, "<section class=\"card%s\"><h3>%s</h3>\n",
                      is_half                 ? " half"
                      : table->is_of_families ? " families"
                                              : "",
                      table->title);
    if (table->explanation)
        buffer_printf(out, "<p class=\"soft\">%s</p>\n", table->explanation);
    if (table->is_of_families)
        write_legend(&page->findings->total, table->bars, out);
    buffer_printf(out, "<div class=\"scroll\"><table><thead><tr><th>%s</th>%s", table->subject,
                  table->bars != BARS_NONE ? "<td></td>" : "");
    for (size_t i = 0; table->headings[i]; i++)
        write_between(out, "<th>", slice_of(table->headings[i]), "</th>");
    buffer_printf(out, "</tr></thead><tbody>\n");
    write_rows(table, out);
    buffer_printf(out, "</tbody></table></div></%s>\n", table->is_detail ? "details" : "section");
}

/* The page */

static void write_advice(const struct page *page, struct buffer *out)
{
    ARRAY_FOREACH (const struct advice, advice, page->advice, page->advice_count) {
        buffer_printf(out, "<section class=\"card half\"><h3>%s</h3>", advice->title);
        write_between(out, "<p>", buffer_slice(&advice->text), "</p>");
        if (buffer_size(&advice->command) > 0)
            write_between(out, "<pre>", buffer_slice(&advice->command), "</pre>");
        buffer_printf(out, "</section>\n");
    }
    struct slice rest = buffer_slice(&page->findings->caveats), line;
    if (rest.size == 0)
        return;
    buffer_printf(out, "<section class=\"card caveats\"><h3>What these figures cannot show</h3><ul>\n");
    while (slice_split(&rest, '\n', &line))
        write_between(out, "<li>", line, "</li>\n");
    buffer_printf(out, "</ul></section>\n");
}

void page_write_html(const struct page *page, struct buffer *out)
{
    buffer_printf(out,
                  "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" "
                  "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                  "<title>Redis memory report</title>\n<style>\n%.*s</style></head><body class=\"alone\">\n"
                  "<h1>Redis memory report</h1>\n<main class=\"cards\">\n",
                  (int)sizeof style, (const char *)style);
    write_top(page, out);
    size_t first = page->table_count > 0 && page->tables[0].is_of_families ? 1 : 0;
    if (first > 0)
        write_table(page, &page->tables[0], out);
    write_advice(page, out);
    for (size_t i = first; i < page->table_count; i++)
        write_table(page, &page->tables[i], out);
    buffer_printf(out,
                  "</main>\n<p class=\"soft\">Made by lcnproxy " LCNPROXY_VERSION ". Sizes are Redis's own "
                  "estimates. The report changed no key.</p>\n</body></html>\n");
}
