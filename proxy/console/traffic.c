/* traffic.c: PROXY TRAFFIC. The proxy keeps the last minutes, so that a chart has them as soon as it opens.
 */
#include "console/console.h"

#include "base/metrics.h"
#include "resp/value.h"
#include "stamp/metrics.h"
#include "upstream/facts.h"
#include "upstream/topology.h"
#include "verb/verb.h"

#include <math.h>
#include <sys/param.h>

enum {
    SAMPLES = 300,
};

enum series {
    SERIES_COMMANDS,
    SERIES_WRITES,
    SERIES_REDIS,
    SERIES_COUNT,
};

static const char *const series_names[SERIES_COUNT] = {"commands", "writes", "redis"};

static int64_t rates[SAMPLES][SERIES_COUNT]; /* a ring */
static size_t samples_taken;

static int64_t rate_of_redis(void)
{
    int64_t rate = 0;
    for (size_t i = 0; i < topology_master_count() && facts.reachable; i++)
        rate += info_integer(facts_of(topology_master(i))->info, "instantaneous_ops_per_sec");
    return rate;
}

void traffic_sample(void)
{
    static uint64_t last_commands, last_writes;
    static int64_t last_us;
    double seconds = (double)(loop_now_us() - last_us) / SECOND_US;
    int64_t *rate = rates[samples_taken++ % SAMPLES];
    rate[SERIES_COMMANDS] = llround((double)(stats.commands_total - last_commands) / seconds);
    rate[SERIES_WRITES] = llround((double)(stamp_stats.writes_stamped - last_writes) / seconds);
    rate[SERIES_REDIS] = rate_of_redis();
    last_commands = stats.commands_total;
    last_writes = stamp_stats.writes_stamped;
    last_us = loop_now_us();
}

static void proxy_traffic(struct request *request)
{
    size_t count = MIN(samples_taken, SAMPLES);
    resp_map(&request->reply, request->protocol, SERIES_COUNT);
    for (size_t series = 0; series < SERIES_COUNT; series++) {
        resp_bulk_text(&request->reply, series_names[series]);
        resp_array(&request->reply, count);
        for (size_t i = samples_taken - count; i < samples_taken; i++)
            resp_integer(&request->reply, rates[i % SAMPLES][series]);
    }
    request_finish(request);
}

void traffic_start(void)
{
    static const struct subcommand row = {
        "TRAFFIC",
        proxy_traffic,
        VERB_WITHOUT_REDIS | VERB_READONLY,
        NEEDS_INFO,
        NULL,
        "Return the commands in each second of the last five minutes, at this proxy and in Redis."};
    verb_add("PROXY", &row, 1);
}
