#include "use/reads.h"

#include "base/gather.h"
#include "base/log.h"
#include "base/loop.h"
#include "coord/shared.h"
#include "resp/value.h"
#include "upstream/control.h"
#include "use/events.h"
#include "use/idle_clock.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

enum {
    JOURNAL_BYTES = 2 << 20, /* of each of its two halves */
    SET_BYTES = 6 << 20,     /* of each of the two sets, besides 2 MB of index */
    MOST_SET_NAMES = 350000,
    /* A name stays in the journal for at least this long, in case its command runs after a later INFO. */
    JOURNAL_SLACK_US = 20 * MILLISECOND_US,
    MOST_NAMES_A_CALL = 1000,
    MOST_BYTES_A_STEP = 256 << 10,
    SENDING_GAP_US =
        5 * MILLISECOND_US, /* so a key that EXISTS tests without pause costs 200 calls a second */
    /* Another proxy sees within a second that a save has ended, and needs about one more for a full set. */
    OTHERS_SEND_WITHIN_US = 2500 * MILLISECOND_US,
};

/* Names stand one after another, each behind this. */
struct header {
    uint32_t size;
    int32_t db;
};

struct name {
    int db;
    struct slice key;
};

struct journal {
    size_t size;
    char bytes[JOURNAL_BYTES];
};

/* uthash would take twice the memory of a usual name for each. */
struct name_set {
    char *bytes;
    size_t size, count;
    uint32_t *index; /* open addressing: 1 + the offset of a name, or 0 */
    size_t index_size;
};

struct saves {
    bool has_child;
    int64_t forks;
    int64_t looked_us, stood_still_us;
};

/* The names of one step that go to one database on one master. */
struct call {
    struct control_call call;
    struct call *next;
};

static struct script touch_script = {.source =
#include "use/touch.lua.h"
};

static struct journal halves[2], *newer = &halves[0], *older = &halves[1];
static int64_t turned_over_us, asked_for_look_us, dropped_early_us;
static void (*look_now)(void);

static struct name_set owed;

/* The set that is being sent, while `owed` takes new names, and those that come back. */
static struct {
    struct name_set names;
    size_t from, until; /* the step */
    struct gather step;
    bool is_running, thins, has_failed;
    double left; /* the share of `owed` that the last thinning could not free */
    int64_t ended_us;
    struct timer *timer;
} sending;

static struct saves *saves_of(struct node *master)
{
    static const struct node_state_kind kind = {sizeof(struct saves), NULL};
    return node_state(master, &kind);
}

static struct node *master_of(struct slice key)
{
    return topology_node(topology_slot(key));
}

static size_t append_name(char *bytes, size_t at, struct name name)
{
    struct header header = {(uint32_t)name.key.size, name.db};
    memcpy(bytes + at, &header, sizeof header);
    memcpy(bytes + at + sizeof header, name.key.data, name.key.size);
    return at + sizeof header + name.key.size;
}

static struct name take_name(const char *bytes, size_t *at)
{
    struct header header;
    memcpy(&header, bytes + *at, sizeof header);
    struct name name = {header.db, {bytes + *at + sizeof header, header.size}};
    *at += sizeof header + header.size;
    return name;
}

/* Sets */

/* The place in the index that has the name, or the empty one where it belongs. */
static uint32_t *place_of(const struct name_set *set, struct name name)
{
    unsigned hash;
    HASH_VALUE(name.key.data, name.key.size, hash);
    for (size_t i = hash + (unsigned)name.db;; i++) {
        uint32_t *place = &set->index[i & (set->index_size - 1)];
        if (*place == 0)
            return place;
        struct name held = take_name(set->bytes, &(size_t){*place - 1});
        if (held.db == name.db && slice_equal(held.key, name.key))
            return place;
    }
}

static bool set_has(const struct name_set *set, struct name name)
{
    return set->count > 0 && *place_of(set, name) != 0;
}

static void grow_index(struct name_set *set)
{
    free(set->index);
    set->index_size = MAX(2 * set->index_size, 64);
    set->index = alloc_zeroed(set->index_size * sizeof *set->index);
    for (size_t at = 0, next = 0; at < set->size; at = next)
        *place_of(set, take_name(set->bytes, &next)) = (uint32_t)at + 1;
}

