#include "verb/usage.h"

#include <stdlib.h>
#include <utlist.h>

// NOLINTBEGIN(misc-no-recursion): the texts are the program's own, and nest a few levels deep.

static struct argument *argument_new(struct argument fields)
{
    struct argument *argument = alloc_zeroed(sizeof *argument);
    *argument = fields;
    return argument;
}

/* Makes one argument of a list. */
static struct argument *join(struct argument *list, enum argument_kind kind)
{
    if (!list || !list->next)
        return list;
    struct slice name = list->token.size ? list->token : list->name;
    return argument_new((struct argument){kind, name, .children = list});
}

static struct slice take_word(const char **text, const char *ends)
{
    struct slice word = {*text, strcspn(*text, ends)};
    *text += word.size;
    return word;
}

static bool is_same_value(const struct argument *a, const struct argument *b)
{
    return a->kind == ARGUMENT_VALUE && b->kind == ARGUMENT_VALUE && !a->optional &&
           slice_equal(a->name, b->name);
}

/* If `repeat` only repeats the end of the list, drops that end and makes `repeat` required in its place. */
static void absorb_first_use(struct argument **list, struct argument *repeat)
{
    bool is_block = repeat->kind == ARGUMENT_BLOCK;
    for (struct argument *start = *list; start; start = start->next) {
        const struct argument *used = start, *again = is_block ? repeat->children : repeat;
        for (; used && again && is_same_value(used, again); used = used->next)
            again = is_block ? again->next : NULL;
        if (used || again)
            continue;
        struct argument *dropped, *next;
        DL_FOREACH_SAFE (start, dropped, next) {
            DL_DELETE(*list, dropped);
            free(dropped);
        }
        repeat->optional = false;
        return;
    }
}

/* Makes each token part of the value that follows it. */
static void attach_tokens(struct argument **list)
{
    struct argument *token, *next;
    DL_FOREACH_SAFE (*list, token, next) {
        if (token->kind != ARGUMENT_TOKEN || token->optional || !next || next->optional || next->token.size)
            continue;
        next->token = token->token;
        DL_DELETE(*list, token);
        free(token);
    }
}

static struct argument *parse_choice(const char **text);

static struct argument *parse_item(const char **text)
{
    char opening = **text;
    if (!strchr("<[(", opening)) {
        struct slice token = take_word(text, " |])");
        return argument_new((struct argument){ARGUMENT_TOKEN, token, .token = token});
    }
    ++*text;
    struct argument *item =
        opening == '<' ? argument_new((struct argument){ARGUMENT_VALUE, .name = take_word(text, ">")})
                       : parse_choice(text);
    if (**text)
        ++*text;
    if (item && opening == '[')
        item->optional = true;
    return item;
}

static struct argument *parse_sequence(const char **text)
{
    struct argument *list = NULL;
    bool repeats = false;
    while (*text += strspn(*text, " "), **text && !strchr("|])", **text)) {
        if (**text == '.') {
            *text += strspn(*text, ".");
            repeats = true;
            continue;
        }
        struct argument *item = parse_item(text);
        if (item && item->optional && item->multiple)
            absorb_first_use(&list, item);
        if (item)
            DL_APPEND(list, item);
    }
    attach_tokens(&list);
    if (!repeats || !list)
        return list;
    struct argument *whole = join(list, ARGUMENT_BLOCK);
    whole->multiple = true;
    whole->repeats_token = whole->token.size > 0;
    whole->prev = whole;
    return whole;
}

static struct argument *parse_choice(const char **text)
{
    struct argument *choices = NULL;
    for (;; ++*text) {
        struct argument *choice = join(parse_sequence(text), ARGUMENT_BLOCK);
        if (choice)
            DL_APPEND(choices, choice);
        if (**text != '|')
            return join(choices, ARGUMENT_ONEOF);
    }
}

// NOLINTEND(misc-no-recursion)

struct argument *usage_parse(const char *text)
{
    struct argument *whole = parse_choice(&text);
    if (!whole || whole->kind != ARGUMENT_BLOCK || whole->optional || whole->multiple || whole->token.size)
        return whole;
    struct argument *list = whole->children;
    free(whole);
    return list;
}
