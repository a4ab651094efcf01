/* adopt.c: stamping keys without a write.
 *
 * LCN ADOPT goes through a database for keys that have no stamp, and LCN SETTIME is told the keys and their
 * times. Like any one command each takes one number, so that adopting millions of keys does not make every
 * other key lag by millions. LCN IMPORT takes over the numbers that an application has kept in keys of its
 * own.
 *
 * Each script adds only the stamps that fit below 95% of maxmemory (store.lua). Once some do not, the pass
 * adds no more anywhere, but goes on counting so that its error can say how much room it needs. */
#include "lcn/lcn.h"

#include "lcn/tidy.h"
#include "stamp/stamp.h"
#include "use/holds.h"
#include "use/idle_clock.h"
#include "verb/verb.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_TIMES = 1000, /* in one SETTIME, which is then about one step */
    MOST_RETRIES = 5,  /* of an import's step that met a moving slot */
    RETRY_AFTER_US = 200 * MILLISECOND_US,
    MEGABYTE = 1024 * 1024,
};

/* What room_report in store.lua returns. */
enum room_field {
    ROOM_TAKEN_BYTES,
    ROOM_PACKED,
    ROOM_REFUSED_KEYS,
    ROOM_REFUSED_BYTES,
    ROOM_REFUSED_HASHES, /* times that a key's hash had no packed stamp yet */
};

struct adoption {
    bool backdates, renews, is_forced;
    int64_t lcn;         /* 0 until the first key needs it */
    struct slice prefix; /* of an import's old stamps */
    int64_t refused_keys, refused_bytes, refused_hashes;
    char *said; /* the pass's error, if that is about room */
};

/* Of one step of an import. */
struct import_step {
    int64_t skipped, moving;
    int retries;
};

static struct script adopt_script = {.source =
#include "lcn/adopt.lua.h"
};
static struct script read_script = {.source =
#include "lcn/import_read.lua.h"
};
static struct script write_script = {.source =
#include "lcn/import_write.lua.h"
};

/* Room */

static int fullest_percent(const struct adoption *adoption)
{
    return adoption->is_forced ? 100 : PASSES_END_PERCENT;
}

static void add_room_terms(const struct walk *walk, struct node *node, struct words *words)
{
    const struct adoption *adoption = walk->pass->state;
    stamp_memory_add_term(words, node);
    words_add_integer(words, fullest_percent(adoption));
    words_add_integer(words, adoption->refused_keys > 0);
    words_add_integer(words, tidy_names_kept(node, walk->db));
}

static void say_shortfall(struct pass *pass)
{
    struct adoption *adoption = pass->state;
    int64_t hashes = MIN(adoption->refused_hashes, topology_is_cluster() ? SLOT_COUNT : 1);
    free(pass->error);
    pass->error = adoption->said = alloc_printf(
        "OOM stopped before taking Redis past %d%% of maxmemory: the stamps of %" PRId64
        " more keys need about %.1f MB of room below that. Sweep with UNUSED-FOR and UNSTAMPED first, %s",
        fullest_percent(adoption), adoption->refused_keys,
        (double)(adoption->refused_bytes + hashes * NEW_HASH_BYTES) / MEGABYTE + 0.3,
        adoption->is_forced ? "or raise maxmemory" : "raise maxmemory, or add FORCE");
}

static void read_room(struct walk *walk, struct node *node, const redisReply *report)
{
    struct adoption *adoption = walk->pass->state;
    int64_t bytes = value_integer(value_at(report, ROOM_TAKEN_BYTES)),
            packed = value_integer(value_at(report, ROOM_PACKED));
    stamp_stats.packed += (uint64_t)packed;
    stamp_memory_note_stamps(node, (struct stamp_totals){packed, 0, bytes});
    stamp_memory_note_growth(node, bytes);
    adoption->refused_keys += value_integer(value_at(report, ROOM_REFUSED_KEYS));
    adoption->refused_bytes += value_integer(value_at(report, ROOM_REFUSED_BYTES));
    adoption->refused_hashes += value_integer(value_at(report, ROOM_REFUSED_HASHES));
    if (adoption->refused_keys > 0 && walk->pass->error == adoption->said)
        say_shortfall(walk->pass);
}

