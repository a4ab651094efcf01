#include "archive/search.h"

#include "coord/peers.h"

#include <stdlib.h>

static void add_source(struct search *search, struct exchange *exchange)
{
    search->sources = alloc_resize(search->sources, (search->source_count + 1) * sizeof *search->sources);
    search->sources[search->source_count++] = (struct source){.exchange = exchange};
}

static void add_proxy(struct search *search, struct slice id)
{
    if (!slice_equal(id, identity_own()->id))
        add_source(search, exchange_with_proxy(id));
}

/* Where Redis does not list its clients, the proxies that wrote the archives are all that can be known. */
static void on_peers(void *context, struct peers peers, const char *error)
{
    struct search *search = context;
    for (size_t i = 0; !search->file && i < peers.count; i++)
        add_proxy(search, peers.at[i].id);
    const struct listed_pass *listed = search->catalog.at;
    for (size_t i = 0; error && i < search->catalog.count; i++)
        if (i == 0 || strcmp(listed[i].proxy, listed[i - 1].proxy) != 0)
            add_proxy(search, slice_of(listed[i].proxy));
    search->done(search, NULL);
}

void search_begin(struct search *search)
{
    search->latest.range = EVERY_DIGEST;
    add_source(search, exchange_with_reader(reader_new(search->file)));
    if (!search->file)
        search->catalog = catalog_read(search->query.db, search->query.after_ms);
    peers_list(on_peers, search);
}

static bool is_asked_for(const struct search *search, const struct listed_pass *listed)
{
    return slice_equal(search->query.pass, slice_of(listed->origin.pass));
}

/* A pass that is not listed any more may be in any series that has older ones. */
static bool is_missing(const struct search *search, const struct listed_pass *listed)
{
    if (listed->is_found || search->has_found_pass)
        return false;
    if (search->query.pass.size == 0 || is_asked_for(search, listed))
        return true;
    for (size_t i = 0; listed->stands_for_more && i < search->catalog.count; i++)
        if (is_asked_for(search, &search->catalog.at[i]))
            return false;
    return listed->stands_for_more;
}

size_t search_count_missing(const struct search *search, const struct listed_pass **latest)
{
    size_t count = 0;
    for (size_t i = 0; i < search->catalog.count; i++) {
        const struct listed_pass *listed = &search->catalog.at[i];
        if (is_missing(search, listed) && (count++ == 0 || listed->origin.at_ms > (*latest)->origin.at_ms))
            *latest = listed;
    }
    return count;
}

size_t search_count_silent(const struct search *search)
{
    size_t count = 0;
    for (size_t i = 0; i < search->source_count; i++)
        count += search->sources[i].is_silent;
    return count;
}

/* A pass is in one place, so once it is found no further proxy is asked. */
static void pass_over_unneeded(struct search *search)
{
    while (search->current < search->source_count &&
           (search->sources[search->current].is_silent ||
            (search->has_found_pass && !search->sources[search->current].has_answered)))
        search->current++;
}

static void take_findings(struct search *search, const redisReply *page)
{
    struct slice passes = value_bytes(value_at(page, LISTED_PASSES));
    for (size_t i = 0; i < search->catalog.count; i++)
        search->catalog.at[i].is_found |= slice_contains(passes, slice_of(search->catalog.at[i].origin.pass));
    search->has_found_pass |= value_integer(value_at(page, LISTED_HAS_PASS)) != 0;
    search->foreign_passes += value_integer(value_at(page, LISTED_FOREIGN));
}

static void take_copies(struct search *search, struct slice copies)
{
    for (struct copy copy; copies.size >= sizeof copy; copies = slice_from(copies, sizeof copy)) {
        memcpy(&copy, copies.data, sizeof copy);
        copy.reader = (uint32_t)search->current;
        latest_add(&search->latest, &copy);
    }
}

/* A proxy that never answers is missed only if the catalog lists something that no other has. */
static void on_page(void *context, const redisReply *page)
{
    struct search *search = context;
    struct source *source = &search->sources[search->current];
    const char *error = page ? value_is_error(page) ? page->str : NULL : SEARCH_SILENCE;
    if (error && !search->may_be_partial && (page || source->has_answered)) {
        search->done(search, error);
        return;
    }
    source->is_silent = error != NULL;
    source->has_answered = true;
    take_copies(search, value_bytes(value_at(page, LISTED_COPIES)));
    if (value_integer(value_at(page, LISTED_IS_LAST))) {
        if (search->latest.range.first == 0)
            take_findings(search, page);
        search->current++;
    }
    pass_over_unneeded(search);
    search->done(search, NULL);
}

/* Proxies that share a folder would each read it, so a reader is asked only for the series still missing. */
void search_continue(struct search *search)
{
    struct source *source = &search->sources[search->current];
    struct buffer series = {0};
    for (size_t i = 0; !source->has_answered && i < search->catalog.count; i++) {
        const struct listed_pass *listed = &search->catalog.at[i];
        if (!listed->is_found && !slice_contains(buffer_slice(&series), slice_of(listed->origin.series)))
            buffer_printf(&series, "%s ", listed->origin.series);
    }
    struct words question = reader_list(&search->query, buffer_slice(&series), search->latest.range);
    buffer_free(&series);
    exchange_ask(source->exchange, &question, on_page, search);
}

bool search_is_complete(const struct search *search)
{
    return search->current == search->source_count;
}

bool search_next_round(struct search *search)
{
    if (!latest_next_round(&search->latest))
        return false;
    search->current = 0;
    pass_over_unneeded(search);
    return true;
}

void search_free(struct search *search)
{
    for (size_t i = 0; i < search->source_count; i++)
        exchange_free(search->sources[i].exchange);
    free(search->sources);
    free(search->latest.at);
    catalog_free(&search->catalog);
    *search = (struct search){search->query, search->file, search->may_be_partial,
                              .latest.may_hold = search->latest.may_hold, .done = search->done};
}
