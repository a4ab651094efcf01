#include "use/use.h"

#include "coord/shared.h"
#include "feed/feed.h"
#include "upstream/facts.h"
#include "use/bypass.h"
#include "use/events.h"
#include "use/holds.h"
#include "use/idle_clock.h"
#include "use/last_use.h"
#include "use/look.h"
#include "use/reads.h"
#include "use/replicas.h"

#include <stdlib.h>
#include <sys/param.h>

/* The commands that pass through */

static bool may_have_blocked_reader;

/* TOUCH is the one command that Redis counts under CLIENT NO-TOUCH. */
static bool counts_as_use(const struct client *client, const struct command *command)
{
    return command->keys.count > 0 && !(command->flags & COMMAND_INSPECTS) &&
           (!client->no_touch || strcmp(command->name, "touch") == 0);
}

static void note_command(const struct client *client, int db, const struct command *command, struct args args)
{
    if (command->flags & COMMAND_SCRIPT)
        bypass_note_script();
    if (!command_accepts(command, args.count))
        return;
    if (command->flags & COMMAND_SETS_INTEGER)
        bypass_note_own_set(args.at[1]);
    if (!counts_as_use(client, command))
        return;
    may_have_blocked_reader |= (command->flags & COMMAND_BLOCKS) != 0;
    bool has_stamp = (command->flags & COMMAND_WRITES) && command->keys.only_key;
    struct args keys = key_specs_find(&command->keys, args, KEYS_ALL);
    for (size_t i = 0; i < keys.count; i++) {
        reads_note(db, keys.at[i]);
        if (!has_stamp)
            last_use_note(db, keys.at[i]);
    }
}

static void note_unseen_use(int db, struct args keys)
{
    for (size_t i = 0; i < keys.count; i++) {
        reads_owe(db, keys.at[i]);
        last_use_note(db, keys.at[i]);
    }
}

/* The reply does not say which of several keys exist, and touching one that does not is harmless. */
static void on_exists(struct request *request, struct slice reply)
{
    bool has_found = slice_starts_with(reply, SLICE(":")) && !slice_starts_with(reply, SLICE(":0"));
    if (has_found && !request->client->no_touch)
        note_unseen_use(request->db, (struct args){request->args.at + 1, request->args.count - 1});
    request_answer(request, reply);
}

static bool may_wait_on_a_key_that_exists(const struct request *request)
{
    const struct command *command = request && (request->flags & HANDLING_BLOCKS) ? request->command : NULL;
    return command && counts_as_use(request->client, command) &&
           (slice_starts_with(slice_of(command->name), SLICE("xread")) || (command->flags & COMMAND_MODULE));
}

void use_note_blocked_readers(void)
{
    const struct client *client = may_have_blocked_reader ? client_first() : NULL;
    for (may_have_blocked_reader = false; client; client = client->next) {
        const struct request *request = client->queue;
        if (!may_wait_on_a_key_that_exists(request))
            continue;
        may_have_blocked_reader = true;
        note_unseen_use(request->db, key_specs_find(&request->command->keys, request->args, KEYS_ALL));
    }
}

/* Starting */

static void look_at_masters(void)
{
    for (size_t i = 0; i < topology_master_count(); i++)
        if (node_is_live(topology_master(i)))
            look_at(topology_master(i), 0, NULL, NULL);
}

void use_start(void)
{
    events_start();
    idle_clock_start();
    reads_start(look_at_masters);
    last_use_start();
    holds_start();
    shared_on_change(BYPASS_SECTION, look_at_changed_clients); /* the first list need not wait for a tick */
    request_use_observer = note_command;
    verb_amend("exists", on_exists);
}

/* Stopping */

static enum {
    SERVING,
    LOOKING, /* for a save that began since the last look */
    HANDING_OVER,
} stop_state;

static size_t looks_awaited;

static void on_last_look(void *context, const char *error)
{
    (void)context, (void)error;
    looks_awaited--;
}

bool use_is_stopped(void)
{
    if (!request_use_observer)
        return true;
    if (stop_state == SERVING) {
        stop_state = LOOKING;
        for (size_t i = 0; i < topology_master_count() && facts.reachable; i++) {
            looks_awaited += node_is_live(topology_master(i));
            if (node_is_live(topology_master(i)))
                look_at(topology_master(i), LOOK_AFRESH, on_last_look, NULL);
        }
    }
    if (stop_state == LOOKING && looks_awaited == 0 && !reads_are_being_sent()) {
        stop_state = HANDING_OVER;
        reads_hand_over(last_use_record);
    }
    return !facts.reachable || (stop_state == HANDING_OVER && last_use_is_idle());
}

/* Judging keys */

enum {
    SAVE_POLL_US = 100 * MILLISECOND_US,
};

struct question {
    struct node *master;
    int db;
    struct batch *keys;
    struct walk *walk; /* NULL for a look */
    walk_action then;
    loop_callback done;
    void *context;
};