/* Returns NULL if the request has been refused. */
static struct adoption *start_pass(const struct pass_kind *kind, struct request *request)
{
    struct pass *pass = pass_start(kind, request, given(request, "ASYNC"));
    if (!pass)
        return NULL;
    if (given(request, "MATCH"))
        pass_set_match(pass, given(request, "MATCH")->text);
    pass_walk_database(pass, request->db);
    struct adoption *adoption = pass->state;
    *adoption = (struct adoption){.backdates = given(request, "BACKDATE"),
                                  .renews = given(request, "ALL"),
                                  .is_forced = given(request, "FORCE")};
    return adoption;
}

/* LCN ADOPT */

static void add_adoption_terms(const struct walk *walk, struct words *words)
{
    const struct adoption *adoption = walk->pass->state;
    add_room_terms(walk, walk->node, words);
    words_add_integer(words, adoption->lcn);
    words_add_integer(words,
                      adoption->backdates && idle_clock_runs() ? idle_clock_believed_ms(walk->node) : 0);
    words_add_integer(words, adoption->renews);
    words_add_integer(words, walk->pass->kind->only_looks);
}

/* The keys of a slot that has begun to move come again, unless they were given as arguments. */
static void on_adopted(struct walk *walk, const redisReply *reply)
{
    struct adoption *adoption = walk->pass->state;
    walk->pass->affected += value_integer(value_at(reply, 0));
    if (walk->step.keys.at[0].detail.data)
        walk->pass->skipped += value_integer(value_at(reply, 1));
    adoption->lcn = value_integer(value_at(reply, 2));
    read_room(walk, walk->node, value_at(reply, 3));
}

static void adopt_keys(struct walk *walk)
{
    static const struct stage adopting = {.script = &adopt_script,
                                          .writes = true,
                                          .add_terms = add_adoption_terms,
                                          .read = on_adopted,
                                          .then = walk_advance};
    struct batch *keys = &walk->step.keys;
    for (size_t i = 0; i < keys->count; i++)
        keys->at[i].unwanted = stamp_is_exempt(keys->at[i].key);
    batch_prune(keys);
    batch_sort(keys);
    stage_run(walk, &adopting, keys);
}

static void adoption_step(struct walk *walk)
{
    walk_list_keys(walk, adopt_keys);
}

static void start_adoption(void *context, const char *error)
{
    static const struct pass_kind adoption = {.name = "adoption",
                                              .outcome = "stamped",
                                              .state_size = sizeof(struct adoption),
                                              .step = adoption_step};
    static const struct pass_kind dry_run = {.name = "dry run of an adoption",
                                             .outcome = "to stamp",
                                             .only_looks = true,
                                             .state_size = sizeof(struct adoption),
                                             .step = adoption_step};
    struct request *request = context;
    if (error)
        request_fail(request, "%s", error);
    else if (given(request, "BACKDATE") && !idle_clock_runs())
        request_fail(request, "ERR BACKDATE " IDLE_CLOCK_MISSING);
    else
        start_pass(given(request, "DRYRUN") ? &dry_run : &adoption, request);
}

static void run_adopt(struct request *request)
{
    if (given(request, "BACKDATE"))
        holds_refresh(start_adoption, request);
    else
        start_adoption(request, NULL);
}

/* LCN SETTIME: each master's walk has one step, for the keys that are on it. */

