#include "pass/options.h"

#include "base/glob.h"
#include "pass/limits.h"
#include "settings/units.h"
#include "upstream/own_keys.h"

static const struct keyword {
    const char *name;
    enum option option;
    bool has_value;
} keywords[] = {
    {"MATCH", OPTION_MATCH, true},        {"PREFIX", OPTION_PREFIX, true},  {"ABOVE", OPTION_ABOVE, true},
    {"COUNT", OPTION_COUNT, true},        {"DRYRUN", OPTION_DRYRUN, false}, {"ASYNC", OPTION_ASYNC, false},
    {"BACKDATE", OPTION_BACKDATE, false}, {"RULES", OPTION_RULES, false},   {"LIMIT", OPTION_LIMIT, true},
    {"HTML", OPTION_HTML, false},         {"JSON", OPTION_JSON, false},     {"ALL", OPTION_ALL, false},
    {"FORCE", OPTION_FORCE, false},       {"PASS", OPTION_PASS, true},      {"SINCE", OPTION_SINCE, true},
    {"BLOCK", OPTION_BLOCK, true},
};

static const struct keyword *find_keyword(struct slice word, unsigned allowed)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if ((allowed & keywords[i].option) && slice_is(word, keywords[i].name))
            return &keywords[i];
    return NULL;
}

static bool read_integer(struct slice text, int64_t least, int64_t *value)
{
    return slice_to_integer(text, value) && *value >= least;
}

/* Returns NULL, or what the option accepts. */
static const char *store_value(struct options *options, enum option option, struct slice value)
{
    switch (option) {
    case OPTION_ABOVE:
        return read_integer(value, 0, &options->above) ? NULL : "an integer, 0 or more";
    case OPTION_COUNT:
        return read_integer(value, 1, &options->count) ? NULL : "an integer, 1 or more";
    case OPTION_BLOCK:
        return read_integer(value, 0, &options->block_ms) ? NULL : "an integer, 0 or more";
    case OPTION_LIMIT:
        return read_integer(value, 0, &options->limit) ? NULL : "an integer, 0 or more";
    case OPTION_SINCE:
        return units_parse_duration(value, &options->since_ms) && value.data[value.size - 1] != 'M'
                   ? NULL
                   : "a duration: a number with ms, s, m, h, d or w";
    case OPTION_PASS:
        options->pass = value;
        return value.size > 0 ? NULL : "the id of a pass";
    case OPTION_PREFIX:
        options->prefix = value;
        return value.size > 0 ? NULL : "a text that is not empty";
    default:
        options->match = value;
        return NULL;
    }
}

static void read_value(struct args args, size_t *at, const struct keyword *keyword, struct options *options,
                       struct buffer *error)
{
    const char *wanted = "a value";
    if (*at < args.count)
        wanted = store_value(options, keyword->option, args.at[(*at)++]);
    if (wanted)
        buffer_printf(error, "%s takes %s", keyword->name, wanted);
    else if (options->given & keyword->option)
        buffer_printf(error, "syntax error, %s is given twice", keyword->name);
}

static void read_option(struct args args, size_t *at, unsigned allowed, struct options *options,
                        struct buffer *error)
{
    struct slice word = args.at[*at];
    const struct keyword *keyword = find_keyword(word, allowed);
    if (keyword) {
        ++*at;
        if (keyword->has_value)
            read_value(args, at, keyword, options, error);
        options->given |= keyword->option;
    } else if (!(allowed & OPTION_CONDITIONS) ||
               condition_parse(args, at, &options->conditions, error) == CONDITION_UNKNOWN) {
        buffer_printf(error, "syntax error, unknown option '%.*s'", SLICE_SHOWN(word));
    }
}

static void check_together(const struct options *options, struct buffer *error)
{
    if (!conditions_agree(&options->conditions, error))
        return;
    if ((options->given & OPTION_HTML) && (options->given & OPTION_JSON))
        buffer_printf(error, "syntax error, give HTML or JSON but not both");
    else if ((options->given & OPTION_RULES) && conditions_any(&options->conditions))
        buffer_printf(error, "syntax error, RULES takes no condition: the rules have their own");
    else if ((options->given & OPTION_ABOVE) &&
             (options->conditions.unstamped || options->given & OPTION_RULES))
        buffer_printf(error, "syntax error, ABOVE cannot be given with UNSTAMPED or RULES");
}

struct options options_default(void)
{
    return (struct options){
        .conditions = NO_CONDITIONS,
        .match = SLICE("*"),
        .prefix = SLICE("lcn:"),
        .above = -1,
        .count = 10,
        .limit = INT64_MAX,
    };
}

bool options_read(struct request *request, size_t first, unsigned allowed, struct options *options)
{
    *options = options_default();
    options->request = request;
    struct buffer error = {0};
    for (size_t at = first; at < request->args.count && buffer_size(&error) == 0;)
        read_option(request->args, &at, allowed, options, &error);
    if (buffer_size(&error) == 0)
        check_together(options, &error);

    const char *refusal = limits_refusal(&options->conditions);
    struct slice problem = refusal ? slice_of(refusal) : buffer_slice(&error);
    if (problem.size > 0)
        request_fail(request, "ERR %.*s", (int)problem.size, problem.data);
    buffer_free(&error);
    return problem.size == 0;
}

bool options_cover(const struct options *options, struct slice key)
{
    return !own_key_is(key) && (!(options->given & OPTION_MATCH) || glob_match(options->match, key));
}
