/* console.c: the web console's server.
 *
 * The console is a client like any other. Its pages (web/) run in the browser and send commands as lines of
 * text, just as one would type them into redis-cli. This file serves the pages and decides which requests to
 * take; session.c hands each command to the relay on a connection that is signed in as the person's Redis
 * user, and passes the reply back as it is. So the console has no rights and no logic of its own.
 *
 *     GET  /...               a file of the pages
 *     POST /sign-in           "user password", or nothing; answers a token
 *     POST /command/DB        one command, with "Authorization: Bearer TOKEN"; answers RESP3
 *     POST /sign-out
 *
 * The token is no cookie, since a browser would show a cookie to every other port of the same host. */
#include "console/console.h"

#include "console/session.h"
#include "net/tls.h"
#include "settings/line.h"

#include <limits.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

enum {
    LARGEST_COMMAND = 320 << 10, /* a task's id may take 64 kB, and four times that when it is quoted */
};

struct file {
    const char *name;
    const unsigned char *bytes;
    size_t size;
};

static const struct file files[] = {
#include "console/files.h"
};

static void handle(struct evhttp_request *request);
static struct http_server server = {.handle = handle, .largest_body = LARGEST_COMMAND};

/* Which requests to take */

static bool is_in_certificate(const char *host)
{
    SSL *session = tls_for_client();
    X509 *certificate = SSL_get_certificate(session);
    bool is_named =
        X509_check_ip_asc(certificate, host, 0) == 1 || X509_check_host(certificate, host, 0, 0, NULL) == 1;
    SSL_free(session);
    return is_named;
}

/* Another site can point its own name at this address, and its pages may then read the answers. Only the name
 * gives that away. Any port will do, since a tunnel may change it. */
static bool is_own_host(const char *header)
{
    struct address address;
    char *with_port = alloc_printf("%s:80", header);
    bool is_valid =
        !address_parse(slice_of(header), &address) || !address_parse(slice_of(with_port), &address);
    free(with_port);
    return is_valid && !address.is_unix &&
           (address_is_loopback(&address) || (server.tls && is_in_certificate(address.host)));
}

static bool is_own_origin(const char *origin, const char *host)
{
    struct slice rest = slice_of(origin);
    return slice_take_prefix(&rest, server.tls ? "https://" : "http://") && slice_is(rest, host);
}

/* NULL, or why the request is refused. */
static const char *refusal_of(struct evhttp_request *request)
{
    const char *host = http_header(request, "Host"), *origin = http_header(request, "Origin");
    if (!host || !is_own_host(host))
        return server.tls ? "Open the console by a name or an address that its certificate has."
                          : "Open the console as localhost, or by its loopback address.";
    if (origin && !is_own_origin(origin, host))
        return "The console takes no requests from the pages of other sites.";
    return NULL;
}

static void add_policy(struct evhttp_request *request)
{
    static const char *const headers[][2] = {
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
         "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Cross-Origin-Opener-Policy", "same-origin"},
        {"Referrer-Policy", "same-origin"},
        {"Cache-Control", "no-store"},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        evhttp_add_header(evhttp_request_get_output_headers(request), headers[i][0], headers[i][1]);
}

/* Files */

static const char *type_of(const struct file *file)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(strrchr(file->name, '.'), types[i][0]) == 0)
            return types[i][1];
    return "application/octet-stream";
}

static void send_file(struct evhttp_request *request, struct slice path)
{
    if (slice_equal(path, SLICE("/")))
        path = SLICE("/index.html");
    ARRAY_FOREACH (const struct file, file, files, COUNT_OF(files)) {
        if (slice_equal(path, slice_of(file->name))) {
            struct buffer body = {0};
            buffer_append(&body, (struct slice){(const char *)file->bytes, file->size});
            http_respond(request, HTTP_OK, type_of(file), &body);
            return;
        }
    }
    http_respond_text(request, HTTP_NOTFOUND, "There is no such page. The console starts at /.");
}

/* Commands */

/* Others could change the state of a connection that the session uses again, or push what nobody asked for.
 */
static bool is_console_command(struct args words)
{
    static const char *const names[] = {"LCN", "TIMEOUT", "PROXY", "INFO", "SCAN"};
    for (size_t i = 0; i < COUNT_OF(names) && words.count > 0; i++)
        if (slice_is(words.at[0], names[i]))
            return true;
    return false;
}

static void sign_in(struct evhttp_request *request, struct args words)
{
    if (words.count == 0 || words.count == 2)
        console_session_open(request, words);
    else
        http_respond_text(request, HTTP_BADREQUEST, "Give a user and a password, or neither.");
}

static void run_command(struct evhttp_request *request, struct console_session *session,
                        struct slice database, struct args words)
{
    int64_t db;
    if (!slice_to_integer(database, &db) || db < 0 || db > INT_MAX)
        http_respond_text(request, HTTP_BADREQUEST, "The path must end in the number of a database.");
    else if (!is_console_command(words))
        http_respond_text(request, HTTP_BADREQUEST,
                          "The console runs only LCN, TIMEOUT, PROXY, INFO and SCAN.");
    else
        console_session_run(session, request, (int)db, words);
}

static void act(struct evhttp_request *request, struct slice path, struct args words)
{
    struct console_session *session = console_session_of(request);
    if (slice_equal(path, SLICE("/sign-in"))) {
        sign_in(request, words);
    } else if (!session) {
        http_respond_text(request, HTTP_UNAUTHORIZED, "The session has ended. Sign in again.");
    } else if (slice_equal(path, SLICE("/sign-out"))) {
        console_session_end(session);
        http_respond_text(request, HTTP_OK, "Signed out.");
    } else if (slice_take_prefix(&path, "/command/")) {
        run_command(request, session, path, words);
    } else {
        http_respond_text(request, HTTP_NOTFOUND, "There is no such action.");
    }
}

static void read_action(struct evhttp_request *request)
{
    struct args words = {0};
    const char *problem = line_split(&words, http_body(request));
    if (problem)
        http_respond_text(request, HTTP_BADREQUEST, problem);
    else
        act(request, http_path(request), words);
    line_free(&words);
}

static void handle(struct evhttp_request *request)
{
    add_policy(request);
    const char *refusal = refusal_of(request);
    if (refusal)
        http_respond_text(request, HTTP_FORBIDDEN_HERE, refusal);
    else if (evhttp_request_get_command(request) == EVHTTP_REQ_POST)
        read_action(request);
    else
        send_file(request, http_path(request));
}

bool console_start(void)
{
    traffic_start();
    if (settings->console.count == 0)
        return true;
    if (!http_serve(&server, &settings->console))
        return false;
    char address[ADDRESS_TEXT_SIZE];
    log_info("the console is at %s://%s/", server.tls ? "https" : "http",
             address_format(settings->console.at, address));
    return true;
}
