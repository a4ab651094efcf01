/* describe.h: turns what the scripts say of a task into a map for the client. */
#pragma once

#include "resp/value.h"
#include "verb/verb.h"

/* A task from a page of list.lua or search.lua, kept while Redis is asked whether the client may see it. */
struct found_task {
    int64_t score;
    struct buffer id;
    struct buffer target;
    struct buffer shown; /* its map, if the page described it */
    struct found_task *prev, *next;
};

/* The id comes first, if it is given. */
void describe_task(struct buffer *out, int protocol, const redisReply *id, const redisReply *description);

void found_tasks_append(struct found_task **list, const redisReply *page, int protocol);
void found_tasks_drop_first(struct found_task **list);
