/* rules.c: this proxy's view of everybody's rules. It is built anew when first asked for after a change. */
#include "sweep/rules.h"

#include "coord/peers.h"
#include "settings/line.h"
#include "settings/settings.h"
#include "upstream/errors.h"
#include "use/last_use.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

/* A rule is filed under the literal text that its pattern starts with, or ends with: its anchor. For a key,
 * one look-up for each length of anchor then gives the few rules that are worth trying. */

enum side {
    SIDE_START,
    SIDE_END,
};

/* The rules that have one anchor, by their places in the index. */
struct bucket {
    UT_hash_handle hh;
    size_t *places, count;
    char anchor[];
};

/* The anchors of one side that have one length. */
struct anchors {
    size_t size;
    struct bucket *buckets;
    struct anchors *next;
};

static struct bucket *find_bucket(const struct anchors *anchors, const char *anchor)
{
    struct bucket *bucket = NULL;
    if (anchors)
        HASH_FIND(hh, anchors->buckets, anchor, anchors->size, bucket);
    return bucket;
}

static struct anchors *anchors_of_size(struct anchors *all, size_t size)
{
    struct anchors *anchors;
    LL_SEARCH_SCALAR(all, anchors, size, size);
    return anchors;
}

static void file_under(struct anchors **all, struct slice anchor, size_t place)
{
    struct anchors *anchors = anchors_of_size(*all, anchor.size);
    if (!anchors) {
        anchors = alloc_zeroed(sizeof *anchors);
        anchors->size = anchor.size;
        LL_PREPEND(*all, anchors);
    }
    struct bucket *bucket = find_bucket(anchors, anchor.data);
    if (!bucket) {
        bucket = alloc_zeroed(sizeof *bucket + anchor.size);
        memcpy(bucket->anchor, anchor.data, anchor.size);
        HASH_ADD(hh, anchors->buckets, anchor, anchor.size, bucket);
    }
    bucket->places = alloc_resize(bucket->places, (bucket->count + 1) * sizeof place);
    bucket->places[bucket->count++] = place;
}

/* How many rules would be tried for a key that has this anchor. An empty one is tried for every key. */
static size_t crowd_at(struct anchors *all, struct slice anchor)
{
    const struct bucket *bucket = find_bucket(anchors_of_size(all, anchor.size), anchor.data);
    return anchor.size == 0 ? SIZE_MAX : bucket ? bucket->count : 0;
}

static void file_rule(struct rule_index *index, size_t place)
{
    struct buffer start = {0}, end = {0};
    pattern_write_start(index->at[place].rule->pattern, &start);
    pattern_write_end(index->at[place].rule->pattern, &end);
    if (crowd_at(index->anchors[SIDE_END], buffer_slice(&end)) <
        crowd_at(index->anchors[SIDE_START], buffer_slice(&start)))
        file_under(&index->anchors[SIDE_END], buffer_slice(&end), place);
    else
        file_under(&index->anchors[SIDE_START], buffer_slice(&start), place);
    buffer_free(&start);
    buffer_free(&end);
}

void rule_index_add(struct rule_index *index, const struct rule_list *rules, const struct rule_source *source)
{
    index->at = alloc_resize(index->at, (index->count + rules->count + 1) * sizeof *index->at);
    for (size_t i = 0; i < rules->count; i++) {
        index->at[index->count] = (struct sourced_rule){&rules->at[i], source, index->count};
        file_rule(index, index->count++);
    }
}

static void add_match(struct rule_matches *matches, const struct sourced_rule *rule)
{
    if (matches->count == matches->capacity) {
        matches->capacity = 2 * matches->capacity + 4;
        matches->at = alloc_resize(matches->at, matches->capacity * sizeof(const struct sourced_rule *));
    }
    matches->at[matches->count++] = rule;
}

void rule_index_match(const struct rule_index *index, int db, struct slice key, struct rule_matches *matches)
{
    for (enum side side = SIDE_START; side <= SIDE_END; side++) {
        for (const struct anchors *anchors = index->anchors[side]; anchors; anchors = anchors->next) {
            if (anchors->size > key.size)
                continue;
            const struct bucket *bucket =
                find_bucket(anchors, key.data + (side == SIDE_END ? key.size - anchors->size : 0));
            for (size_t i = 0; bucket && i < bucket->count; i++)
                if (rule_matches(index->at[bucket->places[i]].rule, db, key))
                    add_match(matches, &index->at[bucket->places[i]]);
        }
    }
}

static void free_anchors(struct anchors *all)
{
    struct anchors *anchors, *next_anchors;
    LL_FOREACH_SAFE (all, anchors, next_anchors) {
        struct bucket *bucket = anchors->buckets, *next;
        HASH_CLEAR(hh, anchors->buckets);
        for (; bucket; bucket = next) {
            next = bucket->hh.next;
            free(bucket->places);
            free(bucket);
        }
        free(anchors);
    }
}

