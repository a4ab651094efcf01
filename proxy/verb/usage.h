/* usage.h: a verb's usage text, as HELP prints it, read as the tree of arguments that COMMAND DOCS gives.
 *
 * The text is made of TOKEN, <value>, [optional], (one|other), and `...` for a repeat of what stands before
 * it in its brackets. As in Redis, `TOKEN <value>` is one argument, and so is `<value> [<value> ...]`. */
#pragma once

#include "base/slice.h"

enum argument_kind {
    ARGUMENT_TOKEN,
    ARGUMENT_VALUE,
    ARGUMENT_BLOCK, /* all of its children, in order */
    ARGUMENT_ONEOF,
};

/* The slices point into the usage text. */
struct argument {
    enum argument_kind kind;
    struct slice name;  /* of a value, or else of the first token or value inside */
    struct slice token; /* may be empty */
    bool optional, multiple, repeats_token;
    struct argument *children, *prev, *next;
};

/* The list of arguments, which is NULL for an empty text. */
struct argument *usage_parse(const char *text);

static inline bool argument_is_key(const struct argument *argument)
{
    return argument->kind == ARGUMENT_VALUE && slice_is(argument->name, "key");
}
