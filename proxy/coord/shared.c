/* This proxy's copy of the shared state. sync.c keeps it current. */
#include "coord/sync.h"

#include "base/loop.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

struct entry {
    struct shared_entry shown; /* its name points into `field` */
    struct slice field;
    bool is_seen, is_known_to_have_lapsed;
    UT_hash_handle hh;
};

/* Never freed. Sections that only a later version knows are copied and put back too. */
struct section {
    struct slice name;
    struct entry *entries;
    bool has_changed;
    struct section *next;
};

struct listener {
    struct section *section;
    void (*changed)(void);
    bool is_due;
    struct listener *next;
};

static struct section *sections;
static struct listener *listeners;
static int64_t clock_offset_us;
static bool is_known;

static struct section *section_named(struct slice name)
{
    struct section *section;
    LL_FOREACH (sections, section)
        if (slice_equal(section->name, name))
            return section;
    section = alloc_zeroed(sizeof *section);
    section->name = slice_copy(name);
    LL_PREPEND(sections, section);
    return section;
}

/* Reading */

bool shared_is_known(void)
{
    return is_known;
}

int64_t shared_now_ms(void)
{
    return (loop_now_us() + clock_offset_us) / MILLISECOND_US;
}

static bool has_lapsed(const struct entry *entry)
{
    return entry->shown.until_ms > 0 && entry->shown.until_ms <= shared_now_ms();
}

static const struct shared_entry *first_live(const struct entry *entry)
{
    while (entry && has_lapsed(entry))
        entry = entry->hh.next;
    return entry ? &entry->shown : NULL;
}

const struct shared_entry *shared_find(const char *section, struct slice name)
{
    const struct entry *entries = section_named(slice_of(section))->entries, *entry;
    HASH_FIND(hh, entries, name.data, name.size, entry);
    return entry && !has_lapsed(entry) ? &entry->shown : NULL;
}

const struct shared_entry *shared_first(const char *section)
{
    return first_live(section_named(slice_of(section))->entries);
}

const struct shared_entry *shared_next(const struct shared_entry *entry)
{
    return first_live(((const struct entry *)entry)->hh.next);
}

void shared_on_change(const char *section, void (*changed)(void))
{
    struct listener *listener = alloc_zeroed(sizeof *listener);
    *listener = (struct listener){section_named(slice_of(section)), changed, false, NULL};
    LL_APPEND(listeners, listener);
}

/* Changing */

static void drop(struct section *section, struct entry *entry)
{
    HASH_DEL(section->entries, entry); // NOLINT(clang-analyzer-unix.Malloc): it cannot follow uthash's list
    free((char *)entry->field.data);
    free((char *)entry->shown.value.data);
    free(entry);
    section->has_changed = true;
}

static struct entry *add(struct section *section, struct slice field)
{
    struct entry *entry = alloc_zeroed(sizeof *entry);
    entry->field = slice_copy(field);
    entry->shown = (struct shared_entry){slice_from(entry->field, section->name.size + 1), .until_ms = -1};
    HASH_ADD_KEYPTR(hh, section->entries, entry->shown.name.data, entry->shown.name.size, entry);
    return entry;
}

void copy_store(struct slice field, struct slice stored)
{
    struct slice name = field, section_name, until;
    int64_t until_ms;
    if (!slice_contains(field, SLICE(":")) || !slice_split(&name, ':', &section_name))
        return; /* the head, or a line of the log */
    struct section *section = section_named(section_name);
    struct entry *entry;
    HASH_FIND(hh, section->entries, name.data, name.size, entry);
    if (!slice_split(&stored, ' ', &until) || !slice_to_integer(until, &until_ms) || until_ms < 0) {
        if (entry)
            drop(section, entry);
        return;
    }
    entry = entry ? entry : add(section, field);
    entry->is_seen = true;
    if (entry->shown.until_ms == until_ms && slice_equal(entry->shown.value, stored))
        return;
    free((char *)entry->shown.value.data);
    entry->shown.value = slice_copy(stored);
    entry->shown.until_ms = until_ms;
    entry->is_known_to_have_lapsed = false;
    section->has_changed = true;
}

void copy_set_time(int64_t now_ms)
{
    clock_offset_us = now_ms * MILLISECOND_US - loop_now_us();
}

void copy_mark_unseen(void)
{
    for (struct section *section = sections; section; section = section->next)
        for (struct entry *entry = section->entries; entry; entry = entry->hh.next)
            entry->is_seen = false;
}

void copy_drop_unseen(void)
{
    for (struct section *section = sections; section; section = section->next) {
        struct entry *entry, *next;
        HASH_ITER (hh, section->entries, entry, next)
            if (!entry->is_seen)
                drop(section, entry);
    }
}

size_t copy_take_unseen(size_t most, copy_visitor visit, void *context)
{
    size_t count = 0;
    for (struct section *section = sections; section; section = section->next) {
        for (struct entry *entry = section->entries; entry && count < most; entry = entry->hh.next) {
            if (entry->is_seen || has_lapsed(entry))
                continue;
            entry->is_seen = true;
            visit(entry->field, &entry->shown, context);
            count++;
        }
    }
    return count;
}

size_t copy_each_lapsed(size_t most, copy_visitor visit, void *context)
{
    size_t count = 0;
    for (struct section *section = sections; section; section = section->next) {
        for (struct entry *entry = section->entries; entry; entry = entry->hh.next) {
            if (!has_lapsed(entry))
                continue;
            section->has_changed |= !entry->is_known_to_have_lapsed;
            entry->is_known_to_have_lapsed = true;
            if (count < most)
                visit(entry->field, &entry->shown, context);
            count += count < most;
        }
    }
    return count;
}

void copy_announce(void)
{
    for (struct listener *listener = listeners; listener; listener = listener->next)
        listener->is_due = listener->section->has_changed || !is_known;
    for (struct section *section = sections; section; section = section->next)
        section->has_changed = false;
    is_known = true;
    for (const struct listener *listener = listeners; listener; listener = listener->next)
        if (listener->is_due)
            listener->changed();
}
