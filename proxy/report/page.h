/* page.h: the report as people read it. page.c decides what it says; text.c and html.c only draw. */
#pragma once

#include "report/findings.h"

enum {
    PAGE_FAMILIES = 30,
    MOST_COLUMNS = BAND_COUNT + 1,
    MOST_FIGURES = 4,
    MOST_TABLES = 7,
    MOST_ADVICE = 2,
};

struct cell {
    char text[64];
};

/* As "Without a TTL", "36.8 MB" and "38985 keys, 73%". */
struct figure {
    const char *label;
    struct amount amount;
    struct cell size, share;
    bool is_stale;
};

/* Bytes by band, from `first` up to `end`. */
struct bar {
    const struct amount *by_band;
    size_t first, end;
};

struct table_row {
    struct cell label; /* for a row that is neither of the next two */
    const struct family_row *family;
    const struct large_key *key;
    struct cell cells[MOST_COLUMNS];
    struct bar bar;
};

enum bar_kind {
    BARS_NONE,
    BARS_OF_IDLE_TIME,
    BARS_OF_AGE,
};

struct table {
    const char *title, *explanation;
    const char *subject;                    /* the heading of the rows' names */
    const char *headings[MOST_COLUMNS + 1]; /* NULL ends them */
    enum bar_kind bars;
    bool is_of_families; /* the main table, whose bars have several bands */
    bool is_detail;      /* most readers can do without it */
    struct table_row rows[PAGE_FAMILIES + 1];
    size_t row_count;
};

struct advice {
    const char *title;
    struct buffer text;
    struct buffer command; /* ASCII, as redis-cli reads it; may be empty */
};

/* It points into the findings. */
struct page {
    const struct findings *findings;
    struct buffer scope, headline, summary, memory; /* a line each; the last may be empty */
    struct figure figures[MOST_FIGURES];
    struct table tables[MOST_TABLES];
    struct advice advice[MOST_ADVICE];
    size_t figure_count, table_count, advice_count;
};

struct page *page_new(const struct findings *findings);
void page_free(struct page *page);

void page_write_text(const struct page *page, struct buffer *out);
void page_write_html(const struct page *page, struct buffer *out);

/* As "21.5 MB". */
struct cell cell_of_size(int64_t bytes);
const char *page_band_label(size_t band, enum bar_kind kind);
int64_t bar_bytes(struct bar bar);
