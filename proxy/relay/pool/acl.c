#include "relay/pool/acl.h"

#include "base/log.h"
#include "base/loop.h"
#include "stamp/stamp.h"
#include "upstream/facts.h"

#include <ctype.h>
#include <event2/util.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    LONGEST_WORD_TO_CHECK = 4096,
    ASK_EVERY_US = 5 * SECOND_US,
    FORGET_AFTER_US = 60 * SECOND_US,
    MOST_PREFIXES = 64,      /* for a session */
    MOST_PREFIXES_A_KEY = 4, /* that are tried */
    LONGEST_PREFIX = 64,
    MOST_WORDS_TO_LEARN_FROM = 32,
};

/* Asking */

struct asking {
    acl_answer done;
    void *context;
};

static void on_answer(void *context, const redisReply *reply)
{
    struct asking asking = *(struct asking *)context;
    free(context);
    if (reply->type == REDIS_REPLY_STATUS) {
        asking.done(asking.context, ACL_ALLOWED, NULL);
        return;
    }
    struct slice text = value_bytes(reply);
    bool denied = !value_is_error(reply) || slice_starts_with(text, SLICE("ERR User '")); /* not found */
    const char *preface = value_is_error(reply) ? "" : "NOPERM ";
    if (value_is_error_code(reply, "NOPERM")) {
        preface = "NOPERM lcnproxy cannot check your rights, because its own user lacks +acl|dryrun: ";
        log_warning(
            "the proxy's Redis user lacks +acl|dryrun, so the rights of other users cannot be checked");
    }
    char *refusal = alloc_printf("%s%.*s", preface, (int)text.size, text.data);
    bool is_unaskable =
        value_is_error_code(reply, "NOPERM") || slice_starts_with(text, SLICE("ERR unknown "));
    asking.done(asking.context, denied ? ACL_DENIED : is_unaskable ? ACL_UNASKABLE : ACL_UNKNOWN, refusal);
    free(refusal);
}

void acl_ask(struct acl_question question, acl_answer done, void *context)
{
    struct asking *asking = alloc_zeroed(sizeof *asking);
    *asking = (struct asking){done, context};
    struct control_call call = {.db = question.db,
                                .node = question.node,
                                .slot = NO_SLOT,
                                .probe = true,
                                .words = WORDS("ACL", "DRYRUN")};
    words_add(&call.words, question.user);
    words_add_all(&call.words, &question.command);
    words_free(&question.command);
    control_send(&call, on_answer, asking);
}

struct words acl_words(const struct command *command, struct args args)
{
    struct args keys = key_specs_find(&command->keys, args, KEYS_ALL);
    size_t longest = LONGEST_WORD_TO_CHECK;
    for (size_t i = 0; i < keys.count; i++)
        longest = keys.at[i].size > longest ? keys.at[i].size : longest;
    struct words words = {0};
    for (size_t i = 0; i < args.count; i++)
        words_add(&words, args.at[i].size > longest ? SLICE("") : args.at[i]);
    return words;
}

/* A dry run names the key, and the real error does not. Redis 7.0 words both in a way of its own. */
void acl_write_refusal(struct slice refusal, struct buffer *out)
{
    bool is_old = slice_take_prefix(&refusal, "NOPERM This user");
    bool is_for_key = slice_contains(refusal, SLICE(" has no permissions to access the '"));
    if (is_for_key && is_old)
        resp_error(out, "NOPERM this user has no permissions to access one of the keys used as arguments");
    else if (is_for_key)
        resp_error(out, "NOPERM No permissions to access a key");
    else
        resp_error(out, "%s%.*s", is_old ? "NOPERM this user" : "", (int)refusal.size, refusal.data);
}

static void ask_for(const struct known_rights *rights, struct words command, acl_answer done, void *context)
{
    const struct session *session = rights->session;
    acl_ask((struct acl_question){session_user(session), session->db, NULL, command}, done, context);
}

/* Prefixes */

/* A key pattern that matches both the bare prefix and the prefix with random bytes behind it is taken to
 * match every key that starts so. Only a negated class at a pattern's end makes that untrue; it then costs a
 * stamp for a write that Redis refuses, after which acl_doubt forgets the prefix. */
struct prefix_right {
    const struct command *command;
    struct slice prefix;
    struct words probes[2];
    bool allowed, refused_now;
    int64_t used_us;
    struct gather asking;
    struct known_rights *rights;
    struct prefix_right *next;
};

static void on_prefix_answer(void *context, enum acl_verdict verdict, const char *refusal)
{
    (void)refusal;
    struct prefix_right *right = context;
    right->refused_now |= verdict != ACL_ALLOWED;
    gather_arrive(&right->asking);
}

static void on_prefix_answers(struct gather *gather)
{
    struct prefix_right *right = CONTAINER_OF(gather, struct prefix_right, asking);
    right->allowed = !right->refused_now;
    session_release(right->rights->session);
}

static void ask_about_prefix(struct prefix_right *right)
{
    if (gather_is_waiting(&right->asking))
        return;
    session_retain(right->rights->session);
    right->refused_now = false;
    gather_begin(&right->asking, on_prefix_answers);
    for (size_t i = 0; i < COUNT_OF(right->probes); i++) {
        struct words copy = {0};
        words_add_all(&copy, &right->probes[i]);
        gather_expect(&right->asking);
        ask_for(right->rights, copy, on_prefix_answer, right);
    }
    gather_end(&right->asking);
}

static bool is_among(struct slice word, struct args keys)
{
    for (size_t i = 0; i < keys.count; i++)
        if (keys.at[i].data == word.data)
            return true;
    return false;
}

