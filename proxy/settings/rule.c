#include "settings/rule.h"

#include "settings/line.h"

#include <stdlib.h>

static void add(struct rule_list *rules, struct sweep_rule rule)
{
    for (size_t i = 0; rule.never && i < rules->count; i++) {
        if (rules->at[i].never && slice_equal(rules->at[i].pattern, rule.pattern))
            return;
    }
    rule.pattern = slice_copy(rule.pattern);
    rules->at = alloc_resize(rules->at, (rules->count + 1) * sizeof *rules->at);
    rules->at[rules->count++] = rule;
}

static bool parse_words(struct rule_list *rules, struct args words, struct buffer *error)
{
    if (words.count < 2) {
        buffer_printf(error, "a rule needs a pattern and a condition");
        return false;
    }
    struct sweep_rule rule = {words.at[0], words.count == 2 && slice_is(words.at[1], "never"), NO_CONDITIONS};
    for (size_t at = 1; !rule.never && at < words.count;) {
        enum condition_result result = condition_parse(words, &at, &rule.conditions, error);
        if (result == CONDITION_UNKNOWN)
            buffer_printf(error, "'%.*s' is not a condition", SLICE_SHOWN(words.at[at]));
        if (result != CONDITION_READ)
            return false;
    }
    add(rules, rule);
    return true;
}

static bool parse_line(struct rule_list *rules, struct slice text, struct buffer *error)
{
    struct args words = {0};
    const char *problem = line_split(&words, text);
    if (problem)
        buffer_printf(error, "%s", problem);
    bool valid = !problem && parse_words(rules, words, error);
    line_free(&words);
    return valid;
}

bool rules_parse(struct rule_list *rules, struct args words, struct buffer *error)
{
    if (words.count != 1)
        return parse_words(rules, words, error);
    for (struct slice rest = words.at[0], line; slice_split(&rest, '\n', &line);) {
        if (!parse_line(rules, line, error))
            return false;
    }
    return true;
}

void rules_add_protections(struct rule_list *rules, const struct rule_list *from)
{
    for (size_t i = 0; i < from->count; i++) {
        if (from->at[i].never)
            add(rules, from->at[i]);
    }
}

void rules_format(const struct rule_list *rules, struct buffer *out)
{
    for (size_t i = 0; i < rules->count; i++) {
        buffer_printf(out, "%s", i ? "\n" : "");
        line_quote(rules->at[i].pattern, out);
        buffer_printf(out, " %s", rules->at[i].never ? "never" : "");
        conditions_format(&rules->at[i].conditions, out);
    }
}

void rules_free(struct rule_list *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        free((char *)rules->at[i].pattern.data);
    free(rules->at);
    *rules = (struct rule_list){0};
}