void rule_index_free(struct rule_index *index)
{
    free_anchors(index->anchors[SIDE_START]);
    free_anchors(index->anchors[SIDE_END]);
    free(index->at);
    *index = (struct rule_index){0};
}

/* One text of rules. Sidecars mostly share theirs, which is then read and tried only once. */
struct rule_text {
    UT_hash_handle hh;
    struct slice text;
    struct rule_list rules;
    struct rule_source source; /* the first that has it */
};

struct listed_source {
    char *name;
    const struct rule_text *text;
    struct listed_source *prev, *next;
};

struct inquiry {
    shared_done done;
    void *context;
};

static const char *const kind_names[ENTRY_KIND_COUNT] = {"sweep", "never", "protect"};

static struct {
    bool is_current;
    struct rule_text *texts;
    struct listed_source *sources;
    struct rule_index index;
    int64_t longest_unused_for_ms;
} book;
static struct buffer running_ids; /* at the last rules_find_running, each followed by a space */

/* Entries */

struct rules_entry rules_entry_of(const struct shared_entry *entry)
{
    struct rules_entry read = {.id = SLICE(""), .place = SLICE("")};
    struct slice rest = entry->name, kind = SLICE("");
    slice_split(&rest, ' ', &kind);
    while (read.kind < ENTRY_KIND_COUNT && !slice_is(kind, kind_names[read.kind]))
        read.kind++;
    if (read.kind != ENTRY_PROTECT && slice_split(&rest, ' ', &read.id))
        read.place = rest;
    return read;
}

bool rules_entry_is_running(const struct rules_entry *entry)
{
    return entry->id.size > 0 && (slice_equal(entry->id, identity_own()->id) ||
                                  slice_contains(buffer_slice(&running_ids), entry->id));
}

void rules_write_entry_name(enum rules_entry_kind kind, struct slice rest, struct buffer *out)
{
    buffer_printf(out, "%s ", kind_names[kind]);
    buffer_append(out, rest);
}

void rules_write_own_place(struct buffer *out)
{
    buffer_printf(out, "%s ", identity_own()->host.data);
    address_list_format(settings->listen.count > 0 ? &settings->listen : &settings->tls_listen, ",", out);
}

void rules_write_own(enum rules_entry_kind kind, struct buffer *out)
{
    for (size_t i = 0; i < settings->sweep.count; i++)
        if (settings->sweep.at[i].never == (kind == ENTRY_NEVER))
            buffer_printf(out, "%s\n", settings->sweep.at[i].text.data);
}

static void protect_from_line(struct slice line, struct rule_list *rules, struct buffer *error)
{
    struct args words = {0};
    bool has_pattern = line_split(&words, line) == NULL && words.count > 0;
    struct slice protection[] = {has_pattern ? words.at[0] : SLICE("*"), SLICE("never")};
    if (!rules_parse(rules, (struct args){protection, COUNT_OF(protection)}, error))
        log_warning("another proxy has more rules than this one takes; they all bind");
    line_free(&words);
}

void rules_read_entry(struct slice value, struct rule_list *rules)
{
    struct buffer error = {0};
    for (struct slice line; slice_split(&value, '\n', &line); buffer_free(&error))
        if (!rules_parse(rules, (struct args){&line, 1}, &error))
            protect_from_line(line, rules, &error);
}

/* The book */

static const struct rule_text *text_of(struct slice value, struct rule_source source)
{
    struct rule_text *text;
    HASH_FIND(hh, book.texts, value.data, value.size, text);
    if (text)
        return text;
    text = alloc_zeroed(sizeof *text);
    *text = (struct rule_text){.text = slice_copy(value), .source = source};
    HASH_ADD_KEYPTR(hh, book.texts, text->text.data, value.size, text);
    rules_read_entry(value, &text->rules);
    rule_index_add(&book.index, &text->rules, &text->source);
    return text;
}

static void add_source(const struct rules_entry *entry, struct slice value)
{
    struct listed_source *source = alloc_zeroed(sizeof *source);
    source->name = entry->kind == ENTRY_PROTECT ? alloc_printf("LCN PROTECT")
                                                : alloc_printf("proxy %.*s on %.*s", SLICE_SHOWN(entry->id),
                                                               (int)entry->place.size, entry->place.data);
    source->text = text_of(value, (struct rule_source){.name = source->name,
                                                       .is_own = slice_equal(entry->id, identity_own()->id),
                                                       .is_idle = !rules_entry_is_running(entry)});
    DL_APPEND(book.sources, source);
}

