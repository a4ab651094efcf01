/* protect.c: LCN RULES, LCN PROTECT and LCN UNPROTECT, which read and change the entries of rules.h. */
#include "sweep/sweep.h"

#include "settings/line.h"
#include "settings/settings.h"
#include "sweep/rules.h"

#include <stdlib.h>

enum {
    MOST_PROTECTIONS = 10000,
};

struct listing_of_rules {
    struct request *request;
    struct buffer maps;
    size_t count;
    bool is_too_large;
};

struct unprotecting {
    struct request *request;
    bool has_removed;
};

static struct slice pattern_of(const struct request *request)
{
    return request->args.at[2];
}

static bool has_failed(struct request *request, const char *error)
{
    if (error)
        request_fail(request, "%s", error);
    return error != NULL;
}

/* LCN RULES */

static void list_source(void *context, const char *source, const struct rule_list *rules)
{
    struct listing_of_rules *listing = context;
    listing->is_too_large |= !request_may_hold(listing->request, buffer_size(&listing->maps) + rules->bytes);
    for (size_t i = 0; i < rules->count && !listing->is_too_large; i++) {
        resp_map(&listing->maps, listing->request->protocol, 2);
        resp_bulk_text(&listing->maps, "rule");
        resp_bulk(&listing->maps, rules->at[i].text);
        resp_bulk_text(&listing->maps, "source");
        resp_bulk_text(&listing->maps, source);
        listing->count++;
    }
}

static void answer_rules(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct listing_of_rules listing = {.request = context};
    if (has_failed(context, error))
        return;
    rules_each_source(list_source, &listing);
    if (listing.is_too_large) {
        buffer_free(&listing.maps);
        request_fail_for_memory(listing.request);
        return;
    }
    resp_array(&listing.request->reply, listing.count);
    buffer_move(&listing.request->reply, &listing.maps);
    request_finish(listing.request);
}

static void refresh_for_rules(void *request)
{
    shared_refresh(answer_rules, request);
}

void lcn_rules(struct request *request)
{
    publish_when_settled(refresh_for_rules, request);
}

/* LCN PROTECT */

static void on_protected(void *context, const char *error, size_t applied)
{
    (void)applied;
    struct request *request = context;
    if (has_failed(request, error))
        return;
    log_info("user %.*s protected '%.*s'", SLICE_SHOWN(verb_user(request)), SLICE_SHOWN(pattern_of(request)));
    resp_status(&request->reply, "OK");
    request_finish(request);
}

static size_t count_protections(void)
{
    size_t count = 0;
    for (const struct shared_entry *at = shared_first(RULES_SECTION); at; at = shared_next(at))
        count += rules_entry_of(at).kind == ENTRY_PROTECT;
    return count;
}

void lcn_protect(struct request *request)
{
    struct buffer name = {0}, rule = {0};
    rules_write_entry_name(ENTRY_PROTECT, pattern_of(request), &name);
    line_quote(pattern_of(request), &rule);
    buffer_printf(&rule, " never\n");
    struct shared_change change = {RULES_SECTION, buffer_slice(&name), .value = buffer_slice(&rule)};
    if (shared_find(RULES_SECTION, change.name) || count_protections() < MOST_PROTECTIONS)
        shared_write(&change, 1, on_protected, request);
    else
        request_fail(request, "ERR there are %d protections already: join some with wildcards",
                     MOST_PROTECTIONS);
    buffer_free(&name);
    buffer_free(&rule);
}

/* LCN UNPROTECT */

/* Appends the entry's rules that have another pattern, and returns whether any has this one. */
static bool write_without(const struct shared_entry *entry, struct slice pattern, struct buffer *rest)
{
    struct rule_list rules = {0};
    bool has_it = false;
    rules_read_entry(entry->value, &rules);
    for (size_t i = 0; i < rules.count; i++) {
        if (slice_equal(rules.at[i].pattern, pattern))
            has_it = true;
        else
            buffer_printf(rest, "%s\n", rules.at[i].text.data);
    }
    rules_free(&rules);
    return has_it;
}

static void answer_unprotected(void *context)
{
    struct unprotecting unprotecting = *(struct unprotecting *)context;
    struct request *request = unprotecting.request;
    free(context);
    if (unprotecting.has_removed)
        log_info("user %.*s ended the protection of '%.*s'", SLICE_SHOWN(verb_user(request)),
                 SLICE_SHOWN(pattern_of(request)));
    resp_integer(&request->reply, unprotecting.has_removed);
    request_finish(request);
}

/* One entry at a time, and only if it is as it was read. A running proxy would put its own straight back. */
static void remove_next(void *context, const char *error, size_t applied)
{
    struct unprotecting *unprotecting = context;
    struct slice pattern = pattern_of(unprotecting->request);
    unprotecting->has_removed |= applied > 0;
    if (has_failed(unprotecting->request, error)) {
        free(unprotecting);
        return;
    }
    for (const struct shared_entry *at = shared_first(RULES_SECTION); at; at = shared_next(at)) {
        struct rules_entry entry = rules_entry_of(at);
        struct buffer rest = {0};
        bool changes = (entry.kind == ENTRY_PROTECT || entry.kind == ENTRY_NEVER) &&
                       !rules_entry_is_running(&entry) && write_without(at, pattern, &rest);
        struct shared_change change = {RULES_SECTION,
                                       at->name,
                                       buffer_slice(&rest),
                                       .removes = buffer_size(&rest) == 0,
                                       .condition = SHARED_IF_EXPECTED,
                                       .expected = at->value};
        if (changes)
            shared_write(&change, 1, remove_next, unprotecting);
        buffer_free(&rest);
        if (changes)
            return;
    }
    unprotecting->has_removed |= settings_drop_protection(pattern);
    publish_when_settled(answer_unprotected, unprotecting);
}

static void find_running(void *context, const char *error, size_t applied)
{
    if (error)
        remove_next(context, error, applied);
    else
        rules_find_running(remove_next, context);
}

void lcn_unprotect(struct request *request)
{
    struct unprotecting *unprotecting = alloc_zeroed(sizeof *unprotecting);
    unprotecting->request = request;
    shared_refresh(find_running, unprotecting);
}
