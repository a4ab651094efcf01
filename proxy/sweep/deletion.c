#include "sweep/deletion.h"

#include "archive/restore.h"
#include "archive/sweep_log.h"
#include "coord/shared.h"
#include "feed/feed.h"
#include "feed/observer.h"
#include "use/holds.h"
#include "use/use.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* One sync of the disk serves many keys. The first batches are small, so that a sweep is seen to begin. */
enum {
    FIRST_BATCH_KEYS = 16,
    MOST_BATCH_KEYS = 4096,
    BATCH_BYTES = 1 << 20,
    LONGEST_HOLD_US = 100 * MILLISECOND_US,
};

enum {
    CALL_BYTES = 256 * 1024, /* of keys that one call to delete.lua may have to dump again */
    QUOTA_RETRY_US = MILLISECOND_US,
    RESTORE_RETRY_US = 20 * MILLISECOND_US,
};

static struct script delete_script = {.source =
#include "sweep/delete.lua.h"
};

static struct deletion *deletion_of(const struct walk *walk)
{
    return walk->pass->state;
}

static void enter(struct walk *walk, enum deletion_state state);

static void judge_names(struct walk *walk, struct batch *keys)
{
    verdict_prepare(&JUDGE_OF(walk), keys, deletion_of(walk)->account.kept);
    if (settings->sweep_dryrun)
        pass_stop(walk->pass, NULL);
}

/* Returns how many. */
static int64_t count_kept(struct walk *walk, const redisReply *reply)
{
    const redisReply *kept = value_at(reply, DELETION_KEPT);
    int64_t total = 0;
    for (size_t reason = 0; reason < KEPT_REASON_COUNT; reason++) {
        deletion_of(walk)->account.kept[reason] += value_integer(value_at(kept, reason));
        total += value_integer(value_at(kept, reason));
    }
    archive_stats.too_large += (uint64_t)value_integer(value_at(kept, KEPT_TOO_LARGE));
    return total;
}

/* Moves the first rows of one batch to the end of another. */
static void move_rows(struct batch *to, struct batch *from, size_t count)
{
    if (count == 0)
        return;
    if (to->count + count > to->capacity) {
        to->capacity = 2 * (to->count + count);
        to->at = alloc_resize(to->at, to->capacity * sizeof *to->at);
    }
    memcpy(to->at + to->count, from->at, count * sizeof *to->at);
    memmove(from->at, from->at + count, (from->count - count) * sizeof *to->at);
    to->count += count;
    from->count -= count;
}

static void take_again(void *walk)
{
    walk_pause(walk, deletion_take);
}

/* Copying */

static void add_line(const struct walk *walk, const struct row *row, const redisReply *keys, size_t at)
{
    const struct deletion_walk *own = walk->own;
    struct sweep_log_entry entry = {
        .now_ms = own->copied_at_ms,
        .db = walk->db,
        .key = row->key,
        .type = value_bytes(value_at(keys, at + TAKEN_TYPE)),
        .bytes = value_integer(value_at(keys, at + TAKEN_BYTES)),
        .pass = walk->pass->id,
        .why = row->rule ? row->rule->text.data : walk->pass->command,
        .user = walk->pass->user,
        .lcn = value_integer(value_at(keys, at + TAKEN_LCN)),
        .written_ms = value_integer(value_at(keys, at + TAKEN_WRITTEN_MS)),
    };
    sweep_log_add(own->lines, &entry);
}

static void hold_copy(struct walk *walk, const redisReply *keys, size_t at)
{
    struct deletion_walk *own = walk->own;
    const struct row *copied = &walk->step.keys.at[value_integer(value_at(keys, at + TAKEN_ROW))];
    int64_t bytes = value_integer(value_at(keys, at + TAKEN_BYTES));
    struct row *row = batch_add(&own->held, copied->key);
    row->limits = copied->limits;
    row->place = own->records++;
    own->bytes[row->place] = bytes;
    own->went[row->place] = false;
    if (own->lines)
        add_line(walk, copied, keys, at);
    if (!own->is_archived)
        return;
    row->detail = slice_copy(value_bytes(value_at(keys, at + TAKEN_PROOF)));
    archive_batch_add(&own->copies, row->key, value_integer(value_at(keys, at + TAKEN_EXPIRY)),
                      value_bytes(value_at(keys, at + TAKEN_VALUE)), bytes);
}