/* They come from the settings, so they bind this proxy even before they are published. */
static void add_own_sources(void)
{
    struct buffer place = {0}, value = {0};
    rules_write_own_place(&place);
    for (enum rules_entry_kind kind = ENTRY_SWEEP; kind <= ENTRY_NEVER; kind++) {
        rules_write_own(kind, &value);
        if (buffer_size(&value) > 0)
            add_source(&(struct rules_entry){kind, identity_own()->id, buffer_slice(&place)},
                       buffer_slice(&value));
        buffer_free(&value);
    }
    buffer_free(&place);
}

static void add_other_sources(bool running)
{
    for (const struct shared_entry *at = shared_first(RULES_SECTION); at; at = shared_next(at)) {
        struct rules_entry entry = rules_entry_of(at);
        if (rules_entry_is_running(&entry) == running && !slice_equal(entry.id, identity_own()->id))
            add_source(&entry, at->value);
    }
}

static void clear_book(void)
{
    rule_index_free(&book.index);
    struct rule_text *text = book.texts, *next_text;
    HASH_CLEAR(hh, book.texts);
    for (; text; text = next_text) {
        next_text = text->hh.next;
        rules_free(&text->rules);
        free((char *)text->text.data);
        free(text);
    }
    struct listed_source *source, *next;
    DL_FOREACH_SAFE (book.sources, source, next) {
        free(source->name);
        free(source);
    }
    memset(&book, 0, sizeof book);
}

const struct rule_index *rules_in_force(void)
{
    if (book.is_current)
        return &book.index;
    clear_book();
    add_own_sources();
    add_other_sources(true);
    add_other_sources(false);
    for (size_t i = 0; i < book.index.count; i++)
        book.longest_unused_for_ms =
            MAX(book.longest_unused_for_ms, book.index.at[i].rule->conditions.unused_for_ms);
    book.is_current = true;
    return &book.index;
}

void rules_each_source(void (*visit)(void *context, const char *source, const struct rule_list *rules),
                       void *context)
{
    rules_in_force();
    for (const struct listed_source *source = book.sources; source; source = source->next)
        visit(context, source->name, &source->text->rules);
}

int64_t rules_longest_unused_for_ms(void)
{
    rules_in_force();
    return book.longest_unused_for_ms;
}

int64_t rules_unused_for_ms(int db, struct slice key)
{
    static struct rule_matches matches;
    matches.count = 0;
    if (rules_longest_unused_for_ms() > 0)
        rule_index_match(&book.index, db, key, &matches);
    int64_t shortest_ms = 0;
    for (size_t i = 0; i < matches.count; i++) {
        int64_t unused_for_ms = matches.at[i]->rule->conditions.unused_for_ms;
        if (unused_for_ms > 0 && (shortest_ms == 0 || unused_for_ms < shortest_ms))
            shortest_ms = unused_for_ms;
    }
    return shortest_ms;
}

/* Proxies keep renewing their entries, which must not make the reads of every key be recorded anew. */
static void note_change(void)
{
    static struct buffer followed;
    struct buffer texts = {0};
    book.is_current = false;
    const struct rule_index *rules = rules_in_force();
    for (size_t i = 0; i < rules->count; i++)
        if (rules->at[i].rule->conditions.unused_for_ms > 0)
            buffer_printf(&texts, "%s\n", rules->at[i].rule->text.data);
    if (!slice_equal(buffer_slice(&texts), buffer_slice(&followed)))
        last_use_follow_rules((struct use_rules){rules_unused_for_ms, rules_longest_unused_for_ms});
    buffer_free(&followed);
    followed = texts;
}

/* Which proxies are running */

bool rules_have_other_proposers(void)
{
    const struct rule_index *rules = rules_in_force();
    for (size_t i = 0; i < rules->count; i++)
        if (!rules->at[i].rule->never && !rules->at[i].source->is_own)
            return true;
    return false;
}

static void on_peers(void *context, struct peers peers, const char *error)
{
    struct inquiry inquiry = *(struct inquiry *)context;
    free(context);
    if (error && error_kind_of(slice_of(error)) == ERROR_PASSING) {
        inquiry.done(inquiry.context, error, 0);
        return;
    }
    struct buffer ids = {0};
    for (size_t i = 0; i < peers.count; i++)
        buffer_printf(&ids, "%.*s ", SLICE_SHOWN(peers.at[i].id));
    book.is_current &= slice_equal(buffer_slice(&ids), buffer_slice(&running_ids));
    buffer_free(&running_ids);
    running_ids = ids;
    inquiry.done(inquiry.context, NULL, 0);
}

void rules_find_running(shared_done done, void *context)
{
    struct inquiry *inquiry = alloc_zeroed(sizeof *inquiry);
    *inquiry = (struct inquiry){done, context};
    peers_list(on_peers, inquiry);
}

void rules_start(void)
{
    note_change();
    settings_on_change(note_change);
    shared_on_change(RULES_SECTION, note_change);
}