static void step_through_arguments(struct walk *walk)
{
    struct args args = walk->pass->request->args;
    for (size_t i = 2; i < args.count; i += 2)
        if (topology_node(topology_slot(args.at[i])) == walk->node && !own_key_is(args.at[i]))
            batch_add_with_detail(&walk->step.keys, args.at[i], args.at[i + 1]);
    walk->step.checked = (int64_t)walk->step.keys.count;
    walk->step.reached.finished = true;
    adopt_keys(walk);
}

static void answer_dating(struct pass *pass, struct request *request)
{
    if (pass->stopping) {
        resp_error(&request->reply, "ERR the pass was ended by LCN STOP");
    } else if (pass->skipped > 0) {
        topology_doubt();
        resp_error(&request->reply, "TRYAGAIN some of the keys are in a slot that is being moved");
    } else {
        resp_integer(&request->reply, pass->affected);
    }
}

static void run_settime(struct request *request)
{
    static const struct pass_kind dating = {.name = "dating",
                                            .outcome = "stamped",
                                            .state_size = sizeof(struct adoption),
                                            .step = step_through_arguments,
                                            .answer = answer_dating};
    struct args args = request->args;
    if (args.count % 2 != 0 || args.count > 2 + 2 * MOST_TIMES) {
        request_fail(request, "ERR LCN SETTIME takes 1 to %d pairs of a key and a time", MOST_TIMES);
        return;
    }
    for (size_t i = 3; i < args.count; i += 2) {
        /* A time in seconds would read as January 1970, and make a live key look decades old. */
        int64_t time_ms, earliest_ms = INT64_C(1000000000000);
        if (!slice_to_integer(args.at[i], &time_ms) || time_ms < earliest_ms) {
            request_fail(request, "ERR '%.*s' is not a Unix time in milliseconds", SLICE_SHOWN(args.at[i]));
            return;
        }
    }
    struct adoption *adoption = start_pass(&dating, request);
    if (adoption)
        adoption->renews = true;
}

/* LCN IMPORT: a step reads the old stamps that it finds, and then brings them to their keys' nodes. */

static void write_imported(struct walk *walk);

static void add_import_terms(const struct walk *walk, struct words *words)
{
    add_room_terms(walk, topology_node(walk->step.keys.at[0].slot), words);
}

static void on_written(struct walk *walk, const redisReply *reply)
{
    struct import_step *step = walk->own;
    walk->pass->affected += value_integer(value_at(reply, 0));
    step->skipped += value_integer(value_at(reply, 1));
    step->moving += value_integer(value_at(reply, 2));
    read_room(walk, topology_node(walk->step.keys.at[0].slot), value_at(reply, 3));
}

static void take_step_again(void *context)
{
    struct walk *walk = context;
    walk->step.reached = walk->position;
    walk->step.checked = 0;
    walk_advance(walk);
}

/* An old stamp and its key are in different slots, and the walk follows only the first when it moves. */
static void end_import_step(struct walk *walk)
{
    struct import_step *step = walk->own;
    if (step->moving > 0 && step->retries < MOST_RETRIES && !walk->pass->error) {
        *step = (struct import_step){.retries = step->retries + 1};
        topology_doubt();
        loop_after(RETRY_AFTER_US, take_step_again, walk);
        return;
    }
    walk->pass->skipped += step->skipped + step->moving;
    *step = (struct import_step){0};
    walk_advance(walk);
}

/* Writes the stamps that belong on one node, and is called again until none is left. */
static void write_imported(struct walk *walk)
{
    static const struct stage writing = {.script = &write_script,
                                         .writes = true,
                                         .follows_keys = true,
                                         .add_terms = add_import_terms,
                                         .read = on_written,
                                         .then = write_imported};
    struct batch *stamps = &walk->step.carried, *of_one_node = &walk->step.keys;
    if (stamps->count == 0) {
        end_import_step(walk);
        return;
    }
    const struct node *node = topology_node(stamps->at[0].slot);
    for (size_t i = 0; i < stamps->count; i++) {
        struct row *row = &stamps->at[i];
        row->unwanted = topology_node(row->slot) == node;
        if (row->unwanted)
            batch_add_with_detail(of_one_node, row->key, row->detail);
    }
    batch_prune(stamps);
    batch_sort(of_one_node);
    stage_run(walk, &writing, of_one_node);
}

