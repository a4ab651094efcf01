/* html.c: the report as one page for people, with no script and no outside resource. Whatever comes from a
 * key's name or from the command goes through write_escaped. */
#include "report/findings.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<title>Redis memory report</title>\n<style>\n"
    "*{box-sizing:border-box;print-color-adjust:exact}\n"
    "body{margin:0;background:#f3f5f8;color:#1b2533;font:15px/1.5 system-ui,sans-serif}\n"
    "main{max-width:1080px;margin:auto;padding:32px 20px}\n"
    "h1{font-size:30px;line-height:1.25;margin:6px 0 22px}h2{font-size:18px;margin:0}\n"
    "p{margin:4px 0 14px}.soft,th{color:#5a6678}\n"
    "section,.card{background:#fff;border:1px solid #dfe4ec;border-radius:10px;padding:18px 22px}\n"
    "section{margin-bottom:16px;overflow-x:auto;break-inside:avoid}\n"
    ".row{display:flex;flex-wrap:wrap;gap:0 16px}.row>section{flex:1 1 400px}\n"
    ".card{flex:1 1 180px;margin-bottom:16px}.card b{display:block;font-size:28px}\n"
    ".card.stale b{color:#b4470f}.card span{font-size:13px;color:#5a6678}\n"
    ".warning{background:#fff9ec;border-color:#ecd08c}\n"
    "table{width:100%;border-collapse:collapse;font-size:14px}\n"
    "th{font-size:12px;font-weight:600}th,td{padding:6px 8px;text-align:right;white-space:nowrap}\n"
    "td{border-top:1px solid #edf0f4;font-variant-numeric:tabular-nums}\n"
    "th:first-child,td:first-child,.left{text-align:left}th:first-child,td:first-child{padding-left:0}\n"
    "td.name{white-space:normal;overflow-wrap:anywhere;min-width:150px}\n"
    "td.bar{width:42%;min-width:140px}svg{display:block;width:100%;height:18px}\n"
    "code,pre{font:13px ui-monospace,monospace;unicode-bidi:isolate}\n"
    "pre{background:#1b2533;color:#f3f5f8;padding:10px 14px;border-radius:6px;margin:4px 0 12px;"
    "white-space:pre-wrap;overflow-wrap:anywhere}\n"
    ".legend{font-size:12px;margin-bottom:10px}.legend span{display:inline-block;margin-right:14px}\n"
    ".legend i{display:inline-block;width:10px;height:10px;border-radius:2px;margin-right:5px}\n"
    "</style></head><body><main>\n";