static void on_copied(struct walk *walk, const redisReply *reply)
{
    struct deletion_walk *own = walk->own;
    const redisReply *keys = value_at(reply, DELETION_KEYS);
    size_t stride = (own->lines ? TAKEN_WRITTEN_MS : TAKEN_VALUE) + 1;
    size_t most_records = own->records + value_count(keys) / stride + 1;
    own->bytes = alloc_resize(own->bytes, most_records * sizeof *own->bytes);
    own->went = alloc_resize(own->went, most_records * sizeof *own->went);
    own->copied_at_ms = value_integer(value_at(reply, DELETION_NOW_MS));
    for (size_t at = 0; at < value_count(keys); at += stride)
        hold_copy(walk, keys, at);
    count_kept(walk, reply);
    copying_remember(walk, value_at(reply, DELETION_NOTED));
    size_t rows_done = (size_t)value_integer(value_at(reply, DELETION_ROWS_DONE));
    batch_drop_first(&walk->step.keys, rows_done > 0 ? rows_done : batch_step_count(&walk->step.keys));
    own->share.reserved = (int64_t)own->held.count;
    enter(walk, DELETION_TAKING);
}

/* A batch is recorded by the settings that it began under. */
static void copy(struct walk *walk)
{
    struct deletion_walk *own = walk->own;
    if (own->records == 0) {
        own->held_since_us = clock_now_us();
        own->is_archived = archive_is_on();
        if (own->lines)
            sweep_log_free(own->lines);
        own->lines = settings->sweep_log ? sweep_log_new(settings->sweep_log) : NULL;
    }
    copying_send(walk, own->share.reserved - (int64_t)own->held.count, own->is_archived, own->lines != NULL,
                 on_copied);
}

/* Recording */

static void keep_unrecorded(struct walk *walk, struct batch *keys)
{
    struct deletion *deletion = deletion_of(walk);
    *deletion->failures += keys->count;
    deletion->account.kept[KEPT_UNRECORDED] += (int64_t)keys->count;
    batch_free(keys);
}

static void fail_to_record(struct walk *walk, uint64_t *failures, const char *error)
{
    struct deletion_walk *own = walk->own;
    pass_note_error(walk->pass, error);
    deletion_of(walk)->failures = failures;
    keep_unrecorded(walk, &own->held);
    enter(walk, DELETION_SETTLING);
}

static void on_logged(void *walk, const char *error)
{
    if (error)
        fail_to_record(walk, &archive_stats.log_failures, error);
    else
        enter(walk, DELETION_CLEARING);
}

static void on_archived(void *context, const char *error)
{
    struct walk *walk = context;
    struct deletion_walk *own = walk->own;
    if (error && own->copies.file)
        walk_fail(walk, error); /* the disk has them, but Redis could not be told */
    else if (error)
        fail_to_record(walk, &archive_stats.failures, error);
    else if (own->lines)
        sweep_log_write(own->lines, on_logged, walk);
    else
        on_logged(walk, NULL);
}

static void record(struct walk *walk)
{
    struct deletion_walk *own = walk->own;
    own->enough_records = MIN(4 * own->enough_records, MOST_BATCH_KEYS);
    batch_sort(&own->held);
    if (own->is_archived && archive_is_on())
        archive_write(&deletion_of(walk)->archive, walk->pass, walk->db, own->copied_at_ms, &own->copies,
                      on_archived, walk);
    else
        on_archived(walk, NULL);
}

/* Clearing. The order matters: the shared state is read after the copies are listed in it, and the rules are
 * applied after every wait. */

static void on_changes_stamped(void *walk, const char *error)
{
    if (error)
        walk_fail(walk, error);
    else
        enter(walk, DELETION_DELETING);
}

static void on_use_known(struct walk *walk)
{
    struct batch *keys = &((struct deletion_walk *)walk->own)->next;
    for (size_t i = 0; i < keys->count; i++) {
        keys->at[i].unwanted = keys->at[i].use != USE_NONE;
        deletion_of(walk)->account.kept[kept_for_use(keys->at[i].use)] += keys->at[i].unwanted;
    }
    batch_prune(keys);
    observer_drain(walk->node, on_changes_stamped, walk);
}

static void clear(struct walk *walk);

static void clear_again(void *walk)
{
    walk_pause(walk, clear);
}

static void on_permitted(struct walk *walk)
{
    struct deletion_walk *own = walk->own;
    if (restore_is_running()) {
        loop_after(RESTORE_RETRY_US, clear_again, walk);
        return;
    }
    judge_names(walk, &own->next);
    use_confirm(walk, &own->next, on_use_known);
}

/* How many of the held keys one call should take. */
static size_t count_next(const struct deletion_walk *own)
{
    size_t count = 0, most = batch_step_count(&own->held);
    for (int64_t bytes = 0; count < most && bytes < CALL_BYTES; count++) {
        const struct row *row = &own->held.at[count];
        bytes += row->detail.data && row->detail.data[0] != PROOF_BY_CLOCK ? own->bytes[row->place] : 0;
    }
    return count;
}

