#include "lifecycle/commands/report_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    PREFIXES_SHOWN = 30,
    LEAST_LABEL_WIDTH = 16,
    ESCAPED_BYTE_SIZE = 4,
};

static const char full_bar[] = "########################";

struct cell {
    char text[ESCAPED_BYTE_SIZE * TALLY_LONGEST_PREFIX + 1];
};

struct table {
    struct buffer *out;
    int label_width;
    int64_t all_bytes;
};

static struct cell format_size(int64_t bytes)
{
    static const char *const units[] = {"B", "KB", "MB", "GB", "TB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    struct cell cell;
    (void)snprintf(cell.text, sizeof cell.text, "%.*f %s", unit > 0, size, units[unit]);
    return cell;
}

/* Labels are ASCII, so that their bytes are their width. */
static struct cell label_of(const struct prefix *prefix)
{
    struct cell cell = {"(no prefix)"};
    char *end = cell.text;
    for (size_t i = 0; i < prefix->size; i++) {
        unsigned char byte = (unsigned char)prefix->text[i];
        end += snprintf(end, ESCAPED_BYTE_SIZE + 1, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    return cell;
}

static int label_width(const struct tally *tally)
{
    size_t width = LEAST_LABEL_WIDTH;
    const struct prefix *prefix = tally->prefixes;
    for (int shown = 0; prefix && shown < PREFIXES_SHOWN; shown++, prefix = prefix->hh.next)
        width = MAX(width, strlen(label_of(prefix).text));
    return (int)width;
}

static void write_heading(const struct table *table, const char *title)
{
    buffer_printf(table->out, "\n%-*s  %10s  %9s  share\n", table->label_width, title, "keys", "bytes");
}

static void write_row(const struct table *table, const char *label, struct amount amount)
{
    if (amount.keys == 0)
        return;
    double share = (double)amount.bytes / (double)MAX(table->all_bytes, 1);
    int bar_length = (int)lround(share * (sizeof full_bar - 1));
    buffer_printf(table->out, "%-*s  %10" PRId64 "  %9s  %4.0f%%  %.*s\n", table->label_width, label,
                  amount.keys, format_size(amount.bytes).text, 100 * share, MAX(bar_length, 1), full_bar);
}

static void write_prefixes(const struct table *table, const struct tally *tally)
{
    write_heading(table, "prefix");
    struct amount others = tally->total;
    const struct prefix *prefix = tally->prefixes;
    for (int shown = 0; prefix && shown < PREFIXES_SHOWN; shown++, prefix = prefix->hh.next) {
        write_row(table, label_of(prefix).text, prefix->amount);
        others.keys -= prefix->amount.keys;
        others.bytes -= prefix->amount.bytes;
    }
    write_row(table, "(all others)", others);
}

void report_text_write(const struct tally *tally, bool has_conditions, struct buffer *out)
{
    buffer_printf(out, "%" PRId64 " keys%s, about %s. %" PRId64 " %s have no stamp.\n", tally->total.keys,
                  has_conditions ? " meet the conditions" : "", format_size(tally->total.bytes).text,
                  tally->unstamped.keys, has_conditions ? "other keys" : "of them");
    if (tally->total.keys == 0)
        return;
    struct table table = {.out = out, .label_width = label_width(tally), .all_bytes = tally->total.bytes};
    write_prefixes(&table, tally);
    write_heading(&table, "age");
    for (size_t age = 0; age < TALLY_AGES; age++)
        write_row(&table, tally_age_label(age), tally->by_age[age]);
    if (!has_conditions)
        write_row(&table, "no stamp", tally->unstamped);
}
