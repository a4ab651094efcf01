/* syntax.h: reading the options of TIMEOUT's subcommands, and their values.
 * A function that returns false has written an error reply's text to `error`. */
#pragma once

#include "tasks/limits.h"
#include "verb/verb.h"

/* An option's name, or the names of several that exclude one another. A table of them ends with a zeroed one.
 */
struct option {
    const char *names[5];
    bool takes_value;
};

#define DEADLINE_NAMES "EX", "PX", "EXAT", "PXAT"

/* What a command says for one option. The name is NULL if it says nothing. */
struct given {
    const char *name;
    struct slice value;
};

struct deadline {
    int64_t ms; /* a delay, or if `absolute` a Unix time */
    bool absolute;
};

/* Writes "ERR " and the message, and returns false. */
bool syntax_refuse(struct buffer *error, const char *format, ...) PRINTF_LIKE(2);
/* Finishes the request with the error, and frees that. */
void syntax_fail(struct request *request, struct buffer *error);

/* Reads the words from `first` on into `given`, which has an element for each option of the table. */
MUST_CHECK bool syntax_read(struct args args, size_t first, const struct option *table, struct given *given,
                            struct buffer *error);
bool syntax_gave(struct given given, const char *name);

/* These leave the result as it is if the option was not given. */
MUST_CHECK bool syntax_read_deadline(struct given given, struct deadline *deadline, struct buffer *error);
MUST_CHECK bool syntax_read_duration(struct given given, int64_t least_ms, int64_t *ms, struct buffer *error);
MUST_CHECK bool syntax_read_integer(struct given given, int64_t least, int64_t most, int64_t *integer,
                                    struct buffer *error);
MUST_CHECK bool syntax_read_number(struct given given, int least, int most, double *number,
                                   struct buffer *error);
/* The constant for a task's state, in any letter case, or NULL. */
const char *syntax_state_named(struct slice word);
/* For an id, the name of a queue or a reason. */
MUST_CHECK bool syntax_check_size(const char *what, struct slice text, struct buffer *error);

/* Rounded up, so as never to be early; but first to microseconds, below which a fraction is only noise. */
int64_t syntax_seconds_to_ms(long double seconds);