static void clear(struct walk *walk)
{
    struct deletion_walk *own = walk->own;
    if (own->next.count == 0)
        move_rows(&own->next, &own->held, count_next(own));
    if (own->next.count == 0)
        enter(walk, DELETION_SETTLING);
    else
        walk_permit(walk, on_permitted);
}

/* Deleting */

static void mark_sent_rows(struct deletion_walk *own, bool went)
{
    for (size_t i = 0; own->records > 0 && i < batch_step_count(&own->next); i++)
        own->went[own->next.at[i].place] = went;
}

static void count_deleted(struct walk *walk, const struct row *row, int64_t bytes)
{
    struct deletion_walk *own = walk->own;
    if (own->records > 0) {
        bytes = own->bytes[row->place];
        own->went[row->place] = true;
    }
    account_add_key(&deletion_of(walk)->account, row->rule, bytes);
    sweeper_stats.keys_swept++;
    sweeper_stats.bytes_freed += (uint64_t)bytes;
    if (row->rule)
        row->rule->keys_swept++;
    walk->pass->affected++;
    walk->pass->bytes += bytes;
    own->share.spent++;
    own->share.reserved--;
}

static void read_deleted(struct walk *walk, const redisReply *reply)
{
    struct deletion_walk *own = walk->own;
    const redisReply *keys = value_at(reply, DELETION_KEYS), *again = value_at(reply, DELETION_NOTED);
    int64_t sent = (int64_t)batch_step_count(&own->next);
    int64_t unexplained = sent - count_kept(walk, reply) - (int64_t)value_count(again);
    for (size_t at = 0; at < value_count(keys); at += TAKEN_BYTES + 1, unexplained--)
        count_deleted(walk, &own->next.at[value_integer(value_at(keys, at + TAKEN_ROW))],
                      value_integer(value_at(keys, at + TAKEN_BYTES)));
    for (size_t i = 0; i < value_count(again); i++)
        batch_add(&walk->step.keys, own->next.at[value_integer(value_at(again, i))].key);
    if (own->records > 0)
        deletion_of(walk)->account.kept[KEPT_CHANGED] += unexplained;
    batch_drop_first(&own->next, (size_t)sent);
}

static void on_deleted(struct walk *walk, const redisReply *reply)
{
    struct deletion_walk *own = walk->own;
    mark_sent_rows(own, false);
    if (value_count(reply) > 0)
        read_deleted(walk, reply);
    enter(walk, own->held.count + own->next.count > 0 ? DELETION_CLEARING : DELETION_SETTLING);
}

static void send_delete(struct walk *walk)
{
    struct deletion_walk *own = walk->own;
    judge_names(walk, &own->next);
    bool sees_shared_state = !topology_is_cluster();
    struct control_call call = {.script = &delete_script};
    words_add_integer(&call.words, walk->permit_until_ms);
    words_add_integer(&call.words, walk->snapshot.counter);
    words_add_text(&call.words, sees_shared_state ? own_key(OWN_SHARED, NO_SLOT).text : "");
    words_add(&call.words, sees_shared_state ? shared_position() : SLICE(""));
    words_add_integer(&call.words, walk->db);
    feed_add_argument(&call.words, walk->node, walk->db);
    batch_encode(&own->next, &call.words);
    mark_sent_rows(own, !walk->pass->stopping); /* their records stand unless the answer says otherwise */
    walk_send(walk, &call, on_deleted);
}

/* Settling */

/* `done` may be NULL. */
static void take_back_records(struct deletion_walk *own, sweep_log_done done, void *context)
{
    struct sweep_log_lines *lines = own->lines;
    archive_settle(&own->copies, own->went);
    own->lines = NULL;
    own->records = 0;
    own->share.reserved = 0;
    if (lines)
        sweep_log_settle(lines, own->went, done, context);
    else if (done)
        done(context, NULL);
}

static void on_settled(void *walk, const char *error)
{
    (void)error;
    enter(walk, DELETION_TAKING);
}

/* Taking */

static void on_brake_stored(void *context, const char *error)
{
    struct walk *walk = context;
    if (error)
        pass_note_error(walk->pass, error);
    walk_end(walk);
}

static bool follows_rules(const struct walk *walk)
{
    return deletion_of(walk)->proposal.proposer == BY_OWN_RULES;
}

static void end_at_quota(struct walk *walk)
{
    struct deletion *deletion = deletion_of(walk);
    int64_t deleted = quota_braked_at(walk);
    bool holds_rules = deleted > 0 && follows_rules(walk) && !holds_rules_are_stopped();
    char *why =
        alloc_printf("ERR pass %s reached sweep-max-deletes with %" PRId64 " keys of db %d%s", walk->pass->id,
                     deleted, walk->db, holds_rules ? "" : ". To delete more, give LIMIT");
    if (deleted > 0 && !follows_rules(walk))
        pass_note_error(walk->pass, why);
    walk->pass->checked += walk->step.checked;
    deletion->has_braked |= holds_rules;
    if (holds_rules)
        holds_place(HOLD_MAX_DELETES, why + strlen("ERR "), on_brake_stored, walk);
    else
        walk_end(walk);
    free(why);
}

