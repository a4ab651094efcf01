#include "settings/rule.h"

#include "base/glob.h"
#include "settings/line.h"
#include "settings/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <uthash.h>

/* Conditions */

static const struct condition {
    const char *name;
    size_t offset;
    bool is_duration;
    bool lower_is_stricter;
} table[] = {
    {"BELOW", offsetof(struct conditions, below), false, true},
    {"LAG", offsetof(struct conditions, lag), false, false},
    {"OLDER-THAN", offsetof(struct conditions, older_than_ms), true, false},
    {"UNUSED-FOR", offsetof(struct conditions, unused_for_ms), true, false},
};

static int64_t value_of(const struct conditions *conditions, const struct condition *condition)
{
    return *(const int64_t *)((const char *)conditions + condition->offset);
}

/* A slip here deletes in 30 seconds what was meant for 30 days, or in 3 minutes what was meant for 3 months.
 */
static bool read_duration(const char *name, struct slice text, int64_t *value, struct buffer *error)
{
    bool is_valid = units_parse_duration(text, value);
    if (!is_valid && units_duration_ambiguity(text))
        buffer_printf(error, "%s: %s", name, units_duration_ambiguity(text));
    else if (!is_valid)
        buffer_printf(error, "%s needs a duration: a number with ms, s, m, h, d or w", name);
    else if (*value > 0 && !isalpha((unsigned char)text.data[text.size - 1]))
        buffer_printf(error, "%s %.*s is ambiguous without a unit: write %.*sd for days or %.*ss for seconds",
                      name, SLICE_SHOWN(text), SLICE_SHOWN(text), SLICE_SHOWN(text));
    else
        return true;
    return false;
}

static bool read_number(const char *name, struct slice text, int64_t *value, struct buffer *error)
{
    if (slice_to_integer(text, value) && *value >= 0)
        return true;
    buffer_printf(error, "%s needs an integer that is not negative", name);
    return false;
}

static bool read_value(const struct condition *condition, struct slice text, struct conditions *conditions,
                       struct buffer *error)
{
    int64_t value;
    if (!(condition->is_duration ? read_duration : read_number)(condition->name, text, &value, error))
        return false;
    int64_t *kept = (int64_t *)((char *)conditions + condition->offset);
    if (*kept == CONDITION_UNSET || (value < *kept) == condition->lower_is_stricter)
        *kept = value;
    return true;
}

enum condition_result condition_parse(struct args args, size_t *at, struct conditions *conditions,
                                      struct buffer *error)
{
    struct slice word = args.at[*at];
    if (slice_is(word, "UNSTAMPED") || slice_is(word, "TRUST-STAMPS")) {
        *(slice_is(word, "UNSTAMPED") ? &conditions->unstamped : &conditions->trusts_stamps) = true;
        ++*at;
        return CONDITION_READ;
    }
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (!slice_is(word, table[i].name))
            continue;
        if (!read_value(&table[i], *at + 1 < args.count ? args.at[*at + 1] : SLICE(""), conditions, error))
            return CONDITION_INVALID;
        *at += 2;
        return CONDITION_READ;
    }
    return CONDITION_UNKNOWN;
}

bool conditions_agree_in_rule(const struct conditions *conditions, struct buffer *error)
{
    if (conditions->unstamped && (conditions->unused_for_ms <= 0 || conditions_any_on_writes(conditions)))
        buffer_printf(
            error, "UNSTAMPED needs UNUSED-FOR, above 0, as the only condition: the others ask for a stamp");
    else if (conditions->trusts_stamps && !conditions_any(conditions))
        buffer_printf(error, "TRUST-STAMPS needs a condition: OLDER-THAN, BELOW or LAG");
    else
        return true;
    return false;
}

/* Only for keys under a rule is the last use recorded, which is what reaches past the idle clock. */
bool conditions_agree(const struct conditions *conditions, struct buffer *error)
{
    if (conditions->unused_for_ms <= LONGEST_IDLE_MS)
        return conditions_agree_in_rule(conditions, error);
    buffer_printf(error,
                  "UNUSED-FOR takes at most 190 days in a command, as Redis's idle clock wraps at 194; "
                  "a sweep rule may ask for more");
    return false;
}

