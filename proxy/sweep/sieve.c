#include "sweep/sieve.h"

#include "lcn/census.h"

#include <stdlib.h>

enum {
    FEW_KEYS = 20000, /* which are judged in less time than it takes to ask for every slot's hash */
    MOST_MARK_BYTES = 8 << 20,
    SIGNATURE_SIZE = SALT_SIZE + 8,
};

struct read_hash {
    bool is_read;
    char signature[SIGNATURE_SIZE]; /* starts with the salt, and changes when stamps are packed or split */
};

struct sieve {
    int64_t below, written_by_ms;
    struct marks *marks;
    bool has_read_any;

    int slots[MOST_HASHES_A_STEP]; /* of the call in flight */
    int slot, end;
    int64_t cursor;
    struct read_hash hashes[]; /* by slot; NO_SLOT has the first */
};

static struct script sieve_script = {.source =
#include "sweep/sieve.lua.h"
};

static size_t place_of(int slot)
{
    return slot == NO_SLOT ? 0 : (size_t)slot;
}

struct sieve *sieve_new(const struct walk *walk, const struct limits *limits)
{
    if (limits->unstamped || walk->snapshot.key_count <= FEW_KEYS)
        return NULL;
    bool in_cluster = topology_is_cluster();
    struct sieve *sieve = alloc_zeroed(sizeof *sieve + (in_cluster ? SLOT_COUNT : 1) * sizeof *sieve->hashes);
    sieve->below = limits->below;
    sieve->written_by_ms = limits->written_by_ms;
    sieve->marks = marks_new(walk->snapshot.key_count, MOST_MARK_BYTES);
    sieve->slot = in_cluster ? 0 : NO_SLOT;
    sieve->end = in_cluster ? SLOT_COUNT : NO_SLOT + 1;
    return sieve;
}

void sieve_free(struct sieve *sieve)
{
    if (sieve)
        marks_free(sieve->marks);
    free(sieve);
}

/* After a failure the server may be another, to which the cursor means nothing. */
bool sieve_reads_on(struct sieve *sieve, struct walk *walk, walk_reader reader)
{
    struct words names = {0};
    for (int slot = sieve->slot; slot < sieve->end && names.count < MOST_HASHES_A_STEP && walk->failures == 0;
         slot++) {
        if (topology_node(slot) == walk->node || (slot == sieve->slot && sieve->cursor != 0)) {
            sieve->slots[names.count] = slot;
            words_add_own_key(&names, OWN_STAMPS, slot);
        }
    }
    if (names.count == 0) {
        sieve->slot = sieve->end;
        return false;
    }
    struct control_call call = {.script = &sieve_script, .probe = true};
    words_add_integer(&call.words, sieve->below);
    words_add_integer(&call.words, sieve->written_by_ms);
    words_add_integer(&call.words, walk->step_size);
    words_add_integer(&call.words, sieve->cursor);
    words_add_all(&call.words, &names);
    words_free(&names);
    walk_send(walk, &call, reader);
    return true;
}

/* A stamp that is packed between two pages of a hash may be on neither, so that hash is given up. */
static void take_page(struct sieve *sieve, int slot, const redisReply *page, int64_t next_cursor)
{
    struct read_hash *hash = &sieve->hashes[place_of(slot)];
    struct slice signature = value_bytes(value_at(page, 0)), old = value_bytes(value_at(page, 1));
    bool is_whole = signature.size == SIGNATURE_SIZE &&
                    (sieve->cursor == 0 || memcmp(signature.data, hash->signature, SIGNATURE_SIZE) == 0);
    if (is_whole)
        memcpy(hash->signature, signature.data, SIGNATURE_SIZE);
    for (size_t at = 0; at + FINGERPRINT_SIZE <= old.size; at += FINGERPRINT_SIZE)
        marks_add(sieve->marks, fingerprint_read(old.data + at));
    hash->is_read = is_whole && next_cursor == 0;
    sieve->has_read_any |= hash->is_read;
    sieve->cursor = is_whole ? next_cursor : 0;
    sieve->slot = sieve->cursor == 0 ? slot + 1 : slot;
}

void sieve_take_stamps(struct sieve *sieve, struct walk *walk, const redisReply *reply)
{
    const redisReply *pages = value_at(reply, 1);
    for (size_t i = 0; i < value_count(pages); i++)
        take_page(sieve, sieve->slots[i], value_at(pages, i),
                  i + 1 == value_count(pages) ? value_integer(value_at(reply, 0)) : 0);
    walk->step.reached = walk->position;
    walk_advance(walk);
}

bool sieve_serves(const struct sieve *sieve, const struct limits *limits)
{
    return sieve->has_read_any && !limits->unstamped && limits->below <= sieve->below &&
           limits->written_by_ms <= sieve->written_by_ms;
}

void sieve_sift(const struct sieve *sieve, struct batch *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        const struct read_hash *hash = &sieve->hashes[place_of(keys->at[i].slot)];
        keys->at[i].unwanted =
            hash->is_read && !marks_have(sieve->marks, fingerprint_of_key(hash->signature, keys->at[i].key));
    }
    batch_prune(keys);
}