/* A command that has deleted all it may, and finds no more, has not been hindered. */
static bool ends_at_quota(const struct walk *walk)
{
    return walk->step.keys.count > 0 || follows_rules(walk) || deletion_of(walk)->proposal.limit != INT64_MAX;
}

static bool holds_enough(const struct walk *walk)
{
    const struct deletion_walk *own = walk->own;
    return own->records >= own->enough_records || buffer_size(&own->copies.copies) >= BATCH_BYTES ||
           clock_now_us() - own->held_since_us >= LONGEST_HOLD_US ||
           (walk->step.keys.count == 0 && walk->step.reached.finished);
}

static void start_on_keys(struct walk *walk, int64_t left)
{
    struct deletion_walk *own = walk->own;
    int64_t count = MIN(left, (int64_t)batch_step_count(&walk->step.keys));
    own->share.reserved += count;
    if (archive_is_on() || settings->sweep_log || own->records > 0) {
        enter(walk, DELETION_COPYING);
        return;
    }
    move_rows(&own->next, &walk->step.keys, (size_t)count);
    ARRAY_FOREACH (struct row, row, own->next.at, own->next.count) {
        free((char *)row->detail.data); /* one for copy.lua, if a reload has just turned the archive off */
        row->detail = (struct slice){0};
    }
    enter(walk, DELETION_CLEARING);
}

/* Every round leads back here, so a change of the settings binds the very next call. */
void deletion_take(struct walk *walk)
{
    struct deletion_walk *own = walk->own;
    struct deletion *deletion = deletion_of(walk);
    judge_names(walk, &walk->step.keys);
    if (deletion->failures)
        keep_unrecorded(walk, &walk->step.keys);

    int64_t left = quota_left(walk);
    if (own->records > 0 && (left <= 0 || holds_enough(walk)))
        enter(walk, DELETION_RECORDING);
    else if (left == 0 && ends_at_quota(walk))
        end_at_quota(walk);
    else if (walk->step.keys.count == 0)
        walk_advance(walk);
    else if (left == QUOTA_UNDECIDED)
        loop_after(QUOTA_RETRY_US, take_again, walk);
    else
        start_on_keys(walk, left);
}

/* A pass that is told to stop ends in its next pause, so the brake is pulled without one. */
static void enter(struct walk *walk, enum deletion_state state)
{
    struct deletion_walk *own = walk->own;
    own->state = state;
    switch (state) {
    case DELETION_TAKING:
        if (quota_left(walk) == 0)
            deletion_take(walk);
        else
            walk_pause(walk, deletion_take);
        break;
    case DELETION_COPYING:
        copy(walk);
        break;
    case DELETION_RECORDING:
        record(walk);
        break;
    case DELETION_CLEARING:
        walk_pause(walk, clear);
        break;
    case DELETION_DELETING:
        send_delete(walk);
        break;
    case DELETION_SETTLING:
        take_back_records(own, on_settled, walk);
        break;
    }
}

/* After a failed call. Its keys may be gone, and count as deleted towards the quota. All that are held start
 * afresh with the step's keys, since the steps that listed them are over. */
static void recover(struct walk *walk)
{
    struct deletion_walk *own = walk->own;
    if (own->state == DELETION_DELETING)
        own->share.spent += (int64_t)batch_step_count(&own->next);
    own->state = DELETION_TAKING;
    move_rows(&walk->step.keys, &own->next, own->next.count);
    move_rows(&walk->step.keys, &own->held, own->held.count);
    take_back_records(own, NULL, NULL);
    walk->step.reached = walk->position;
    deletion_take(walk);
}

bool deletion_is_ready(struct walk *walk)
{
    struct deletion_walk *own = walk->own;
    if (own->enough_records == 0 && archive_is_on())
        copying_prepare(walk->node);
    own->enough_records = MAX(own->enough_records, FIRST_BATCH_KEYS);
    if (own->state == DELETION_TAKING)
        return !quota_counts_keys(walk);
    recover(walk);
    return false;
}

void deletion_release(struct pass *pass)
{
    struct deletion *deletion = pass->state;
    for (struct walk *walk = pass->walks; walk; walk = walk->next) {
        struct deletion_walk *own = walk->own;
        take_back_records(own, NULL, NULL);
        batch_free(&own->held);
        batch_free(&own->next);
        free(own->bytes);
        free(own->went);
    }
    account_free(&deletion->account);
    free(deletion->archive.path);
}
