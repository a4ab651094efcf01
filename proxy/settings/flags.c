#include "settings/flags.h"

#include "settings/kind.h"
#include "settings/line.h"

#include <stdio.h>
#include <stdlib.h>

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
