#include "relay/core/session.h"

#include "base/identity.h"
#include "settings/settings.h"
#include "upstream/control.h"

#include <stdlib.h>

static struct session *sessions;

static struct slice user_of(struct credentials credentials)
{
    return credentials.user.data ? credentials.user : SLICE("default");
}

struct slice session_user(const struct session *session)
{
    return user_of(session->credentials);
}

static void write_hello(struct credentials credentials, int protocol, struct buffer *out)
{
    struct words hello = WORDS("HELLO");
    words_add_integer(&hello, protocol);
    /* Redis may sign a connection in by the proxy's certificate, so then the default user must be named. It
     * takes any password if it has none. */
    if (credentials.user.data || settings->upstream_tls_cert_file) {
        words_add_text(&hello, "AUTH");
        words_add(&hello, user_of(credentials));
        words_add(&hello, credentials.user.data ? credentials.password : SLICE(""));
    }
    words_add_text(&hello, "SETNAME");
    words_add_text(&hello, identity_connection_name());
    words_finish(&hello, out);
}

static bool has_other_selector(const struct session *session)
{
    return !slice_equal(user_of(session->selector), session_user(session));
}

static void write_greeting(const struct session *session, bool by_selector, struct buffer *out)
{
    write_hello(by_selector ? session->selector : session->credentials, session->protocol, out);
    if (session->db == 0)
        return;
    struct words select = WORDS("SELECT");
    words_add_integer(&select, session->db);
    words_finish(&select, out);
    if (by_selector)
        write_hello(session->credentials, session->protocol, out);
}

void session_write_greeting(const struct session *session, struct buffer *out)
{
    write_greeting(session, session->needs_selector, out);
}

bool session_greets_otherwise(struct session *session, struct slice refusal)
{
    if (!has_other_selector(session) || !slice_starts_with(refusal, SLICE("-NOPERM")))
        return false;
    session->needs_selector = true;
    return true;
}

static struct credentials copy_of(struct credentials credentials)
{
    if (!credentials.user.data)
        return credentials;
    return (struct credentials){slice_copy(credentials.user), slice_copy(credentials.password)};
}

static void free_credentials(struct credentials credentials)
{
    free((char *)credentials.user.data);
    free((char *)credentials.password.data);
}

static void review_trust(struct session *session)
{
    session->trusted = control_user() && slice_equal(session_user(session), slice_of(control_user()));
}

static struct session *intern(struct session wanted)
{
    write_greeting(&wanted, has_other_selector(&wanted), &wanted.key);
    struct session *session;
    HASH_FIND(hh, sessions, wanted.key.block, buffer_size(&wanted.key), session);
    if (session) {
        buffer_free(&wanted.key);
        return session_retain(session);
    }
    session = alloc_zeroed(sizeof *session);
    *session = wanted;
    session->credentials = copy_of(wanted.credentials);
    session->selector = copy_of(wanted.selector);
    review_trust(session);
    HASH_ADD_KEYPTR(hh, sessions, session->key.block, buffer_size(&session->key), session);
    return session_retain(session);
}

struct session *session_initial(void)
{
    return intern((struct session){.protocol = 2});
}

struct session *session_sign_in(const struct session *from, struct credentials credentials, int protocol)
{
    bool selects_itself = from->db == 0 || slice_equal(user_of(credentials), user_of(from->selector));
    return intern((struct session){.credentials = credentials,
                                   .selector = selects_itself ? credentials : from->selector,
                                   .db = from->db,
                                   .protocol = protocol});
}

struct session *session_select(const struct session *from, int db)
{
    return intern((struct session){.credentials = from->credentials,
                                   .selector = from->credentials,
                                   .db = db,
                                   .protocol = from->protocol});
}

struct session *session_retain(struct session *session)
{
    session->references++;
    return session;
}

void session_release(struct session *session)
{
    if (!session || --session->references > 0)
        return;
    HASH_DEL(sessions, session);
    free_credentials(session->credentials);
    free_credentials(session->selector);
    buffer_free(&session->key);
    free(session);
}

void sessions_review_trust(void)
{
    for (struct session *session = sessions; session; session = session->hh.next)
        review_trust(session);
}
