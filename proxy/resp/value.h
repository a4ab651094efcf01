/* value.h: decoding the RESP2 replies whose value the proxy needs, with hiredis's reader. */
#pragma once

#include "base/buffer.h"

#include <hiredis.h>

/* Decodes one whole frame; what is not RESP2 comes back as an error reply. Free it with value_free. */
redisReply *value_decode(struct slice frame);
void value_free(redisReply *value);

/* These take any value, NULL too, so a reply of an unexpected shape reads as empty. */
size_t value_count(const redisReply *value);
const redisReply *value_at(const redisReply *array, size_t index);
/* The value after `name` in a flat array of names and values. */
const redisReply *value_field(const redisReply *pairs, const char *name);
/* Whether an array has this word among its elements. */
bool value_lists(const redisReply *array, const char *word);
/* The bytes of a string, status or error. */
struct slice value_bytes(const redisReply *value);
/* An integer, or a string that spells one; else 0. */
int64_t value_integer(const redisReply *value);
bool value_is_error(const redisReply *value);
/* Whether it is an error whose first word is `code`. */
bool value_is_error_code(const redisReply *value, const char *code);

/* The text after "name:" on a line of an INFO reply; empty if there is no such line. */
struct slice info_field(struct slice info, const char *name);

/* 0 if the field is missing or no integer. */
int64_t info_integer(struct slice info, const char *name);

/* The memory in use that counts against maxmemory. */
int64_t info_counted_memory(struct slice info);

/* Takes from `info` all up to and including its next line like "db3:keys=12,...". False if there is none. */
bool info_next_database(struct slice *info, int *db, int64_t *keys);
