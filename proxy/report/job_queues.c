#include "report/job_queues.h"

#include "base/glob.h"
#include "settings/settings.h"

#include <stdlib.h>

/* A system is recognised once its different signs under one prefix add up to CERTAIN. */
enum {
    WEAK = 1,
    TELLING = 2,
    CERTAIN = 3,
};

#define KOMBU_BINDING "_kombu.binding."

static const struct queue_system bullmq = {"BullMQ", {"bull:*"}};
static const struct queue_system bullmq_tagged = {"BullMQ", {"{bull}:*"}};
static const struct queue_system bullmq_renamed = {"BullMQ", {"*"}}; /* the prefix ends in the queue's name */
static const struct queue_system rq = {"RQ", {"rq:*"}};
static const struct queue_system asynq = {"asynq", {"asynq:*"}};
static const struct queue_system resque = {"Resque", {"resque:*"}};
static const struct queue_system celery = {"Celery", {"celery*", "_kombu.*", "unacked*"}};
static const struct queue_system celery_named = {"Celery", {"*"}}; /* the prefix is the name of its list */
static const struct queue_system sidekiq = {
    "Sidekiq", {"queue:*", "queues", "schedule", "retry", "dead", "processes", "stat:*"}};

/* A sign stands at the start of a name or after a colon, and ends the name unless `is_start`. */
static const struct sign {
    const char *text;
    bool is_start;
    int points;
    const struct queue_system *system;
} signs[] = {
    {"bull:", true, CERTAIN, &bullmq},
    {"{bull}:", true, CERTAIN, &bullmq_tagged},
    {"stalled-check", false, CERTAIN, &bullmq_renamed},
    {"meta", false, WEAK, &bullmq_renamed},
    {"id", false, WEAK, &bullmq_renamed},
    {"events", false, WEAK, &bullmq_renamed},
    {"wait", false, WEAK, &bullmq_renamed},
    {"delayed", false, WEAK, &bullmq_renamed},
    {"rq:job:", true, CERTAIN, &rq},
    {"rq:queue", true, CERTAIN, &rq},
    {"rq:scheduled:", true, CERTAIN, &rq},
    {"asynq:", true, CERTAIN, &asynq},
    {"resque:", true, CERTAIN, &resque},
    {KOMBU_BINDING, true, CERTAIN, &celery},
    {"celery-task-meta-", true, CERTAIN, &celery},
    {"celery", false, CERTAIN, &celery},
    {"unacked_index", false, CERTAIN, &celery},
    {"queue:", true, TELLING, &sidekiq},
    {"queues", false, TELLING, &sidekiq},
    {"stat:processed", true, TELLING, &sidekiq},
    {"schedule", false, WEAK, &sidekiq},
    {"retry", false, WEAK, &sidekiq},
    {"dead", false, WEAK, &sidekiq},
    {"processes", false, WEAK, &sidekiq},
};

_Static_assert(COUNT_OF(signs) <= 32, "signs_seen has a bit for each");

static void note(struct job_queues *queues, const struct queue_system *system, struct slice prefix,
                 const struct sign *sign)
{
    struct job_queue *queue = queues->at, *end = queues->at + queues->count;
    while (queue < end && (queue->system != system || !slice_equal(family_glob(&queue->prefix), prefix)))
        queue++;
    if (queue == end) {
        /* Guesses may fill only half of the table, so that they cannot crowd out a sure sign. */
        if (queues->count >= (sign->points == CERTAIN ? QUEUES_MOST_CANDIDATES : QUEUES_MOST_CANDIDATES / 2))
            return;
        queues->count++;
        *queue = (struct job_queue){.system = system, .prefix.size = prefix.size};
        memcpy(queue->prefix.glob, prefix.data, prefix.size);
    }
    uint32_t bit = 1U << (sign - signs);
    queue->points += queue->signs_seen & bit ? 0 : sign->points;
    queue->signs_seen |= bit;
}