/* False if there is no room. Only the pages that are written take memory. */
static bool set_add(struct name_set *set, struct name name)
{
    if (set_has(set, name))
        return true;
    if (set->count == MOST_SET_NAMES || set->size + sizeof(struct header) + name.key.size > SET_BYTES)
        return false;
    if (!set->bytes)
        set->bytes = alloc_resize(NULL, SET_BYTES);
    if (10 * (set->count + 1) > 7 * set->index_size)
        grow_index(set);
    *place_of(set, name) = (uint32_t)set->size + 1;
    set->size = append_name(set->bytes, set->size, name);
    set->count++;
    return true;
}

static void set_free(struct name_set *set)
{
    free(set->bytes);
    free(set->index);
    *set = (struct name_set){0};
}

/* The names that are owed a touch */

static bool is_any_master_saving(void)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if (saves_of(topology_master(i))->has_child)
            return true;
    return false;
}

/* The time is a little ahead, so that one write covers the names that follow. */
static void note_loss(void)
{
    if (event_time_ms(EVENT_READS_LOST) > shared_now_ms())
        return;
    log_warning("more keys were read during a save than the proxy can remember, so UNUSED-FOR is held");
    event_note(EVENT_READS_LOST, shared_now_ms() + 5000);
}

static double share_of_set_used(void)
{
    return MAX((double)owed.size / SET_BYTES, (double)owed.count / MOST_SET_NAMES);
}

/* Whether half of the room that the last thinning left is used up. */
static bool needs_thinning(void)
{
    return share_of_set_used() > (1 + sending.left) / 2 && sending.left < 0.9;
}

static void send_soon(void)
{
    if (!sending.is_running && !timer_is_running(sending.timer))
        timer_start(sending.timer, MAX(sending.ended_us + SENDING_GAP_US - loop_now_us(), 0));
}

static void owe(struct name name)
{
    if (!set_add(&owed, name))
        note_loss();
    else if (!sending.has_failed && needs_thinning())
        send_soon();
}

void reads_owe(int db, struct slice key)
{
    if (!idle_clock_runs() || key.size > SET_BYTES / 8)
        return;
    owe((struct name){db, key});
    if (!saves_of(master_of(key))->has_child && !sending.has_failed)
        send_soon();
}

bool reads_is_owed(int db, struct slice key)
{
    return set_has(&owed, (struct name){db, key}) || set_has(&sending.names, (struct name){db, key});
}

bool reads_owes_any(void)
{
    return owed.count > 0 || sending.names.count > 0;
}

/* Sending them */

static void owe_step_again(const struct control_call *failed)
{
    for (size_t at = sending.from; at < sending.until;) {
        struct name name = take_name(sending.names.bytes, &at);
        if (name.db == failed->db)
            owe(name);
    }
}

static void on_touched(void *context, const redisReply *reply)
{
    struct call *call = context;
    if (value_is_error(reply)) {
        log_warning("cannot move the idle clocks of keys that were used, and will try again: %s", reply->str);
        sending.has_failed = true;
        owe_step_again(&call->call);
    }
    for (size_t i = 0; i < value_count(reply); i++)
        owe((struct name){call->call.db, value_bytes(value_at(reply, i))});
    free(call);
    gather_arrive(&sending.step);
}

static void add_to_calls(struct call **calls, struct node *master, struct name name)
{
    struct call *call = *calls;
    while (call && (call->call.node != master || call->call.db != name.db))
        call = call->next;
    if (!call || call->call.words.count > MOST_NAMES_A_CALL) {
        call = alloc_zeroed(sizeof *call);
        call->call = (struct control_call){&touch_script, name.db, master, .slot = NO_SLOT, .probe = true};
        words_add_integer(&call->call.words, sending.thins);
        words_add_integer(&call->call.words, topology_is_cluster());
        LL_PREPEND(*calls, call);
    }
    words_add(&call->call.words, name.key);
}

/* Takes the next step's names off the set. Those that must wait for a save go back at once. */
static struct call *prepare_step(void)
{
    struct call *calls = NULL;
    sending.from = sending.until;
    while (sending.until < sending.names.size && sending.until - sending.from < MOST_BYTES_A_STEP) {
        struct name name = take_name(sending.names.bytes, &sending.until);
        struct node *master = master_of(name.key);
        if (sending.has_failed || (saves_of(master)->has_child && !sending.thins))
            owe(name);
        else
            add_to_calls(&calls, master, name);
    }
    return calls;
}

static void end_round(void)
{
    bool has_more = owed.count > 0 && !sending.has_failed && !is_any_master_saving();
    set_free(&sending.names);
    sending.is_running = false;
    sending.left = sending.thins ? share_of_set_used() : MIN(sending.left, share_of_set_used());
    sending.ended_us = loop_now_us();
    if (has_more)
        send_soon();
}

