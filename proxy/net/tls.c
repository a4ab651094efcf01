#include "net/tls.h"

#include "net/socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* NULL on a side that does not use TLS. A session keeps its context alive, so these can be replaced. */
struct contexts {
    SSL_CTX *clients;
    SSL_CTX *upstream;
};

static struct contexts current;

static bool refuse(const char *prefix, const char *setting, const char *file, struct buffer *error)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    buffer_printf(error, "%s-%s: cannot use '%s': %s", prefix, setting, file,
                  reason ? reason : "not in PEM format");
    ERR_clear_error();
    return false;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    static char no_passphrase[] = "";
    SSL_CTX *context = SSL_CTX_new(method);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* RESP frames itself, so a close without notice cannot pass a cut message off as whole. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    /* An encrypted key must fail to load, not stop the loop with a prompt. */
    SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase);
    return context;
}

/* Without a file of its own, the key is looked for beside the certificate. */
static bool load_identity(SSL_CTX *context, const char *prefix, const char *cert_file, const char *key_file,
                          struct buffer *error)
{
    if (SSL_CTX_use_certificate_chain_file(context, cert_file) != 1)
        return refuse(prefix, "cert-file", cert_file, error);
    if (!key_file)
        key_file = cert_file;
    if (SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return refuse(prefix, "key-file", key_file, error);
    return true;
}

static bool set_up_clients(SSL_CTX *context, const struct settings *from, struct buffer *error)
{
    static const unsigned char session_name[] = "lcnproxy";
    SSL_CTX_set_session_id_context(context, session_name, sizeof session_name);
    if (!load_identity(context, "tls", from->tls_cert_file, from->tls_key_file, error))
        return false;
    if (!from->tls_ca_cert_file)
        return true;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return SSL_CTX_load_verify_file(context, from->tls_ca_cert_file) == 1 ||
           refuse("tls", "ca-cert-file", from->tls_ca_cert_file, error);
}

static bool set_up_upstream(SSL_CTX *context, const struct settings *from, struct buffer *error)
{
    SSL_CTX_set_verify(context, from->upstream_tls_verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    if (!from->upstream_tls_ca_cert_file)
        SSL_CTX_set_default_verify_paths(context);
    else if (SSL_CTX_load_verify_file(context, from->upstream_tls_ca_cert_file) != 1)
        return refuse("upstream-tls", "ca-cert-file", from->upstream_tls_ca_cert_file, error);
    return !from->upstream_tls_cert_file ||
           load_identity(context, "upstream-tls", from->upstream_tls_cert_file, from->upstream_tls_key_file,
                         error);
}

static void free_contexts(struct contexts *contexts)
{
    SSL_CTX_free(contexts->clients);
    SSL_CTX_free(contexts->upstream);
}

static bool load_contexts(const struct settings *from, struct contexts *contexts, struct buffer *error)
{
    if (from->tls_listen.count > 0 && !from->tls_cert_file) {
        buffer_printf(error, "tls-listen needs tls-cert-file and tls-key-file");
        return false;
    }
    contexts->clients = from->tls_cert_file ? new_context(TLS_server_method()) : NULL;
    contexts->upstream = from->upstream_tls ? new_context(TLS_client_method()) : NULL;
    if ((!contexts->clients || set_up_clients(contexts->clients, from, error)) &&
        (!contexts->upstream || set_up_upstream(contexts->upstream, from, error)))
        return true;
    free_contexts(contexts);
    return false;
}

static bool check_candidate(const struct settings *candidate, struct buffer *error)
{
    struct contexts trial;
    if (!load_contexts(candidate, &trial, error))
        return false;
    free_contexts(&trial);
    return true;
}

static bool install(struct buffer *error)
{
    struct contexts fresh;
    if (!load_contexts(settings, &fresh, error))
        return false;
    free_contexts(&current);
    current = fresh;
    return true;
}

static void on_settings_changed(void)
{
    struct buffer error = {0};
    if (!install(&error))
        log_warning("keeping the earlier certificates: %.*s", (int)buffer_size(&error),
                    buffer_slice(&error).data);
    buffer_free(&error);
}

bool tls_init(struct buffer *error)
{
    settings_add_check(check_candidate);
    settings_on_change(on_settings_changed);
    return install(error);
}

SSL *tls_for_client(void)
{
    SSL *session = SSL_new(current.clients);
    SSL_set_accept_state(session);
    return session;
}

/* The names that may stand for a node that is known only by its IP address. NULL after the last. */
static const char *server_name(size_t index)
{
    const struct address_list *given = &settings->upstream.addresses;
    if (settings->upstream_tls_server_name)
        return index == 0 ? settings->upstream_tls_server_name : NULL;
    ARRAY_FOREACH (const struct address, address, given->at, given->count)
        if (!address->is_unix && !socket_host_is_numeric(address->host) && index-- == 0)
            return address->host;
    return NULL;
}

/* Clusters and sentinels announce IP addresses, while their certificates are mostly made out to a name. */
static int accept_server_name(int is_valid, X509_STORE_CTX *check)
{
    if (is_valid || X509_STORE_CTX_get_error(check) != X509_V_ERR_IP_ADDRESS_MISMATCH)
        return is_valid;
    X509 *certificate = X509_STORE_CTX_get0_cert(check);
    for (size_t i = 0; server_name(i); i++) {
        if (X509_check_host(certificate, server_name(i), 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, NULL) ==
            1) {
            X509_STORE_CTX_set_error(check, X509_V_OK);
            return 1;
        }
    }
    return 0;
}

SSL *tls_for_upstream(const struct address *address)
{
    SSL *session = SSL_new(current.upstream);
    SSL_set_connect_state(session);
    const char *name = address->is_unix ? "localhost" : address->host;
    if (socket_host_is_numeric(name)) {
        X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name);
        SSL_set_verify(session, SSL_get_verify_mode(session), accept_server_name);
        name = server_name(0);
    } else {
        SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        SSL_set1_host(session, name);
    }
    if (name)
        SSL_set_tlsext_host_name(session, name);
    return session;
}
