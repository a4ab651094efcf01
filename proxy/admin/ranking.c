#include "admin/ranking.h"

#include "base/loop.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

enum {
    BUCKET_SIZE = 8,
};

static void forget_old_periods(struct ranking *ranking)
{
    int64_t now = ranking->period_us ? loop_now_us() / ranking->period_us : 0;
    for (ranking->period = MAX(ranking->period, now - RANKING_PERIODS); ranking->period < now;) {
        int64_t reused = ++ranking->period % RANKING_PERIODS;
        ARRAY_FOREACH (struct ranked, place, ranking->places, RANKING_SIZE) {
            place->total -= place->counts[reused];
            place->counts[reused] = 0;
            place->score = place->total;
        }
    }
}

static struct ranked *find_or_replace(struct ranking *ranking, struct slice name, int db, struct slice key)
{
    unsigned hash;
    HASH_VALUE(name.data, name.size, hash);
    struct ranked *bucket = &ranking->places[(size_t)(hash % (RANKING_SIZE / BUCKET_SIZE)) * BUCKET_SIZE],
                  *weakest = bucket;
    ARRAY_FOREACH (struct ranked, place, bucket, BUCKET_SIZE) {
        if (place->hash == hash && place->name.data && slice_equal(place->name, name))
            return place;
        if (place->score < weakest->score)
            weakest = place;
    }
    ranking->newcomers++;
    /* One block holds the name and then the key. */
    bool keeps_key = key.data && key.size <= RANKING_LONGEST_KEY;
    char *block = alloc_resize((char *)weakest->name.data, name.size + (keeps_key ? key.size : 0) + 1);
    *weakest = (struct ranked){
        {memcpy(block, name.data, name.size), name.size}, .db = db, .hash = hash, .score = weakest->score};
    if (keeps_key)
        weakest->key = (struct slice){memcpy(block + name.size, key.data, key.size), key.size};
    return weakest;
}

void ranking_add(struct ranking *ranking, struct slice name, int db, struct slice key, uint64_t count)
{
    forget_old_periods(ranking);
    struct ranked *place = find_or_replace(ranking, name, db, key);
    place->score += count;
    place->total += count;
    place->counts[ranking->period % RANKING_PERIODS] += count;
}

void ranking_rename(struct ranking *ranking, struct ranked *place, struct slice name)
{
    struct ranked old = *place;
    *place = (struct ranked){0};
    ranking_add(ranking, name, old.db, old.key, old.total);
    free((char *)old.name.data);
}

static int by_falling_total(const void *a, const void *b)
{
    uint64_t first = (*(const struct ranked *const *)a)->total,
             second = (*(const struct ranked *const *)b)->total;
    return (first < second) - (first > second);
}

size_t ranking_sort(struct ranking *ranking, const struct ranked *order[RANKING_SIZE])
{
    forget_old_periods(ranking);
    size_t count = 0;
    for (size_t i = 0; i < RANKING_SIZE; i++) {
        if (ranking->places[i].total > 0)
            order[count++] = &ranking->places[i];
    }
    qsort(order, count, sizeof(const struct ranked *), by_falling_total);
    return count;
}