static void add_prefix(struct known_rights *rights, const struct command *command, struct args args,
                       struct args keys, struct slice prefix)
{
    size_t count = 0;
    for (struct prefix_right *right = rights->prefixes; right; right = right->next)
        if (++count == MOST_PREFIXES || (right->command == command && slice_equal(right->prefix, prefix)))
            return;
    char random_key[LONGEST_PREFIX + 128];
    evutil_secure_rng_get_bytes(random_key, sizeof random_key);
    memcpy(random_key, prefix.data, prefix.size);

    struct prefix_right *right = alloc_zeroed(sizeof *right);
    *right = (struct prefix_right){
        .command = command, .prefix = slice_copy(prefix), .used_us = loop_now_us(), .rights = rights};
    for (size_t i = 0; i < args.count; i++) {
        struct slice word = args.at[i].size > LONGEST_PREFIX ? SLICE("") : args.at[i];
        bool is_key = is_among(args.at[i], keys);
        words_add(&right->probes[0], is_key ? prefix : word);
        words_add(&right->probes[1], is_key ? (struct slice){random_key, sizeof random_key} : word);
    }
    LL_APPEND(rights->prefixes, right);
    ask_about_prefix(right);
}

/* Patterns end after a separator, or where a name gives way to a number. */
static bool may_end_prefix(struct slice key, size_t size)
{
    if (size == 0 || !isalnum((unsigned char)key.data[size - 1]))
        return true;
    return size < key.size && isalpha((unsigned char)key.data[size - 1]) &&
           isdigit((unsigned char)key.data[size]);
}

void acl_learn_from(struct known_rights *rights, const struct command *command, struct args args)
{
    struct args keys = key_specs_find(&command->keys, args, KEYS_ALL);
    if (keys.count == 0 || args.count > MOST_WORDS_TO_LEARN_FROM)
        return;
    struct slice key = keys.at[0];
    for (size_t size = 0, tried = 0;
         size <= key.size && size <= LONGEST_PREFIX && tried < MOST_PREFIXES_A_KEY; size++) {
        if (may_end_prefix(key, size)) {
            add_prefix(rights, command, args, keys, (struct slice){key.data, size});
            tried++;
        }
    }
}

static bool all_start_with(struct args keys, struct slice prefix)
{
    for (size_t i = 0; i < keys.count; i++)
        if (!slice_starts_with(keys.at[i], prefix))
            return false;
    return true;
}

bool acl_cover(struct known_rights *rights, const struct command *command, struct args args)
{
    struct args keys = key_specs_find(&command->keys, args, KEYS_ALL);
    for (struct prefix_right *right = rights->prefixes; right; right = right->next) {
        if (right->allowed && right->command == command && all_start_with(keys, right->prefix)) {
            right->used_us = loop_now_us();
            return true;
        }
    }
    return false;
}

/* Those that Redis is being asked about stay for now. */
static void forget_prefixes(struct known_rights *rights, int64_t used_before_us)
{
    for (struct prefix_right **at = &rights->prefixes, *right; (right = *at);) {
        if (right->used_us >= used_before_us || gather_is_waiting(&right->asking)) {
            at = &right->next;
            continue;
        }
        *at = right->next;
        free((char *)right->prefix.data);
        words_free(&right->probes[0]);
        words_free(&right->probes[1]);
        free(right);
    }
}

/* The rights of a session */

struct probe {
    struct known_rights *rights;
    enum right right;
};

static void on_probe(void *context, enum acl_verdict verdict, const char *refusal)
{
    (void)refusal;
    struct probe probe = *(struct probe *)context;
    free(context);
    probe.rights->refused |= verdict == ACL_ALLOWED ? 0 : probe.right;
    gather_arrive(&probe.rights->asking);
}

static void on_probes(struct gather *gather)
{
    struct known_rights *rights = CONTAINER_OF(gather, struct known_rights, asking);
    rights->granted = ~rights->refused;
    session_release(rights->session);
}

static void probe(struct known_rights *rights, enum right right, struct words command)
{
    struct probe *probe = alloc_zeroed(sizeof *probe);
    *probe = (struct probe){rights, right};
    gather_expect(&rights->asking);
    ask_for(rights, command, on_probe, probe);
}

static void probe_all(struct known_rights *rights)
{
    if (gather_is_waiting(&rights->asking))
        return;
    session_retain(rights->session);
    rights->asked_us = loop_now_us();
    rights->refused = 0;
    gather_begin(&rights->asking, on_probes);
    struct words needed[STAMP_MOST_NEEDED_COMMANDS];
    for (size_t i = 0, count = stamp_needed_commands(needed); i < count; i++)
        probe(rights, RIGHT_STAMP, needed[i]);
    probe(rights, RIGHT_MULTI, WORDS("MULTI"));
    probe(rights, RIGHT_MULTI, WORDS("EXEC"));
    gather_end(&rights->asking);
}

void acl_refresh(struct known_rights *rights)
{
    if (rights->asked_us && loop_now_us() - rights->asked_us < ASK_EVERY_US)
        return;
    probe_all(rights);
    forget_prefixes(rights, loop_now_us() - FORGET_AFTER_US);
    for (struct prefix_right *right = rights->prefixes; right; right = right->next)
        if (right->allowed)
            ask_about_prefix(right);
}

void acl_doubt(struct known_rights *rights)
{
    rights->granted &= ~(unsigned)RIGHT_STAMP;
    for (struct prefix_right *right = rights->prefixes; right; right = right->next) {
        right->allowed = false;
        right->refused_now = true;
    }
    probe_all(rights);
}

void acl_free(struct known_rights *rights)
{
    forget_prefixes(rights, INT64_MAX);
    assert(!rights->prefixes && !gather_is_waiting(&rights->asking));
}