/* Blue while in use and orange once stale, which colour-blind readers tell apart too. */
static const char *const band_colours[BAND_COUNT + 1] = {
    "#17457c", "#2a68ad", "#4f8fd0", "#84b4e2", "#bcd7f0", "#f4b169", "#e07a26", "#a8430c", "#c6ccd6",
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

/* Wraps each line of the text, which it takes. */
static void write_lines(struct buffer *out, struct buffer *text, const char *before, const char *after)
{
    for (struct slice rest = buffer_slice(text), line; slice_split(&rest, '\n', &line);) {
        buffer_printf(out, "%s", before);
        write_escaped(out, line);
        buffer_printf(out, "%s", after);
    }
    buffer_free(text);
}

/* As "1,204,500". */
static struct cell cell_of_count(int64_t count)
{
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%" PRId64, count);
    struct cell cell = {""};
    for (int i = 0, end = 0; i < size; i++) {
        if (i > 0 && (size - i) % 3 == 0)
            cell.text[end++] = ',';
        cell.text[end++] = digits[i];
    }
    return cell;
}

static struct cell cell_of_share_escaped(int64_t part, int64_t whole)
{
    struct cell cell = cell_of_share(part, whole);
    return cell.text[0] == '<' ? (struct cell){"&lt;1%"} : cell;
}

static void write_title(const struct findings *findings, struct buffer *out)
{
    char date[32];
    time_t seconds = findings->now_ms / 1000;
    (void)strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", gmtime(&seconds));
    buffer_printf(out, "<div class=\"soft\">Redis memory report &middot; database %d &middot; %s",
                  findings->db, date);
    struct buffer scope = {0};
    if (findings->options->given & OPTION_MATCH)
        buffer_printf(&scope, "MATCH %.*s ", SLICE_SHOWN(findings->options->match));
    conditions_format(&findings->options->conditions, &scope);
    write_lines(out, &scope, " &middot; only <code>", "</code>");

    const struct tally *total = &findings->total;
    struct amount stale = tally_stale(total);
    if (stale.keys > 0)
        buffer_printf(out, "</div>\n<h1>%s of %s has not been used for 30 days</h1>\n",
                      cell_of_size(stale.bytes).text, cell_of_size(total->all.bytes).text);
    else
        buffer_printf(out, "</div>\n<h1>%s keys take %s</h1>\n", cell_of_count(total->all.keys).text,
                      cell_of_size(total->all.bytes).text);
}

static void write_card(const struct findings *findings, const char *style, const char *title,
                       struct amount amount, struct buffer *out)
{
    buffer_printf(out, "<div class=\"card%s\">%s<b>%s</b><span>%s keys", style, title,
                  cell_of_size(amount.bytes).text, cell_of_count(amount.keys).text);
    if (amount.keys < findings->total.all.keys)
        buffer_printf(out, " &middot; %s",
                      cell_of_share_escaped(amount.bytes, findings->total.all.bytes).text);
    buffer_printf(out, "</span></div>\n");
}

static void write_cards(const struct findings *findings, struct buffer *out)
{
    const struct tally *total = &findings->total;
    const struct overview *overview = &findings->overview;
    buffer_printf(out, "<div class=\"row\">\n");
    if (overview->max_memory > 0)
        buffer_printf(out, "<div class=\"card\">Redis is<b>%s full</b><span>%s of %s</span></div>\n",
                      cell_of_share_escaped(overview->used_memory, overview->max_memory).text,
                      cell_of_size(overview->used_memory).text, cell_of_size(overview->max_memory).text);
    write_card(findings, "", "In this report", total->all, out);
    if (tally_knows(total->by_idle))
        write_card(findings, " stale", "Unused for 30 days", tally_stale(total), out);
    write_card(findings, "", "Never expires", total->without_ttl, out);
    if (findings->has_rules)
        write_card(findings, "", "Rules would free", total->rules_would_free, out);
    buffer_printf(out, "</div>\n");
}

static const char *band_label(size_t band, bool by_age)
{
    return band != BAND_UNKNOWN ? bands[band].label : by_age ? "no stamp" : "not known";
}

/* A bar of the bands from `first` up to `end`. It fills its cell at `full_bytes`. */
static void write_bar(const struct amount *by_band, size_t first, size_t end, bool by_age, int64_t full_bytes,
                      struct buffer *out)
{
    buffer_printf(out, "<td class=\"bar\"><svg role=\"img\">");
    double start = 0;
    for (size_t band = 0; band <= BAND_UNKNOWN; band++) {
        if (band < first || band >= end || by_band[band].keys == 0)
            continue;
        double width = 100 * (double)by_band[band].bytes / (double)MAX(full_bytes, 1);
        buffer_printf(out,
                      "<rect x=\"%.2f%%\" width=\"%.2f%%\" height=\"18\" fill=\"%s\">"
                      "<title>%s: %s keys, %s</title></rect>",
                      start, MAX(width, 0.3), band_colours[band], band_label(band, by_age),
                      cell_of_count(by_band[band].keys).text, cell_of_size(by_band[band].bytes).text);
        start += width;
    }
    buffer_printf(out, "</svg></td>");
}

static void write_amount_cells(const struct findings *findings, struct amount amount, struct buffer *out)
{
    buffer_printf(out, "<td>%s</td><td>%s</td><td>%s</td></tr>\n", cell_of_size(amount.bytes).text,
                  cell_of_share_escaped(amount.bytes, findings->total.all.bytes).text,
                  cell_of_count(amount.keys).text);
}

/* Starts a row of a table with the family of that index, or after the last with the others. NULL at the end.
 */
static const struct tally *start_family_row(const struct family_rows *rows, size_t index, struct buffer *out)
{
    if (index > rows->count || (index == rows->count && rows->others.all.keys == 0))
        return NULL;
    if (index == rows->count) {
        buffer_printf(out, "<tr><td class=\"soft\">all others</td>");
        return &rows->others;
    }
    buffer_printf(out, "<tr><td class=\"name\"><code>");
    write_escaped(out, family_glob(&rows->at[index].family));
    buffer_printf(out, "</code>%s</td>", rows->at[index].overlaps ? "&nbsp;&dagger;" : "");
    return &rows->at[index].tally;
}

static void write_family_chart(const struct findings *findings, bool by_age, const char *title,
                               struct buffer *out)
{
    const struct family_rows *rows = &findings->rows;
    buffer_printf(
        out,
        "<section><h2>%s</h2><p class=\"soft\">A family is the keys whose names follow one pattern. "
        "Colours show how long ago they were last %s.</p>\n<div class=\"legend\">",
        title, by_age ? "written" : "read or written");
    for (size_t band = 0; band <= BAND_UNKNOWN; band++)
        if ((by_age ? findings->total.by_age : findings->total.by_idle)[band].keys > 0)
            buffer_printf(out, "<span><i style=\"background:%s\"></i>%s</span>", band_colours[band],
                          band_label(band, by_age));
    buffer_printf(out, "</div>\n<table><tr><th>family<th><th>memory<th>share<th>keys</tr>\n");
    int64_t full_bytes = MAX(rows->count ? rows->at[0].tally.all.bytes : 0, rows->others.all.bytes);
    const struct tally *tally;
    for (size_t i = 0; (tally = start_family_row(rows, i, out)); i++) {
        write_bar(by_age ? tally->by_age : tally->by_idle, 0, BAND_UNKNOWN + 1, by_age, full_bytes, out);
        write_amount_cells(findings, tally->all, out);
    }
    buffer_printf(out, "</table></section>\n");
}

static void write_band_chart(const struct findings *findings, bool by_age, struct buffer *out)
{
    const struct amount *by_band = by_age ? findings->total.by_age : findings->total.by_idle;
    buffer_printf(
        out, "<section><h2>%s</h2><p class=\"soft\">%s</p>\n", by_age ? "Age" : "Idle time",
        by_age ? "Since the last write that the proxy stamped. Keys that it has not seen have no stamp."
               : "Since anybody last read or wrote the key, by Redis's own clock.");
    buffer_printf(out, "<table><tr><th><th><th>memory<th>share<th>keys</tr>\n");
    int64_t full_bytes = 0;
    for (size_t band = 0; band <= BAND_UNKNOWN; band++)
        full_bytes = MAX(full_bytes, by_band[band].bytes);
    for (size_t band = 0; band <= BAND_UNKNOWN; band++) {
        if (by_band[band].keys == 0)
            continue;
        buffer_printf(out, "<tr><td>%s</td>", band_label(band, by_age));
        write_bar(by_band, band, band + 1, by_age, full_bytes, out);
        write_amount_cells(findings, by_band[band], out);
    }
    buffer_printf(out, "</table></section>\n");
}

static void write_advice(const struct findings *findings, struct buffer *out)
{
    const struct job_queues *queues = &findings->queues;
    if (queues->count > 0)
        buffer_printf(out,
                      "<section class=\"warning\"><h2>Keep rules away from job queues</h2><p>" QUEUES_WARNING
                      "</p>\n");
    for (size_t first = 0, end = 0; first < queues->count; first = end) {
        struct buffer globs = {0};
        end = queues_list_exposed(queues, first, findings->db, &globs);
        bool is_exposed = buffer_size(&globs) > 0;
        buffer_printf(out, "<div><b>%s</b>: %s", queues->at[first].system->name,
                      is_exposed ? "add to the proxy's settings<pre>" : "protected by a never rule");
        write_lines(out, &globs, "sweep ", " never\n");
        buffer_printf(out, "%s</div>\n%s", is_exposed ? "</pre>" : "",
                      end == queues->count ? "</section>\n" : "");
    }

    const struct family_row *first = findings_first_to_sweep(findings);
    if (!first)
        return;
    buffer_printf(out,
                  "<section><h2>Where to start</h2><p>One family holds %s that nobody has used for 30 days. "
                  "This command counts what a sweep of it would delete, and changes nothing.</p>\n",
                  cell_of_size(tally_stale(&first->tally).bytes).text);
    struct buffer command = {0};
    buffer_printf(&command, REHEARSAL, first->family.glob);
    write_lines(out, &command, "<pre>", "</pre></section>\n");
}

static void write_details(const struct findings *findings, struct buffer *out)
{
    buffer_printf(
        out,
        "<section><h2>Families in detail</h2><p class=\"soft\">Each pattern can be pasted into a rule. "
        "One marked &dagger; also matches keys of other families.</p>\n<table><tr><th>family"
        "<th class=\"left\">types<th>keys without a TTL<th>unused for 30 days%s</tr>\n",
        findings->has_rules ? "<th>the rules would free" : "");
    const struct tally *tally;
    for (size_t i = 0; (tally = start_family_row(&findings->rows, i, out)); i++) {
        buffer_printf(out, "<td class=\"left\">%s</td><td>%s</td><td>%s</td>", cell_of_types(tally).text,
                      cell_of_share_escaped(tally->without_ttl.keys, tally->all.keys).text,
                      tally_knows(tally->by_idle) ? cell_of_size(tally_stale(tally).bytes).text : "-");
        if (findings->has_rules)
            buffer_printf(out, "<td>%s</td>", cell_of_size(tally->rules_would_free.bytes).text);
        buffer_printf(out, "</tr>\n");
    }
    buffer_printf(out, "</table></section>\n");
}

static void write_largest(const struct findings *findings, struct buffer *out)
{
    buffer_printf(out, "<section><h2>Largest keys</h2>\n"
                       "<table><tr><th>key<th class=\"left\">type<th>expires<th>idle<th>memory</tr>\n");
    for (const struct large_key *key = findings->largest; key < findings->largest + findings->largest_count;
         key++) {
        const struct measurement *found = &key->measurement;
        buffer_printf(out, "<tr><td class=\"name\"><code>");
        write_escaped(out, large_key_name(key));
        buffer_printf(out, "</code>%s</td><td class=\"left\">%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
                      key->name_size > LONGEST_NAME_SHOWN ? "&hellip;" : "", key_type_names[found->type],
                      found->has_ttl ? "yes" : "never", cell_of_seconds(found->idle_seconds).text,
                      cell_of_size(found->bytes).text);
    }
    buffer_printf(out, "</table></section>\n");
}

static void write_databases(const struct overview *overview, struct buffer *out)
{
    if (overview->database_count == 0)
        return;
    buffer_printf(out,
                  "<section><h2>Other databases</h2><p class=\"soft\">Each has a report of its own.</p>\n"
                  "<table><tr><th>database<th>keys<th>without a TTL</tr>\n");
    for (size_t i = 0; i < overview->database_count; i++) {
        const struct other_database *other = &overview->databases[i];
        buffer_printf(out, "<tr><td>db %d</td><td>%s</td><td>%s</td></tr>\n", other->db,
                      cell_of_count(other->keys).text,
                      cell_of_count(MAX(other->keys - other->expiring, 0)).text);
    }
    buffer_printf(out, "</table></section>\n");
}

void findings_write_html(const struct findings *findings, struct buffer *out)
{
    const struct tally *total = &findings->total;
    bool has_keys = total->all.keys > 0, knows_idle = tally_knows(total->by_idle);
    struct buffer caveats = {0};
    findings_write_caveats(findings, &caveats);

    buffer_append(out, slice_of(head));
    write_title(findings, out);
    write_cards(findings, out);
    write_lines(out, &caveats, "<section class=\"warning\">", "</section>\n");
    if (has_keys) {
        write_family_chart(findings, !knows_idle, "Where the memory goes", out);
        buffer_printf(out, "<div class=\"row\">\n");
        if (knows_idle)
            write_band_chart(findings, false, out);
        write_band_chart(findings, true, out);
        buffer_printf(out, "</div>\n");
    }
    write_advice(findings, out);
    if (has_keys) {
        write_details(findings, out);
        if (knows_idle && tally_knows(total->by_age))
            write_family_chart(findings, true, "Families by age", out);
        write_largest(findings, out);
    }
    write_databases(&findings->overview, out);
    buffer_printf(out,
                  "<p class=\"soft\">Made by lcnproxy " LCNPROXY_VERSION ". Sizes are Redis's own estimates. "
                  "The report changed no key and no idle time.</p>\n</main></body></html>\n");
}
