#include "settings/draft.h"

#include "base/glob.h"
#include "settings/line.h"
#include "settings/table.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void clear(struct draft *draft, size_t index)
{
    const struct setting *setting = &setting_table[index];
    void *value = setting_value(setting, &draft->values);
    if (draft->owned[index] && setting->kind->free)
        setting->kind->free(value);
    memset(value, 0, setting->kind->size);
    draft->owned[index] = true;
}

static void begin_value(struct draft *draft, const struct setting *setting)
{
    size_t index = (size_t)(setting - setting_table);
    if (setting->kind->repeats && draft->in_layer[index])
        return;
    draft->in_layer[index] = true;
    if (setting->kind != &kind_rules) {
        clear(draft, index);
        return;
    }
    struct rule_list protections = {0};
    rules_add_protections(&protections, &draft->values.sweep);
    clear(draft, index);
    draft->values.sweep = protections;
}

/* What follows the name is left out: in `upstream=redis://...` it would hold a password. */
static void refuse_name(struct slice name, struct buffer *error)
{
    size_t size = 0;
    while (size < name.size && !strchr("=:", name.data[size]))
        size++;
    struct slice shown = {name.data, size};
    if (setting_find(shown)) {
        buffer_printf(error, "a space must follow '%.*s'", SLICE_SHOWN(shown));
        return;
    }
    buffer_printf(error, "unknown setting '%.*s'", SLICE_SHOWN(shown));
    setting_suggest(shown, error);
}

static void refuse_value(const struct setting *setting, struct slice problem, struct buffer *error)
{
    buffer_printf(error, "bad value for '%s': ", setting->name);
    if (problem.size)
        buffer_printf(error, "%.*s; ", (int)problem.size, problem.data);
    buffer_printf(error, "it accepts %s", setting->kind->accepts);
    if (setting->least)
        buffer_printf(error, " from %s to %s", setting->least, setting->most);
}

bool draft_set(struct draft *draft, struct slice name, struct args words, struct buffer *error)
{
    const struct setting *setting = setting_find(name);
    if (!setting) {
        refuse_name(name, error);
        return false;
    }
    if (words.count == 0 || (words.count > 1 && !setting->kind->repeats)) {
        refuse_value(setting, slice_of(words.count ? "it takes one word" : "the value is missing"), error);
        return false;
    }
    begin_value(draft, setting);
    struct buffer problem = {0};
    bool valid = setting->kind->parse(&(struct given){setting, words, &problem},
                                      setting_value(setting, &draft->values));
    if (!valid)
        refuse_value(setting, buffer_slice(&problem), error);
    buffer_free(&problem);
    return valid;
}

struct draft *draft_new(void)
{
    struct draft *draft = alloc_zeroed(sizeof *draft);
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        draft->owned[i] = true;
        if (!setting->initial)
            continue;
        struct slice word = slice_of(setting->initial);
        struct buffer error = {0};
        if (!draft_set(draft, slice_of(setting->name), (struct args){&word, 1}, &error))
            assert(!"every default is valid");
    }
    draft_next_layer(draft);
    return draft;
}

struct draft *draft_over(const struct draft *base)
{
    struct draft *draft = alloc_zeroed(sizeof *draft);
    draft->values = base->values;
    return draft;
}

void draft_next_layer(struct draft *draft)
{
    memset(draft->in_layer, 0, sizeof draft->in_layer);
}

void draft_succeed(struct draft *draft, struct draft *base)
{
    for (size_t i = 0; i < setting_count; i++) {
        base->owned[i] = draft->owned[i];
        draft->owned[i] = true;
    }
    draft_free(base);
}

void draft_free(struct draft *draft)
{
    for (size_t i = 0; i < setting_count; i++)
        clear(draft, i);
    free(draft);
}

/* The file */

enum {
    LARGEST_FILE = 4 << 20,
    READ_SIZE = 4096,
};

