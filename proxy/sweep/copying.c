#include "sweep/deletion.h"

#include "archive/archive.h"
#include "settings/settings.h"
#include "upstream/facts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <uthash.h>

enum {
    MOST_LARGE_KEYS = 1024,
    LONGEST_REMEMBERED_NAME = 4096,
};

static struct script copy_script = {.source =
#include "sweep/copy.lua.h"
};

/* Keys that are too large to archive */

/* The script takes a key to be as large as before while Redis's quick estimate of it stays the same. */
struct large_key {
    struct slice name;
    int db;
    int64_t estimate, max_size;
    UT_hash_handle hh;
};

static struct large_key *large_keys; /* oldest first */

static struct large_key *find_large(struct slice name)
{
    struct large_key *large;
    HASH_FIND(hh, large_keys, name.data, name.size, large);
    return large;
}

static void forget(struct large_key *large)
{
    HASH_DEL(large_keys, large);
    free((char *)large->name.data);
    free(large);
}

void copying_remember(const struct walk *walk, const redisReply *rows_and_estimates)
{
    for (size_t i = 0; i < value_count(rows_and_estimates); i += 2) {
        struct slice name = walk->step.keys.at[value_integer(value_at(rows_and_estimates, i))].key;
        struct large_key *large = find_large(name);
        if (large || HASH_COUNT(large_keys) == MOST_LARGE_KEYS)
            forget(large ? large : large_keys);
        if (name.size > LONGEST_REMEMBERED_NAME)
            continue;
        large = alloc_zeroed(sizeof *large);
        *large =
            (struct large_key){slice_copy(name), walk->db, value_integer(value_at(rows_and_estimates, i + 1)),
                               .max_size = archive_max_key_size()};
        HASH_ADD_KEYPTR(hh, large_keys, large->name.data, name.size, large);
    }
}

static bool observer_may_see(struct slice key)
{
    for (size_t i = 0; i < settings->observe.count; i++)
        if (slice_starts_with(key, settings->observe.at[i]))
            return true;
    return false;
}

/* NULL if the script need know nothing about the key. */
static char *detail_for(struct slice key, int db)
{
    const struct large_key *large = find_large(key);
    if (large && large->db == db && large->max_size >= archive_max_key_size())
        return alloc_printf("%" PRId64, large->estimate);
    return observer_may_see(key) ? alloc_printf("observed") : NULL;
}

/* Mostly no key has a detail, and then none is sent. */
static void add_details(struct batch *keys, int db)
{
    bool has_any = false;
    ARRAY_FOREACH (struct row, row, keys->at, keys->count) {
        free((char *)row->detail.data);
        char *detail = detail_for(row->key, db);
        row->detail = (struct slice){detail, detail ? strlen(detail) : 0};
        has_any |= detail != NULL;
    }
    for (struct row *row = keys->at; has_any && row < keys->at + keys->count; row++)
        if (!row->detail.data)
            row->detail = slice_copy(SLICE(""));
}

/* CLIENT NO-TOUCH, which came with Redis 7.2, and which the proxy's user need not have */

struct no_touch {
    bool is_allowed;
};

static const struct node_state_kind no_touch_kind = {.size = sizeof(struct no_touch)};

static void on_no_touch_checked(void *context, const redisReply *reply)
{
    struct no_touch *no_touch = context;
    no_touch->is_allowed = reply->type == REDIS_REPLY_STATUS;
}

void copying_prepare(struct node *node)
{
    struct no_touch *no_touch = node_state(node, &no_touch_kind);
    struct slice version = info_field(facts_of(node)->info, "redis_version");
    if (!control_user() || version.size == 0 || slice_starts_with(version, SLICE("7.0.")))
        return;
    struct control_call call = {.node = node, .slot = NO_SLOT, .probe = true};
    call.words = WORDS("ACL", "DRYRUN", control_user(), "CLIENT", "NO-TOUCH", "ON");
    control_send(&call, on_no_touch_checked, no_touch);
}

static void set_no_touch(struct node *node, int db, const char *value)
{
    const struct no_touch *no_touch = node_state(node, &no_touch_kind);
    struct control_call call = {.node = node, .db = db, .slot = NO_SLOT};
    if (no_touch->is_allowed) {
        call.words = WORDS("CLIENT", "NO-TOUCH", value);
        control_send(&call, NULL, NULL);
    }
}

/* Under these terms Redis gives every key an object of its own, for the sake of eviction. */
static bool may_share_integers(const struct server_facts *server)
{
    return server->max_memory == 0 || !strstr(server->eviction_policy, "lru");
}

void copying_send(struct walk *walk, int64_t most, bool dumps, bool describes, walk_reader reader)
{
    struct node *node = walk->node;
    int db = walk->db;
    struct control_call call = {.script = &copy_script};
    words_add_integer(&call.words, most);
    words_add_integer(&call.words, dumps ? archive_max_key_size() : -1);
    words_add_integer(&call.words, describes);
    words_add_integer(&call.words, may_share_integers(facts_of(node)));
    add_details(&walk->step.keys, db);
    batch_encode(&walk->step.keys, &call.words);
    set_no_touch(node, db, "ON");
    walk_send(walk, &call, reader);
    set_no_touch(node, db, "OFF");
}
