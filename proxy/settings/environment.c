#include "settings/environment.h"

#include "base/glob.h"
#include "settings/kind.h"
#include "settings/line.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#define PREFIX "LCNPROXY_"

enum {
    EDITS_IN_A_TYPO = 2,
};

static char *variable_for(const struct setting *setting)
{
    char *variable = alloc_printf(PREFIX "%s", setting->name);
    for (char *letter = variable; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
    return variable;
}

static struct slice trimmed(struct slice text)
{
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = slice_from(text, 1);
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

/* A setting of several words is split as in the file. Any other needs no quotes, so a password may hold
 * spaces, quotes and #. */
static bool apply_line(const struct setting *setting, struct slice text, struct draft *draft,
                       struct buffer *error)
{
    struct args words = {0};
    const char *problem = NULL;
    if (setting->kind->repeats)
        problem = line_split(&words, text);
    else if (trimmed(text).size > 0)
        line_add(&words, setting->kind == &kind_secret ? text : trimmed(text));
    if (problem)
        buffer_printf(error, "bad value for '%s': %s", setting->name, problem);
    bool valid = !problem && (words.count == 0 || draft_set(draft, slice_of(setting->name), words, error));
    line_free(&words);
    return valid;
}

static bool apply_variable(const struct setting *setting, struct slice text, struct draft *draft,
                           struct buffer *error)
{
    if (text.size == 0 && !setting->initial)
        return draft_set(draft, slice_of(setting->name), (struct args){&text, 1}, error);
    bool valid = true;
    while (valid && text.size > 0)
        valid = apply_line(setting, line_take(&text), draft, error);
    return valid;
}

/* Kubernetes makes these for a service whose name starts with lcnproxy, and Docker for a linked container. */
static bool is_an_orchestrators(struct slice name)
{
    static const char *const patterns[] = {"*service_host", "*service_port*", "port", "port_*",
                                           "*_port",        "*_port_*",       "name", "env_*"};
    char *lower = alloc_lower_case(name);
    bool matches = false;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        matches |= glob_match(slice_of(patterns[i]), slice_of(lower));
    free(lower);
    return matches;
}

/* All that concerns the sweeper must be understood, so there a farther setting will do. */
static const struct setting *setting_meant(struct slice name)
{
    const struct setting *meant = setting_nearest(name, EDITS_IN_A_TYPO);
    char *with_sweep = alloc_printf("sweep-%.*s", SLICE_SHOWN(name));
    struct slice rest = name;
    if (!meant && slice_take_prefix(&rest, "sweep"))
        meant = setting_nearest(name, name.size);
    else if (!meant)
        meant = setting_nearest(slice_of(with_sweep), EDITS_IN_A_TYPO);
    free(with_sweep);
    return meant;
}

/* A misspelt LCNPROXY_SWEEP_DRYRUN would delete keys. Variables that are not close to a setting's name are
 * left alone. */
static bool check_spelling(struct slice variable, struct buffer *error)
{
    struct slice name = variable;
    const struct setting *meant =
        slice_take_prefix(&name, PREFIX) && !is_an_orchestrators(name) ? setting_meant(name) : NULL;
    char *right = meant ? variable_for(meant) : NULL;
    bool is_typo = right && !slice_equal(variable, slice_of(right));
    if (is_typo)
        buffer_printf(
            error, "environment variable %.*s: there is no such setting; did you mean %s, which sets '%s'?",
            SLICE_SHOWN(variable), right, meant->name);
    free(right);
    return !is_typo;
}

bool environment_apply(struct draft *draft, struct buffer *error)
{
    struct buffer problem = {0};
    bool valid = true;
    for (char **entry = environ; valid && *entry; entry++)
        valid = check_spelling((struct slice){*entry, strcspn(*entry, "=")}, error);
    for (size_t i = 0; valid && i < setting_count; i++) {
        char *variable = variable_for(&setting_table[i]);
        const char *text = getenv(variable);
        valid = !text || apply_variable(&setting_table[i], slice_of(text), draft, &problem);
        if (!valid)
            buffer_printf(error, "environment variable %s: ", variable);
        free(variable);
    }
    buffer_move(error, &problem);
    return valid;
}