/* Returns NULL, or what is wrong. */
static const char *read_text(const char *path, struct buffer *text)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return strerror(errno);
    while (!feof(file) && !ferror(file) && buffer_size(text) <= LARGEST_FILE) {
        char *room = buffer_reserve(text, READ_SIZE);
        text->end += fread(room, 1, READ_SIZE, file);
    }
    const char *problem = ferror(file) ? strerror(errno) : NULL;
    (void)fclose(file);
    if (buffer_size(text) > LARGEST_FILE)
        return "it is larger than 4mb";
    return slice_contains(buffer_slice(text), SLICE("\0")) ? "it holds NUL bytes; save it as UTF-8" : problem;
}

static bool parse_line(struct slice text, struct draft *draft, struct buffer *error)
{
    struct args line = {0};
    const char *problem = line_split(&line, text);
    bool valid = !problem;
    if (problem && line.count > 0 && setting_find(line.at[0]))
        buffer_printf(error, "bad value for '%s': %s", setting_find(line.at[0])->name, problem);
    else if (problem)
        buffer_printf(error, "%s", problem);
    else if (line.count > 0)
        valid = draft_set(draft, line.at[0], (struct args){line.at + 1, line.count - 1}, error);
    line_free(&line);
    return valid;
}

bool file_parse_settings(const char *path, struct slice text, struct draft *draft, struct buffer *error)
{
    struct buffer problem = {0};
    for (int number = 1; text.size > 0; number++) {
        if (!parse_line(line_take(&text), draft, &problem)) {
            buffer_printf(error, "%s, line %d: ", path, number);
            buffer_move(error, &problem);
            return false;
        }
    }
    return true;
}

bool file_read_settings(const char *path, struct draft *draft, struct buffer *error)
{
    struct buffer text = {0};
    const char *problem = read_text(path, &text);
    if (problem)
        buffer_printf(error, "cannot read %s: %s", path, problem);
    bool valid = !problem && file_parse_settings(path, buffer_slice(&text), draft, error);
    buffer_free(&text);
    return valid;
}

bool file_read_password(const char *name, const char *path, char **password, struct buffer *error)
{
    if (!path)
        return true;
    struct buffer text = {0};
    const char *problem = read_text(path, &text);
    struct slice rest = buffer_slice(&text), line = line_take(&rest);
    if (!problem && line.size == 0)
        problem = "its first line is empty";
    if (problem) {
        buffer_printf(error, "cannot read %s %s: %s", name, path, problem);
    } else {
        free(*password);
        *password = alloc_copy(line.data, line.size);
    }
    buffer_free(&text);
    return !problem;
}

/* The environment */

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

/* The command line */

static void print_help(void)
{
    puts("Usage: lcnproxy [FILE] [--setting value...]...\n"
         "A Redis proxy that stamps every write, sweeps stale keys and fires timeouts.\n"
         "FILE holds one setting a line, without the dashes. Variables such as\n"
         "LCNPROXY_SWEEP_INTERVAL win over it, and flags win over both.\n\n"
         "Options:\n"
         "  --check\n        Validates the settings and the files that they name, and exits.\n"
         "  --help\n        Prints this text.\n"
         "  --purge\n        Removes all the proxy's keys from Redis and exits, unless a task exists or a "
         "proxy runs.\n"
         "  --restore FILE [MATCH glob] [DRYRUN] [FORCE]\n        Brings back the keys in one file of the "
         "archive, from any Redis, and exits.\n"
         "  --version\n        Prints the version.\n\n"
         "Settings:");
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        printf("  --%s %s\n        %s\n", setting->name, setting->kind->placeholder, setting->help);
        if (setting->least)
            printf("        Default: %s. From %s to %s.\n", setting->initial, setting->least, setting->most);
        else if (setting->initial)
            printf("        Default: %s.\n", setting->initial);
    }
    puts("\nValues:\n"
         "  DURATION\n        A number with ms, s, m, h, d or w; bare means seconds.\n"
         "  SIZE\n        A number with kb, mb or gb; bare means bytes.\n"
         "  CONDITION\n        BELOW n, LAG n, OLDER-THAN DURATION or UNUSED-FOR DURATION.\n"
         "        Where UNUSED-FOR is the only one, UNSTAMPED applies it to keys without a stamp too.\n\n"
         "Example:\n"
         "  lcnproxy --upstream 127.0.0.1:6379 --sweep 'session:*' UNUSED-FOR 30d");
}