static void take_step(struct gather *step)
{
    struct call *calls = NULL, *call, *next;
    while (!calls && sending.until < sending.names.size)
        calls = prepare_step();
    if (!calls) {
        end_round();
        return;
    }
    gather_begin(step, take_step);
    LL_FOREACH_SAFE (calls, call, next) {
        gather_expect(step);
        control_send(&call->call, on_touched, call);
    }
    gather_end(step);
}

static void start_round(void *unused)
{
    (void)unused;
    sending.thins = needs_thinning() && is_any_master_saving();
    if (sending.thins)
        event_note(EVENT_READS_THINNED, shared_now_ms());
    sending.names = owed;
    owed = (struct name_set){0};
    sending.from = sending.until = 0;
    sending.is_running = true;
    take_step(&sending.step);
}

bool reads_are_being_sent(void)
{
    return sending.is_running || timer_is_running(sending.timer);
}

/* The journal */

/* Takes the names of one master, or with NULL those of all. */
static void owe_journal(const struct journal *journal, const struct node *master)
{
    for (size_t at = 0; at < journal->size;) {
        struct name name = take_name(journal->bytes, &at);
        if (!master || master_of(name.key) == master)
            owe(name);
    }
}

static void turn_over(void)
{
    struct journal *emptied = older;
    older = newer;
    newer = emptied;
    newer->size = 0;
    turned_over_us = loop_now_us();
}

/* No INFO has come in time, as for one command with a million keys. That matters only if a child has run. */
static void make_room(void)
{
    if (!is_any_master_saving())
        dropped_early_us = loop_now_us();
    else if (idle_clock_runs())
        owe_journal(older, NULL);
    turn_over();
}

void reads_note(int db, struct slice key)
{
    if (newer->size + sizeof(struct header) + key.size > JOURNAL_BYTES / 2) {
        if (key.size > JOURNAL_BYTES / 4) {
            reads_owe(db, key);
            return;
        }
        if (newer->size + sizeof(struct header) + key.size > JOURNAL_BYTES)
            make_room();
        if (loop_now_us() - asked_for_look_us > JOURNAL_SLACK_US / 2) {
            asked_for_look_us = loop_now_us();
            look_now();
        }
    }
    newer->size = append_name(newer->bytes, newer->size, (struct name){db, key});
}

static bool all_masters_looked_at_since(int64_t time_us)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if (saves_of(topology_master(i))->looked_us < time_us && node_is_live(topology_master(i)))
            return false;
    return true;
}

static void owe_names_of(struct node *master)
{
    if (!idle_clock_runs())
        return;
    owe_journal(older, topology_master_count() > 1 ? master : NULL);
    owe_journal(newer, topology_master_count() > 1 ? master : NULL);
    if (topology_master_count() == 1)
        older->size = newer->size = 0;
}

void reads_see_master(struct node *master, struct slice info)
{
    struct saves *saves = saves_of(master), before = *saves;
    saves->looked_us = loop_now_us();
    saves->forks = info_integer(info, "total_forks");
    saves->has_child = info_integer(info, "rdb_bgsave_in_progress") ||
                       info_integer(info, "aof_rewrite_in_progress") ||
                       info_integer(info, "module_fork_in_progress");
    if (saves->has_child || before.has_child || saves->forks != before.forks) {
        saves->stood_still_us = loop_now_us();
        owe_names_of(master);
        if (dropped_early_us > 0 && dropped_early_us >= before.looked_us && idle_clock_runs())
            note_loss();
    }
    if (all_masters_looked_at_since(turned_over_us + JOURNAL_SLACK_US))
        turn_over();
    sending.has_failed = false;
    if (owed.count > 0 && !saves->has_child)
        send_soon();
}

bool reads_may_be_owed_elsewhere(struct node *master)
{
    const struct saves *saves = saves_of(master);
    return saves->has_child ||
           (saves->stood_still_us > 0 && saves->looked_us - saves->stood_still_us < OTHERS_SEND_WITHIN_US);
}

void reads_hand_over(bool (*take)(int db, struct slice key))
{
    bool is_whole = true;
    for (size_t at = 0; at < owed.size && is_whole;) {
        struct name name = take_name(owed.bytes, &at);
        is_whole = take(name.db, name.key);
    }
    set_free(&owed);
    if (!is_whole)
        note_loss();
}

void reads_start(void (*look)(void))
{
    look_now = look;
    sending.timer = timer_new(start_round, NULL);
}
