/* commands.h: what the subcommands of TIMEOUT share. Each file adds its own rows when it is started. */
#pragma once

#include "tasks/store.h"
#include "verb/verb.h"

enum {
    LONGEST_TEXT = 64 * 1024, /* an id, the name of a queue, or a reason */
    MOST_ATTEMPTS = 1000000,
};

// clang-format off
#define DEADLINE_ARGUMENTS(first_flags) \
    {"EX", ARGUMENT_TEXT, "seconds", .flags = (first_flags)}, \
    {"PX", ARGUMENT_TEXT, "ms", .flags = ARGUMENT_OR}, \
    {"EXAT", ARGUMENT_TEXT, "unix-seconds", .flags = ARGUMENT_OR}, \
    {"PXAT", ARGUMENT_TEXT, "unix-ms", .flags = ARGUMENT_OR}
#define DURATION_ARGUMENT(token) {token, ARGUMENT_DURATION, "duration", .least = 1, .most = LONGEST_DELAY_MS}
// clang-format on

struct deadline {
    int64_t ms; /* a delay, or if `absolute` a Unix time */
    bool absolute;
};

/* Reads DEADLINE_ARGUMENTS. If they are wrong it finishes the request with the error, and returns false. */
MUST_CHECK bool given_deadline(struct request *request, struct deadline *deadline);
/* Rounded up, so as never to be early; but first to microseconds, below which a fraction is only noise. */
int64_t seconds_to_ms(long double seconds);

/* A task from find.lua, kept while Redis is asked whether the client may see it. */
struct found_task {
    int64_t score;
    struct buffer id;
    struct buffer target;
    struct buffer shown; /* its map, if it was described */
    struct found_task *prev, *next;
};

/* Turns what describe.lua returns into a map. The id comes first, if it is given. */
void describe_task(struct buffer *out, int protocol, const redisReply *id, const redisReply *description);
/* Both return the bytes by which the list has changed. */
size_t found_tasks_append(struct found_task **list, const redisReply *page, int protocol);
size_t found_tasks_drop_first(struct found_task **list);

void schedule_start(void);
void commands_start(void);
void pop_start(void);
void search_start(void);
void list_start(void);
void queues_start(void);
void capture_start(void);

/* A queue as TIMEOUT QUEUES and the metrics show it. */
struct queue_row {
    int db;
    struct slice name;
    int64_t scheduled, waiting, running, retrying, dead, oldest_waiting_ms, paused;

    /* The rest is queues.c's own. */
    struct slice key;    /* the database and the name */
    uint64_t counted_in; /* a bit for each partition, since HSCAN may return a field twice */
    struct overview *overview;
    UT_hash_handle hh; /* `next` leads to the other rows */
};
