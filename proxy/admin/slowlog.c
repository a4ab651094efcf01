#include "admin/slowlog.h"

#include "admin/disclosure.h"
#include "base/buffer.h"
#include "base/glob.h"
#include "base/loop.h"
#include "relay/relay.h"
#include "resp/reply_framer.h"
#include "resp/writer.h"
#include "settings/settings.h"

#include <sys/param.h>
#include <time.h>

/* The start of a command, kept in case it proves slow. The relay does not keep the command itself.
 */

/* As in Redis's SLOWLOG. */
enum {
    EXCERPT_MOST_WORDS = 32,
    EXCERPT_MOST_PACKED = sizeof(size_t) + EXCERPT_MOST_WORDS * (sizeof(size_t) + LONGEST_SHOWN_WORD),
};

struct excerpt {
    struct slice words[EXCERPT_MOST_WORDS]; /* borrowed from the packed form or the frame */
    size_t full_sizes[EXCERPT_MOST_WORDS];
    size_t count, full_count;
};

/* The packed form is the number of words, and then each word's size and first bytes. */

static char *put_number(char *at, size_t number)
{
    return mempcpy(at, &number, sizeof number);
}

static size_t take_number(struct slice *packed)
{
    size_t number;
    memcpy(&number, packed->data, sizeof number);
    *packed = slice_from(*packed, sizeof number);
    return number;
}

static void excerpt_pack(struct args args, struct buffer *packed)
{
    size_t count = MIN(args.count, EXCERPT_MOST_WORDS), size = (count + 1) * sizeof(size_t);
    for (size_t i = 0; i < count; i++)
        size += MIN(args.at[i].size, LONGEST_SHOWN_WORD);
    char *at = put_number(buffer_reserve(packed, size), args.count);
    for (size_t i = 0; i < count; i++)
        at = mempcpy(put_number(at, args.at[i].size), args.at[i].data,
                     MIN(args.at[i].size, LONGEST_SHOWN_WORD));
    packed->end += size;
}

static void excerpt_read_frame(struct slice frame, struct excerpt *excerpt)
{
    struct slice rest = {0}, word;
    excerpt->full_count = 0;
    frame_open(frame, &rest, &excerpt->full_count);
    for (excerpt->count = 0; excerpt->count < EXCERPT_MOST_WORDS && frame_next(&rest, &word);
         excerpt->count++) {
        struct slice text = frame_text(word);
        excerpt->full_sizes[excerpt->count] = text.size;
        excerpt->words[excerpt->count] = (struct slice){text.data, MIN(text.size, LONGEST_SHOWN_WORD)};
    }
}

static void excerpt_unpack(struct slice packed, struct excerpt *excerpt)
{
    excerpt->full_count = take_number(&packed);
    for (excerpt->count = 0; packed.size > 0; excerpt->count++) {
        size_t size = excerpt->full_sizes[excerpt->count] = take_number(&packed);
        excerpt->words[excerpt->count] = (struct slice){packed.data, MIN(size, LONGEST_SHOWN_WORD)};
        packed = slice_from(packed, excerpt->words[excerpt->count].size);
    }
}

/* Appends the first `shown` words as an array, followed by "(redacted)" if there are more. */
static void excerpt_write(const struct excerpt *excerpt, size_t shown, struct buffer *out)
{
    size_t count = MIN(excerpt->count, shown + 1);
    resp_array(out, count);
    for (size_t i = 0; i < count; i++) {
        struct buffer word = {0};
        if (i == shown)
            buffer_append(&word, SLICE("(redacted)"));
        else if (i == excerpt->count - 1 && excerpt->full_count > excerpt->count)
            buffer_printf(&word, "... (%zu more arguments)", excerpt->full_count - i);
        else
            disclosure_append_word(excerpt->words[i], excerpt->full_sizes[i], &word);
        resp_bulk(out, buffer_slice(&word));
        buffer_free(&word);
    }
}

enum {
    MOST_ENTRIES = 128,
    USUAL_COUNT = 10,
};

/* An entry is only copied here, and not worked out until it is asked for: when Redis stalls, every command
 * in flight is slow at once. */
struct slow_entry {
    int64_t time_s, duration_us;
    const struct command *command;
    struct slice words, address, name;
    int db;
    bool is_packed; /* `words` is an excerpt, and not the command's own frame */
    char bytes[2 * LONGEST_SHOWN_WORD + EXCERPT_MOST_PACKED]; /* what those point into */
};

/* The entry with id n is at n modulo MOST_ENTRIES. */
static struct slow_entry entries[MOST_ENTRIES];
static int64_t first_id, next_id;

void slowlog_keep_long(struct request *request, struct args args)
{
    if (request->short_frame_size == 0 && !verb_is_inline(request))
        excerpt_pack(args, &request->excerpt);
}

/* A queued command runs as part of EXEC. An unknown one may be a password that was typed by mistake. */
static bool deserves_entry(const struct request *request)
{
    if (request->command->arity == 0) /* it is not in Redis's table */
        return strcmp(request->command->name, "unknown") != 0;
    return request->command->arity == 1 || !verb_is_inline(request);
}

static struct slice copy_to(char **at, struct slice bytes, size_t most)
{
    struct slice copy = {*at, MIN(bytes.size, most)};
    *at = mempcpy(*at, bytes.data, copy.size);
    return copy;
}

