/* load.c: the loads that redis-benchmark cannot make, reported as a line of its CSV.
 *     load PORT transaction|stamping|set CLIENTS OPERATIONS KEYS VALUE-SIZE
 * `transaction` sends MULTI, three SETs and EXEC at once. `stamping` is an application that keeps its own
 * stamps: INCR, SET and SET, each awaited. `set` is the same application once the proxy stamps for it. */
#include "resp/reply_framer.h"
#include "resp/writer.h"

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

struct user {
    int socket;
    int trips_made;
    int replies_owed;
    long key;
    int64_t number; /* the last integer reply */
    double started_ms;
    struct buffer input;
};

static struct {
    bool transactions, stamping;
    long operations, started, finished, keys;
    struct slice value;
    double *latencies_ms;
} run;

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void add_set(struct buffer *out, const char *prefix, long key, struct slice value)
{
    char name[64];
    (void)snprintf(name, sizeof name, "%skey:%012ld", prefix, key);
    resp_command(out, (struct args){(struct slice[]){SLICE("SET"), slice_of(name), value}, 3});
}

/* Encodes the user's next round trip, and returns how many replies it brings. */
static int encode_trip(const struct user *user, struct buffer *out)
{
    if (run.transactions) {
        resp_command(out, (struct args){&SLICE("MULTI"), 1});
        for (int i = 0; i < 3; i++)
            add_set(out, "", random() % run.keys, run.value);
        resp_command(out, (struct args){&SLICE("EXEC"), 1});
        return 5;
    }
    char number[24];
    if (user->trips_made == 0 && run.stamping)
        resp_command(out, (struct args){(struct slice[]){SLICE("INCR"), SLICE("lcn:counter")}, 2});
    else if (user->trips_made < 2)
        add_set(out, "", user->key, run.value);
    else
        add_set(out, "lcn:", user->key, (struct slice){number, (size_t)sprintf(number, "%ld", user->number)});
    return 1;
}

static void send_trip(struct user *user)
{
    if (user->trips_made == 0) {
        if (run.started++ >= run.operations)
            return;
        user->key = random() % run.keys;
        user->started_ms = now_ms();
    }
    struct buffer out = {0};
    user->replies_owed = encode_trip(user, &out);
    if (write(user->socket, buffer_slice(&out).data, buffer_size(&out)) != (ssize_t)buffer_size(&out))
        err(1, "write");
    buffer_free(&out);
}

static void receive(struct user *user)
{
    ssize_t size = read(user->socket, buffer_reserve(&user->input, 1024), 1024);
    if (size <= 0)
        errx(1, "the connection was lost");
    user->input.end += (size_t)size;
    struct slice rest = buffer_slice(&user->input);
    for (struct slice reply; frame_next(&rest, &reply); user->replies_owed--) {
        if (frame_is_error(reply))
            errx(1, "%.*s", SLICE_SHOWN(reply));
        if (reply.data[0] == ':')
            user->number = frame_integer(reply);
    }
    buffer_consume(&user->input, buffer_size(&user->input) - rest.size);
    if (user->replies_owed > 0)
        return;
    if (++user->trips_made == (run.stamping ? 3 : 1)) {
        run.latencies_ms[run.finished++] = now_ms() - user->started_ms;
        user->trips_made = 0;
    }
    send_trip(user);
}

static void connect_user(struct user *user, long port, int poller)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    user->socket = socket(AF_INET, SOCK_STREAM, 0);
    if (user->socket < 0 || connect(user->socket, (struct sockaddr *)&address, sizeof address) ||
        setsockopt(user->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
        epoll_ctl(poller, EPOLL_CTL_ADD, user->socket, &(struct epoll_event){EPOLLIN, {user}}))
        err(1, "connect");
}

static int compare_latencies(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void drive(long port, long clients)
{
    int poller = epoll_create1(0);
    struct user *users = alloc_zeroed((size_t)clients * sizeof *users);
    for (long i = 0; i < clients; i++)
        connect_user(&users[i], port, poller);
    double started_ms = now_ms();
    for (long i = 0; i < clients; i++)
        send_trip(&users[i]);
    while (run.finished < run.operations) {
        struct epoll_event ready[256];
        int count = epoll_wait(poller, ready, COUNT_OF(ready), -1);
        for (int i = 0; i < count; i++)
            receive(ready[i].data.ptr);
    }
    double rate = (double)run.operations / (now_ms() - started_ms) * 1e3;
    qsort(run.latencies_ms, (size_t)run.operations, sizeof(double), compare_latencies);
    printf("rps,p50_latency_ms,p99_latency_ms\n%f,%f,%f\n", rate, run.latencies_ms[run.operations / 2],
           run.latencies_ms[run.operations * 99 / 100]);
    free(users);
}

static long positive(const char *text)
{
    int64_t number;
    if (!slice_to_integer(slice_of(text), &number) || number <= 0)
        errx(2, "'%s' is not a positive number", text);
    return number;
}

int main(int argc, char **argv)
{
    if (argc != 7)
        errx(2, "usage: load PORT transaction|stamping|set CLIENTS OPERATIONS KEYS VALUE-SIZE");
    size_t size = (size_t)positive(argv[6]);
    run.transactions = strcmp(argv[2], "transaction") == 0;
    run.stamping = strcmp(argv[2], "stamping") == 0;
    run.operations = positive(argv[4]);
    run.keys = positive(argv[5]);
    run.value = (struct slice){memset(alloc_zeroed(size), 'x', size), size};
    run.latencies_ms = alloc_zeroed((size_t)run.operations * sizeof(double));
    drive(positive(argv[1]), positive(argv[3]));
    return 0;
}