/* Carries each old stamp on, under the name of the key that it belongs to. */
static void on_read(struct walk *walk, const redisReply *pairs)
{
    const struct adoption *adoption = walk->pass->state;
    for (size_t i = 0; i < value_count(pairs); i += 2) {
        struct slice key = slice_from(value_bytes(value_at(pairs, i)), adoption->prefix.size);
        if (own_key_is(key) || (stamp_is_exempt(key) && !slice_equal(key, SLICE("counter"))))
            ((struct import_step *)walk->own)->skipped++;
        else
            batch_add_with_detail(&walk->step.carried, key, value_bytes(value_at(pairs, i + 1)));
    }
}

static void read_old_stamps(struct walk *walk)
{
    static const struct stage reading = {.script = &read_script, .read = on_read, .then = write_imported};
    const struct adoption *adoption = walk->pass->state;
    struct batch *keys = &walk->step.keys;
    for (size_t i = 0; i < keys->count; i++)
        keys->at[i].unwanted = !slice_starts_with(keys->at[i].key, adoption->prefix);
    batch_prune(keys);
    stage_run(walk, &reading, keys);
}

/* The counter comes first, so that writes during the import already get numbers above it. */
static void import_step(struct walk *walk)
{
    if (walk->position.cursor == 0 && !topology_is_cluster()) {
        struct buffer name = {0};
        buffer_append(&name, ((const struct adoption *)walk->pass->state)->prefix);
        buffer_append(&name, SLICE("counter"));
        batch_add(&walk->step.keys, buffer_slice(&name));
        buffer_free(&name);
    }
    walk_list_keys(walk, read_old_stamps);
}

static void free_prefix(struct pass *pass)
{
    free((char *)((struct adoption *)pass->state)->prefix.data);
}

static void run_import(struct request *request)
{
    static const struct pass_kind import = {.name = "import",
                                            .outcome = "imported",
                                            .state_size = sizeof(struct adoption),
                                            .walk_size = sizeof(struct import_step),
                                            .step = import_step,
                                            .release = free_prefix};
    struct adoption *adoption = start_pass(&import, request);
    if (adoption)
        adoption->prefix = slice_copy(given_text(request, "PREFIX", SLICE("lcn:")));
}

static const struct argument adopt_arguments[] = {
    MATCH_ARGUMENT,
    {.token = "BACKDATE"},
    {.token = "ALL"},
    {.token = "DRYRUN"},
    {.token = "FORCE"},
    {.token = "ASYNC"},
    {0},
};

static const struct argument import_arguments[] = {
    {"PREFIX", ARGUMENT_TEXT, "prefix", .least = 1},
    {.token = "FORCE"},
    {.token = "ASYNC"},
    {0},
};

static const struct argument settime_arguments[] = {
    {NULL, ARGUMENT_TEXT, "name", .flags = ARGUMENT_REPEATS, .second = "unix-ms"},
    {0},
};

void adopt_start(void)
{
    static const struct subcommand rows[] = {
        {"ADOPT", run_adopt, 0, NEEDS_SWEEPING, adopt_arguments,
         "Stamp keys that have no stamp, or with ALL every key. BACKDATE dates each by its idle time."},
        {"IMPORT", run_import, 0, NEEDS_SWEEPING, import_arguments,
         "Take over stamps kept as lcn:<key> strings, and lcn:counter."},
        {"SETTIME", run_settime, 0, NEEDS_SWEEPING, settime_arguments,
         "Date keys that were copied from another Redis. No stamp gets older."},
    };
    verb_add("LCN", rows, COUNT_OF(rows));
}