static void add_entry(const struct request *request, int64_t duration_us)
{
    bool is_packed = request->short_frame_size == 0;
    struct slice words = is_packed ? buffer_slice(&request->excerpt)
                                   : (struct slice){request->short_frame, request->short_frame_size};
    if (words.size == 0 || !deserves_entry(request))
        return;
    struct slow_entry *entry = &entries[next_id++ % MOST_ENTRIES];
    first_id = MAX(first_id, next_id - MOST_ENTRIES);
    struct client_identity client = relay_identity(request);
    entry->time_s = time(NULL);
    entry->duration_us = duration_us;
    entry->db = request->db;
    entry->command = request->command;
    entry->is_packed = is_packed;
    char *at = entry->bytes;
    entry->address = copy_to(&at, client.address, LONGEST_SHOWN_WORD);
    entry->name = copy_to(&at, client.name, LONGEST_SHOWN_WORD);
    entry->words = copy_to(&at, words, EXCERPT_MOST_PACKED);
}

void slowlog_note_finish(struct request *request, int64_t duration_us)
{
    if (duration_us >= settings->slowlog_slower_than_ms * MILLISECOND_US)
        add_entry(request, duration_us);
}

static bool may_hold_password(const struct command *command)
{
    /* A bare "proxy" is a subcommand that was misspelt. */
    static const char *const patterns[] = {
        "auth",  "hello",     "migrate",          "acl*",        "*config", "config|set",
        "proxy", "sentinel*", "command|getkeys*", "module|load*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (glob_match(slice_of(patterns[i]), slice_of(command->name)))
            return true;
    }
    return false;
}

/* None if the entry may name other keys too: a script's arguments can, and so can words that were cut short.
 */
static struct args only_keys_named(const struct command *command, struct excerpt *excerpt)
{
    if (excerpt->full_count > excerpt->count || !command_accepts(command, excerpt->count) ||
        strncmp(command->name, "eval", 4) == 0 || strncmp(command->name, "fcall", 5) == 0)
        return (struct args){0};
    struct args keys =
        key_specs_find(&command->keys, (struct args){excerpt->words, excerpt->count}, KEYS_ALL);
    for (size_t i = 0; i < keys.count; i++) {
        if (keys.at[i].size == LONGEST_SHOWN_WORD)
            return (struct args){0};
    }
    return keys;
}

static void write_entry(int64_t id, const struct excerpt *excerpt, size_t words_shown, struct buffer *out)
{
    const struct slow_entry *entry = &entries[id % MOST_ENTRIES];
    resp_array(out, 6);
    resp_integer(out, id);
    resp_integer(out, entry->time_s);
    resp_integer(out, entry->duration_us);
    excerpt_write(excerpt, words_shown, out);
    resp_bulk(out, entry->address);
    resp_bulk(out, entry->name);
}

static void disclose_entry(struct disclosure *disclosure, int64_t id)
{
    const struct slow_entry *entry = &entries[id % MOST_ENTRIES];
    struct excerpt excerpt;
    if (entry->is_packed)
        excerpt_unpack(entry->words, &excerpt);
    else
        excerpt_read_frame(entry->words, &excerpt);
    size_t name_words = strchr(entry->command->name, '|') ? 2 : 1;
    struct buffer whole = {0}, censored = {0};
    write_entry(id, &excerpt, may_hold_password(entry->command) ? name_words : excerpt.count, &whole);
    write_entry(id, &excerpt, name_words, &censored);
    disclosure_add(disclosure, entry->db, only_keys_named(entry->command, &excerpt), &whole, &censored);
}

static void get_allowed(struct request *request)
{
    int64_t count = USUAL_COUNT;
    if (request->args.count == 4 && (!slice_to_integer(request->args.at[3], &count) || count < -1)) {
        request_fail(request, "ERR count should be greater than or equal to -1");
        return;
    }
    struct disclosure *disclosure = disclosure_begin(request, MOST_ENTRIES);
    for (int64_t id = next_id - 1; id >= first_id && count != 0; id--, count--)
        disclose_entry(disclosure, id);
    disclosure_end(disclosure);
}

static void len_allowed(struct request *request)
{
    resp_integer(&request->reply, next_id - first_id);
    request_finish(request);
}

static void reset_allowed(struct request *request)
{
    first_id = next_id;
    resp_status(&request->reply, "OK");
    request_finish(request);
}

void slowlog_run(struct request *request)
{
    static const struct {
        const char *name;
        size_t most_words;
        void (*allowed)(struct request *request);
    } actions[] = {{"get", 4, get_allowed}, {"len", 3, len_allowed}, {"reset", 3, reset_allowed}};
    size_t i = 0;
    while (i < COUNT_OF(actions) && !slice_is(request->args.at[2], actions[i].name))
        i++;
    if (i == COUNT_OF(actions)) {
        request_fail(request, "ERR unknown subcommand '%.*s'. Try PROXY HELP.",
                     SLICE_SHOWN(request->args.at[2]));
    } else if (request->args.count > actions[i].most_words) {
        request_fail(request, "ERR wrong number of arguments for 'proxy|slowlog|%s' command",
                     actions[i].name);
    } else {
        struct words probe = WORDS("SLOWLOG", actions[i].name);
        verb_require(request, &probe, actions[i].allowed);
    }
}