void use_add_terms(struct limits *limits, struct node *master, int db, struct slice key, bool rehearses)
{
    struct use_terms *terms = &limits->use;
    *terms = idle_clock_terms(master, db);
    if (rehearses && terms->recorded_blind_ms > shared_now_ms() - limits->unused_ms)
        terms->blind_ms = terms->recorded_blind_ms = 0;
    terms->streams_are_awaited = bypass_awaits_stream(master, db);
    terms->doubted_until_ms = limits->doubts_stamps ? bypass_doubted_until_ms() : 0;
    int64_t observed_ms = terms->doubted_until_ms > 0 ? feed_observed_since_ms(key) : 0;
    if (observed_ms > 0)
        terms->doubted_until_ms = MIN(terms->doubted_until_ms, observed_ms);
    terms->integers_doubted_until_ms = MIN(terms->doubted_until_ms, bypass_integers_doubted_until_ms(master));
}

bool use_matters(const struct batch *keys)
{
    for (size_t i = 0; i < keys->count; i++)
        if (keys->at[i].limits.unused_ms > 0)
            return true;
    return false;
}

/* A time up to this may only be when a replica loaded the key. */
static int64_t last_load_ms(struct node *master)
{
    int64_t latest_ms = 0;
    for (size_t i = 0; i < replicas_count(master); i++)
        latest_ms = MAX(latest_ms, idle_clock_broken_at_ms(replicas_at(master, i)) + 1000);
    return latest_ms;
}

static void mark_rows(const struct question *question)
{
    int64_t now_ms = shared_now_ms(), loaded_ms = last_load_ms(question->master);
    for (size_t i = 0; i < question->keys->count; i++) {
        struct row *row = &question->keys->at[i];
        bool is_owed = reads_is_owed(question->db, row->key);
        if (row->limits.unused_ms == 0 || (!is_owed && row->used_ms <= now_ms - row->limits.unused_ms))
            row->use = USE_NONE;
        else
            row->use = is_owed ? USE_IN_USE : row->used_ms > loaded_ms ? USE_ON_REPLICA : USE_UNKNOWN;
        row->used_ms = is_owed ? now_ms : MIN(row->used_ms, now_ms);
    }
}

static void fail(struct question *question, const char *format, const char *cause)
{
    char *error = alloc_printf("%s%s", format, cause);
    struct walk *walk = question->walk;
    free(question);
    walk_fail(walk, error);
    free(error);
}

static void on_replicas_asked(void *context)
{
    struct question question = *(struct question *)context;
    if (question.walk && replicas_problem(question.master)) {
        fail(context, "ERR UNUSED-FOR is held: ", replicas_problem(question.master));
        return;
    }
    free(context);
    mark_rows(&question);
    if (question.walk)
        question.then(question.walk);
    else
        question.done(question.context);
}

void use_ask(struct node *master, int db, struct batch *keys, enum replica_reading reading,
             loop_callback done, void *context)
{
    if (replicas_count(master) == 0 && !reads_owes_any()) {
        done(context);
        return;
    }
    struct question *question = alloc_zeroed(sizeof *question);
    *question = (struct question){master, db, keys, .done = done, .context = context};
    replicas_ask(master, db, keys, reading, on_replicas_asked, question);
}

static void look_for(struct question *question);

static void on_save_awaited(void *context)
{
    struct question *question = context;
    struct walk *walk = question->walk;
    holds_note_awaiting_save(false);
    if (!walk->pass->stopping) {
        look_for(question);
        return;
    }
    free(question);
    walk_end(walk);
}

/* This proxy knows what it has read itself during a save. What others have read shows only after it. */
static void on_looked(void *context, const char *error)
{
    struct question *question = context;
    struct walk *walk = question->walk;
    walk_action then = question->then;
    if (error) {
        fail(question, "", error);
    } else if (!use_matters(question->keys)) {
        free(question);
        then(walk);
    } else if (!idle_clock_runs()) {
        fail(question, "ERR UNUSED-FOR ", IDLE_CLOCK_MISSING);
    } else if (bypass_has_other_proxies(walk->node) && reads_may_be_owed_elsewhere(walk->node)) {
        holds_note_awaiting_save(true);
        loop_after(SAVE_POLL_US, on_save_awaited, question);
    } else {
        replicas_ask(walk->node, walk->db, question->keys, READ_TO_JUDGE, on_replicas_asked, question);
    }
}

static void look_for(struct question *question)
{
    unsigned what = LOOK_AT_CLIENTS | (use_matters(question->keys) ? LOOK_AT_REPLICAS : 0);
    look_at(question->master, what, on_looked, question);
}

void use_confirm(struct walk *walk, struct batch *keys, walk_action then)
{
    struct question *question = alloc_zeroed(sizeof *question);
    *question = (struct question){walk->node, walk->db, keys, walk, .then = then};
    holds_note_deleting();
    use_note_blocked_readers();
    look_for(question);
}