bool conditions_any_on_writes(const struct conditions *conditions)
{
    return conditions->below != CONDITION_UNSET || conditions->lag != CONDITION_UNSET ||
           conditions->older_than_ms != CONDITION_UNSET;
}

bool conditions_any(const struct conditions *conditions)
{
    return conditions_any_on_writes(conditions) || conditions->unused_for_ms != CONDITION_UNSET;
}

void conditions_format(const struct conditions *conditions, struct buffer *out)
{
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        int64_t value = value_of(conditions, &table[i]);
        if (value == CONDITION_UNSET)
            continue;
        buffer_printf(out, "%s%s ", separator, table[i].name);
        if (table[i].is_duration)
            units_format_duration(value, out);
        else
            buffer_printf(out, "%" PRId64, value);
        separator = " ";
    }
    if (conditions->unstamped)
        buffer_printf(out, " UNSTAMPED");
    if (conditions->trusts_stamps)
        buffer_printf(out, " TRUST-STAMPS");
}

/* Rules */

struct protection {
    UT_hash_handle hh;
    int db; /* this and the pattern are the hash's key */
    char pattern[];
};

/* Patterns */

/* Takes one element from the start of a glob. Returns the byte that it stands for, or -1 for a wildcard. */
static int take_element(struct slice *glob)
{
    const char *at = glob->data, *end = at + glob->size;
    int element = (unsigned char)*at++;
    bool is_literal = element != '*' && element != '?' && element != '[';
    if (element == '\\' && at < end) {
        element = (unsigned char)*at++;
    } else if (element == '[') {
        for (at += at < end && *at == '^'; at < end && *at != ']'; at++)
            at += *at == '\\' && at + 1 < end ? 1 : at + 2 < end && at[1] == '-' ? 2 : 0;
        at += at < end;
    }
    *glob = slice_from(*glob, (size_t)(at - glob->data));
    return is_literal ? element : -1;
}

size_t pattern_specificity(struct slice pattern)
{
    size_t literals = 0;
    while (pattern.size > 0)
        literals += take_element(&pattern) >= 0;
    return literals;
}

void pattern_write_start(struct slice pattern, struct buffer *out)
{
    for (int element; pattern.size > 0 && (element = take_element(&pattern)) >= 0;)
        buffer_append(out, (struct slice){&(char){(char)element}, 1});
}

void pattern_write_end(struct slice pattern, struct buffer *out)
{
    struct slice end = pattern;
    while (pattern.size > 0)
        if (take_element(&pattern) < 0)
            end = pattern;
    pattern_write_start(end, out);
}

/* Rules */

bool rule_covers_db(const struct sweep_rule *rule, int db)
{
    return rule->db == RULE_ANY_DB || db == RULE_ANY_DB || rule->db == db;
}

bool rule_may_delete(const struct sweep_rule *rule, int db)
{
    return !rule->never && rule_covers_db(rule, db);
}

bool rules_may_delete(const struct rule_list *rules, int db)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rule_may_delete(&rules->at[i], db))
            return true;
    return false;
}

bool rule_matches(const struct sweep_rule *rule, int db, struct slice key)
{
    return rule_covers_db(rule, db) && glob_match(rule->pattern, key);
}

static bool is_new_protection(struct rule_list *rules, const struct sweep_rule *rule)
{
    struct protection *protection = alloc_zeroed(sizeof *protection + rule->pattern.size), *known;
    size_t size = sizeof protection->db + rule->pattern.size;
    protection->db = rule->db;
    memcpy(protection->pattern, rule->pattern.data, rule->pattern.size);
    HASH_FIND(hh, rules->protections, &protection->db, size, known);
    if (known)
        free(protection);
    else
        HASH_ADD(hh, rules->protections, db, size, protection);
    return !known;
}

static void add(struct rule_list *rules, struct sweep_rule rule)
{
    if (rule.never && !is_new_protection(rules, &rule))
        return;
    rules->bytes += rule.text.size;
    rule.pattern = slice_copy(rule.pattern);
    rule.text = slice_copy(rule.text);
    if ((rules->count & (rules->count - 1)) == 0)
        rules->at = alloc_resize(rules->at, (2 * rules->count + 1) * sizeof *rules->at);
    rules->at[rules->count++] = rule;
}