/* Celery keeps a queue in a list of the queue's own name, which only its binding gives away. */
static void note_binding(struct job_queues *queues, struct slice prefix, const char *name,
                         const struct sign *sign)
{
    if (!*name || *name == '*' || strstr(name, "pidbox") ||
        slice_starts_with(slice_of(name), SLICE("celery")))
        return;
    char *list = alloc_printf("%.*s%s", (int)prefix.size, prefix.data, name);
    note(queues, &celery_named, slice_of(list), sign);
    free(list);
}

static const struct sign *sign_at(const char *text)
{
    for (const struct sign *sign = signs; sign < signs + COUNT_OF(signs); sign++)
        if (sign->text[0] == text[0] && strncmp(text, sign->text, strlen(sign->text) + !sign->is_start) == 0)
            return sign;
    return NULL;
}

/* "user:*:events" is a family of its own, and a lone star would protect everything. */
static bool can_follow(const struct sign *sign, struct slice prefix)
{
    if (sign->system == &bullmq_renamed && prefix.size == 0)
        return false;
    return sign->points == CERTAIN || !slice_contains(prefix, SLICE("*"));
}

void queues_note(struct job_queues *queues, const struct family *family)
{
    for (const char *field = family->glob; *field;) {
        const struct sign *sign = sign_at(field);
        struct slice prefix = {family->glob, (size_t)(field - family->glob)};
        if (sign && can_follow(sign, prefix)) {
            if (strcmp(sign->text, KOMBU_BINDING) == 0)
                note_binding(queues, prefix, field + strlen(KOMBU_BINDING), sign);
            note(queues, sign->system, prefix, sign);
            return;
        }
        field = strchrnul(field, ':');
        field += *field == ':';
    }
}

static int by_name(const void *a, const void *b)
{
    const struct job_queue *first = a, *second = b;
    int order = strcmp(first->system->name, second->system->name);
    return order ? order : strcmp(first->prefix.glob, second->prefix.glob);
}

void queues_settle(struct job_queues *queues)
{
    size_t kept = 0;
    for (size_t i = 0; i < queues->count; i++)
        if (queues->at[i].points >= CERTAIN)
            queues->at[kept++] = queues->at[i];
    queues->count = kept;
    qsort(queues->at, kept, sizeof *queues->at, by_name);
}

/* A rule covers a glob if it matches the glob's own text, in which a star stands for any name. */
static bool is_covered(struct slice glob, int db)
{
    for (size_t i = 0; i < settings->sweep.count; i++) {
        const struct sweep_rule *rule = &settings->sweep.at[i];
        if (rule->never && rule_covers_db(rule, db) &&
            (slice_equal(rule->pattern, glob) || glob_match(rule->pattern, glob)))
            return true;
    }
    return false;
}

/* The caller frees it. */
static char *glob_of(const struct job_queue *queue, const char *suffix)
{
    bool ends_in_star = queue->prefix.size > 0 && queue->prefix.glob[queue->prefix.size - 1] == '*';
    return alloc_printf("%s%s", queue->prefix.glob, ends_in_star && *suffix == '*' ? "" : suffix);
}

size_t queues_list_exposed(const struct job_queues *queues, size_t first, int db, struct buffer *out)
{
    size_t end = first;
    for (; end < queues->count && strcmp(queues->at[end].system->name, queues->at[first].system->name) == 0;
         end++) {
        for (const char *const *suffix = queues->at[end].system->globs; *suffix; suffix++) {
            char *glob = glob_of(&queues->at[end], *suffix);
            if (!is_covered(slice_of(glob), db))
                buffer_printf(out, "%s\n", glob);
            free(glob);
        }
    }
    return end;
}

bool queues_hold(const struct job_queues *queues, const struct family *family)
{
    bool holds = false;
    for (const struct job_queue *queue = queues->at; queue < queues->at + queues->count; queue++) {
        for (const char *const *suffix = queue->system->globs; *suffix && !holds; suffix++) {
            char *glob = glob_of(queue, *suffix);
            holds = glob_match(slice_of(glob), family_glob(family));
            free(glob);
        }
    }
    return holds;
}
