#include "admin/endpoint.h"

#include "admin/prometheus.h"
#include "admin/verdict.h"
#include "net/http.h"
#include "settings/settings.h"

#include <stdlib.h>

static void send_metrics(void *request, const struct task_counts *counts)
{
    struct buffer body = {0};
    prometheus_write(counts, &body);
    http_respond(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &body);
}

static void send_health(struct evhttp_request *request)
{
    char *problems = verdict_problems();
    http_respond_text(request, problems ? HTTP_SERVUNAVAIL : HTTP_OK, problems ? problems : "ok");
    free(problems);
}

static void handle(struct evhttp_request *request)
{
    struct slice path = http_path(request);
    if (slice_equal(path, SLICE("/metrics")))
        task_counts_read(true, send_metrics, request);
    else if (slice_equal(path, SLICE("/healthz")))
        send_health(request);
    else if (slice_equal(path, SLICE("/livez")))
        http_respond_text(request, HTTP_OK, "ok");
    else
        http_respond_text(request, HTTP_NOTFOUND, "This port serves /metrics, /healthz and /livez.");
}

bool endpoint_start(void)
{
    static struct http_server server = {.handle = handle};
    return settings->metrics.count == 0 || http_serve(&server, &settings->metrics);
}