static void exit_if_only_asking(const char *argument)
{
    if (slice_is(slice_of(argument), "--help") || strcmp(argument, "-h") == 0)
        print_help();
    else if (slice_is(slice_of(argument), "--version") || strcmp(argument, "-v") == 0)
        puts("lcnproxy " LCNPROXY_VERSION);
    else
        return;
    exit(EXIT_SUCCESS);
}

/* Keeps a copy, and wipes a password from the original, which the process list shows. */
static void add_word(struct args *flag, char *word)
{
    line_add(flag, slice_of(word));
    const struct setting *setting = setting_find(flag->at[0]);
    if (setting && setting->kind == &kind_secret)
        memset(word, '*', strlen(word));
    char *scheme_end = strstr(word, "://"), *credentials_end = strrchr(word, '@');
    if (scheme_end && credentials_end && credentials_end > scheme_end)
        memset(scheme_end + 3, '*', (size_t)(credentials_end - scheme_end - 3));
}

/* Starts a flag, given what follows its dashes: `name` or `name=value`. */
static struct args *add_flag(struct flags *flags, char *text)
{
    flags->settings = alloc_resize(flags->settings, (flags->count + 1) * sizeof *flags->settings);
    struct args *flag = &flags->settings[flags->count++];
    *flag = (struct args){0};
    size_t name_size = strcspn(text, "= ");
    line_add(flag, (struct slice){text, name_size});
    if (text[name_size])
        add_word(flag, text + name_size + 1);
    return flag;
}

static bool set_file(struct flags *flags, const char *argument, struct buffer *error)
{
    if (flags->file || argument[0] == '-' || strstr(argument, "://")) {
        buffer_printf(error, "expected one FILE at most, then flags such as --upstream ADDR; see --help");
        return false;
    }
    flags->file = alloc_copy(argument, strlen(argument));
    return true;
}

bool flags_parse(int argc, char **argv, struct flags *flags, struct buffer *error)
{
    struct args *flag = NULL;
    for (int i = 1; i < argc; i++) {
        exit_if_only_asking(argv[i]);
        if (slice_is(slice_of(argv[i]), "--check")) {
            flags->mode = RUN_CHECK;
            flag = NULL;
        } else if (slice_is(slice_of(argv[i]), "--purge")) {
            flags->mode = flags->mode == RUN_CHECK ? RUN_CHECK : RUN_PURGE; /* a check never deletes */
            flag = NULL;
        } else if (slice_starts_with(slice_of(argv[i]), SLICE("--"))) {
            flag = add_flag(flags, argv[i] + 2);
            if (slice_is(flag->at[0], "restore") && flags->mode_words.count == 0) {
                flags->mode_words = flags->settings[--flags->count];
                flag = &flags->mode_words;
            }
        } else if (flag) {
            add_word(flag, argv[i]);
        } else if (!set_file(flags, argv[i], error)) {
            return false;
        }
    }
    if (flags->mode_words.count > 0 && flags->mode == RUN_PURGE) {
        buffer_printf(error, "give --purge or --restore, but not both");
        return false;
    }
    if (flags->mode_words.count > 0 && flags->mode == RUN_SERVE)
        flags->mode = RUN_RESTORE;
    return true;
}

bool flags_apply(const struct flags *flags, struct draft *draft, struct buffer *error)
{
    struct buffer problem = {0};
    for (size_t i = 0; i < flags->count; i++) {
        struct args flag = flags->settings[i];
        if (!draft_set(draft, flag.at[0], (struct args){flag.at + 1, flag.count - 1}, &problem)) {
            buffer_printf(error, "command line: ");
            buffer_move(error, &problem);
            return false;
        }
    }
    return true;
}
