/* A rule is filed under the literal text that its pattern starts with, or ends with: its anchor. For a key,
 * one look-up for each length of anchor then gives the few rules that are worth trying. */
#include "sweep/rule_index.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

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
