/* arguments.h: declaring a subcommand's arguments, and reading what a command gave for them.
 *
 *     static const struct argument arguments[] = {
 *         {NULL, ARGUMENT_TEXT, .name = "cursor"},                      <cursor>
 *         MATCH_ARGUMENT,                                               [MATCH <glob>]
 *         {"COUNT", ARGUMENT_INTEGER, "n", .least = 1, .most = 1000},   [COUNT <n>]
 *         {.token = "HTML"}, {"JSON", .flags = ARGUMENT_OR},            [HTML|JSON]
 *         {0},
 *     };
 *
 * The one declaration yields the arity, the errors for bad words, the line in HELP, and the entry in COMMAND.
 * Arguments without a token come first and in order. The others are options, in any order and letter case. */
#pragma once

#include "relay/core/request.h"
#include "settings/rule.h"

enum argument_type {
    ARGUMENT_FLAG, /* a token without a value */
    ARGUMENT_TEXT,
    ARGUMENT_KEY,
    ARGUMENT_PATTERN, /* a glob, of at most GLOB_LONGEST bytes */
    ARGUMENT_INTEGER,
    ARGUMENT_NUMBER,   /* it may have a fraction or an exponent */
    ARGUMENT_DURATION, /* in milliseconds */
    ARGUMENT_CHOICE,   /* one of the words in its name, such as "pending|dead" */
};

enum argument_flag {
    ARGUMENT_OPTIONAL = 1 << 0, /* for one without a token; it does not take a word that spells an option */
    ARGUMENT_REQUIRED = 1 << 1, /* for an option, or the first of several that exclude one another */
    ARGUMENT_OR = 1 << 2,       /* this option and the one before it exclude one another */
    ARGUMENT_REPEATS = 1 << 3,  /* without a token: it takes all words up to the first option */
    ARGUMENT_REST = 1 << 4,     /* an option whose values run to the end, and are left to the handler */
};

struct argument {
    const char *token;
    enum argument_type type;
    const char *name; /* of its value, in lower case */
    unsigned flags;
    /* The range of a number or a duration, or the size of a text. A `most` of 0 is no limit. */
    int64_t least, most;
    const char *second; /* the name of a second value of the same type, as in LIMIT <offset> <count> */
};

// clang-format off
#define MATCH_ARGUMENT {"MATCH", ARGUMENT_PATTERN, .name = "glob"}
/* For given_conditions. */
#define CONDITION_ARGUMENTS \
    {"UNUSED-FOR", ARGUMENT_TEXT, "duration", .flags = ARGUMENT_REPEATS}, \
    {"OLDER-THAN", ARGUMENT_TEXT, "duration", .flags = ARGUMENT_REPEATS}, \
    {"BELOW", ARGUMENT_TEXT, "n", .flags = ARGUMENT_REPEATS}, \
    {"LAG", ARGUMENT_TEXT, "n", .flags = ARGUMENT_REPEATS}, \
    {.token = "UNSTAMPED"}, {.token = "TRUST-STAMPS"}
// clang-format on

/* What a command gave for one argument. It is checked already, and lasts as long as the request. */
struct given_argument {
    const struct argument *argument;
    struct args values; /* all the words that it took, without its token */
    /* Of the first value: */
    struct slice text;
    int64_t integer; /* an integer, a duration, or a choice's place counting from 0 */
    double number;
};

/* By its token or, if it has none, by its name. NULL if it was not given. */
const struct given_argument *given(const struct request *request, const char *token);
/* The next use of an option that repeats, or NULL. */
const struct given_argument *given_again(const struct request *request, const struct given_argument *earlier);
struct slice given_text(const struct request *request, const char *token, struct slice otherwise);
int64_t given_integer(const struct request *request, const char *token, int64_t otherwise);
/* Reads CONDITION_ARGUMENTS. If they are wrong it finishes the request with the error, and returns false. */
MUST_CHECK bool given_conditions(struct request *request, struct conditions *conditions);
/* A number as programs print it, perhaps with an exponent; but not `inf`, `nan` or hexadecimal. */
MUST_CHECK bool argument_read_number(struct slice text, long double *number);

/* For the rest of this folder. Each takes a list that ends in a zeroed row. */

static inline bool argument_is_last(const struct argument *argument)
{
    return !argument->token && !argument->name;
}

/* How many arguments from this one on exclude one another. */
size_t arguments_group_size(const struct argument *first);
bool argument_is_required(const struct argument *first_of_group);
/* As COMMAND gives it: counting both names, and negative for "at least". */
int arguments_arity(const struct argument *list);
void arguments_write_usage(const struct argument *list, struct buffer *out);
/* Appends a struct given_argument for each that the call has, up to the first fault, which goes to `error`.
 */
MUST_CHECK bool arguments_read(const struct argument *list, struct args call, struct buffer *found,
                               struct buffer *error);
