/* The arguments of LCN, TIMEOUT and PROXY. The whole proxy runs in a second thread, before a Redis of its
 * own, so the scripts get the arguments too. Each command must get one reply, and no script may fail.
 *
 * The input's first byte chooses the client's state. The rest is a command a line, with spaces between words.
 * Buffers belong to the proxy's thread, so this one uses none. */
#include "fuzz.h"
#include "resp/reply_framer.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int proxy_main(int argc, char **argv);
#define main proxy_main
#include "main.c" /* NOLINT(bugprone-suspicious-include) */

enum state {
    STATE_RESTRICTED_USER = 1 << 0,
    STATE_RESP3 = 1 << 1,
    STATE_IN_TRANSACTION = 1 << 2,
};

struct conversation {
    FILE *socket;
    size_t replies_owed;
};

static char folder[] = "/tmp/lcnproxy-fuzz-XXXXXX";
static char *redis_socket, *proxy_socket;

static void start_redis(void)
{
    if (fork() != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execlp("redis-server", "redis-server", "--port", "0", "--unixsocket", redis_socket, "--dir", folder,
           "--save", "", "--loglevel", "warning", "--user", "app", "on", ">secret", "~a*", "+@all", NULL);
    _exit(1);
}

static void *run_proxy(void *unused)
{
    (void)unused;
    char *arguments[] = {"lcnproxy",
                         alloc_printf("--listen=unix:%s", proxy_socket),
                         alloc_printf("--upstream=unix:%s", redis_socket),
                         "--timeout-capture=a-list",
                         "--busy-poll=no",
                         "--loglevel=error"};
    _exit(proxy_main(COUNT_OF(arguments), arguments));
}

static struct conversation connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    while (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        usleep(1000);
    return (struct conversation){fdopen(fd, "w"), 0};
}

static void remove_folder(void)
{
    unlink(redis_socket);
    unlink(proxy_socket);
    rmdir(folder);
}

static void start_servers(void)
{
    assert(mkdtemp(folder));
    redis_socket = alloc_printf("%s/redis", folder);
    proxy_socket = alloc_printf("%s/proxy", folder);
    atexit(remove_folder);
    start_redis();
    fclose(connect_to(redis_socket).socket);
    pthread_t thread;
    pthread_create(&thread, NULL, run_proxy, NULL);
}

static void say(struct conversation *conversation, struct slice line)
{
    size_t count = 0;
    struct slice word;
    for (struct slice rest = line; slice_split(&rest, ' ', &word);)
        count++;
    fprintf(conversation->socket, "*%zu\r\n", count);
    while (slice_split(&line, ' ', &word)) {
        fprintf(conversation->socket, "$%zu\r\n", word.size);
        fwrite(word.data, 1, word.size, conversation->socket);
        fputs("\r\n", conversation->socket);
    }
    conversation->replies_owed++;
}

static void check_replies_and_close(struct conversation *conversation)
{
    static char received[16 << 20];
    say(conversation, SLICE("QUIT"));
    fflush(conversation->socket);
    struct slice replies = {received, 0}, reply;
    for (ssize_t size = 1; size > 0; replies.size += size) {
        size = TEMP_FAILURE_RETRY(
            read(fileno(conversation->socket), received + replies.size, sizeof received - replies.size));
        assert(size >= 0);
    }
    fclose(conversation->socket);
    assert(!slice_contains(replies, SLICE(" script: ")));
    for (size_t i = 1; i < conversation->replies_owed; i++)
        assert(frame_next(&replies, &reply));
    assert(slice_equal(replies, SLICE("+OK\r\n")));
}

static void set_the_scene(struct conversation *conversation, unsigned state)
{
    say(conversation, SLICE("PROXY RELOAD"));
    say(conversation, SLICE("LCN STOP"));
    say(conversation, SLICE("FLUSHALL"));
    say(conversation, SLICE("MSET a 1 b 2 lcn:b 7"));
    say(conversation, SLICE("TIMEOUT SET a EX 60 QUEUE a-list RETRY 1s"));
    if (state & STATE_RESTRICTED_USER)
        say(conversation, SLICE("AUTH app secret"));
    if (state & STATE_RESP3)
        say(conversation, SLICE("HELLO 3"));
    if (state & STATE_IN_TRANSACTION)
        say(conversation, SLICE("MULTI"));
}

/* A low value of one of these would rightly close the connection. The settings target covers their values. */
static bool names_a_limit(struct slice words)
{
    static const char *const limits[] = {"connect-timeout",   "upstream-timeout", "max-clients",
                                         "max-request-size",  "max-arguments",    "client-buffer-limit",
                                         "total-buffer-limit"};
    for (struct slice word; slice_split(&words, ' ', &word);)
        for (size_t i = 0; i < COUNT_OF(limits); i++)
            if (slice_is(word, limits[i]))
                return true;
    return false;
}

/* LPUSH is among them because a captured one is read by the proxy. */
static bool is_for_the_proxy(struct slice line)
{
    struct slice name;
    return slice_split(&line, ' ', &name) &&
           (slice_is(name, "LCN") || slice_is(name, "TIMEOUT") || slice_is(name, "LPUSH") ||
            (slice_is(name, "PROXY") && !names_a_limit(line)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    if (!proxy_socket)
        start_servers();
    struct conversation conversation = connect_to(proxy_socket);
    set_the_scene(&conversation, data[0]);
    struct slice lines = {(const char *)data + 1, size - 1}, line;
    while (slice_split(&lines, '\n', &line))
        if (is_for_the_proxy(line))
            say(&conversation, line);
    if (data[0] & STATE_IN_TRANSACTION)
        say(&conversation, SLICE("EXEC"));
    check_replies_and_close(&conversation);
    return 0;
}