static bool read_db(struct args words, size_t *at, struct sweep_rule *rule, struct buffer *error)
{
    int64_t db;
    if (rule->db != RULE_ANY_DB || *at + 1 == words.count || !slice_to_integer(words.at[*at + 1], &db) ||
        db < 0 || db > INT_MAX) {
        buffer_printf(error, "DB needs the number of one database");
        return false;
    }
    rule->db = (int)db;
    *at += 2;
    return true;
}

static bool read_term(struct args words, size_t *at, struct sweep_rule *rule, struct buffer *error)
{
    if (slice_is(words.at[*at], "DB"))
        return read_db(words, at, rule, error);
    if (slice_is(words.at[*at], "never")) {
        rule->never = true;
        ++*at;
        return true;
    }
    enum condition_result result = condition_parse(words, at, &rule->conditions, error);
    if (result == CONDITION_UNKNOWN)
        buffer_printf(error, "'%.*s' is not a condition", SLICE_SHOWN(words.at[*at]));
    return result == CONDITION_READ;
}

static bool is_within_limits(const struct rule_list *rules, struct buffer *error)
{
    if (rules->count <= MOST_RULES && rules->bytes <= MOST_RULE_BYTES)
        return true;
    buffer_printf(error, "a proxy takes at most %d rules, with 1 MB of text: join some with wildcards",
                  MOST_RULES);
    return false;
}

static bool parse_words(struct rule_list *rules, struct args words, struct buffer *error)
{
    struct sweep_rule rule = {.db = RULE_ANY_DB, .conditions = NO_CONDITIONS};
    for (size_t at = 1; at < words.count;) {
        if (!read_term(words, &at, &rule, error))
            return false;
    }
    if (!conditions_agree_in_rule(&rule.conditions, error))
        return false;
    if (rule.never == conditions_any(&rule.conditions)) {
        buffer_printf(error, rule.never ? "'never' is not a condition, and cannot stand beside one"
                                        : "a rule needs a pattern and a condition");
        return false;
    }

    if (words.at[0].size > GLOB_LONGEST) {
        buffer_printf(error, "a pattern may have at most %d bytes", GLOB_LONGEST);
        return false;
    }

    struct buffer text = {0};
    line_quote(words.at[0], &text);
    for (size_t at = 1; at < words.count; at++)
        buffer_printf(&text, " %.*s", (int)words.at[at].size, words.at[at].data);
    rule.pattern = words.at[0];
    rule.text = buffer_slice(&text);
    rule.specificity = pattern_specificity(rule.pattern);
    add(rules, rule);
    buffer_free(&text);
    return is_within_limits(rules, error);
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

void rules_succeed(struct rule_list *rules, const struct rule_list *former)
{
    for (size_t i = 0; i < rules->count; i++)
        rules->at[i].is_configured = true;
    for (size_t i = 0; former && i < former->count; i++)
        if (former->at[i].never && !former->at[i].is_configured)
            add(rules, former->at[i]);
}

bool rules_drop_protection(struct rule_list *rules, struct slice pattern)
{
    struct rule_list rest = {0};
    for (size_t i = 0; i < rules->count; i++) {
        const struct sweep_rule *rule = &rules->at[i];
        if (!rule->never || rule->is_configured || !slice_equal(rule->pattern, pattern))
            add(&rest, *rule);
    }
    bool has_dropped = rest.count < rules->count;
    rules_free(has_dropped ? rules : &rest);
    if (has_dropped)
        *rules = rest;
    return has_dropped;
}

void rules_format(const struct rule_list *rules, struct buffer *out)
{
    for (size_t i = 0; i < rules->count; i++) {
        buffer_printf(out, "%s", i ? "\n" : "");
        line_quote(rules->at[i].pattern, out);
        if (rules->at[i].db != RULE_ANY_DB)
            buffer_printf(out, " DB %d", rules->at[i].db);
        buffer_printf(out, " %s", rules->at[i].never ? "never" : "");
        conditions_format(&rules->at[i].conditions, out);
    }
}

void rules_free(struct rule_list *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        free((char *)rules->at[i].pattern.data);
        free((char *)rules->at[i].text.data);
    }
    free(rules->at);
    struct protection *protection = rules->protections, *next;
    HASH_CLEAR(hh, rules->protections);
    for (; protection; protection = next) {
        next = protection->hh.next;
        free(protection);
    }
    *rules = (struct rule_list){0};
}
