#include "settings/table.h"

#include <assert.h>
#include <ctype.h>
#include <sys/param.h>

#define AT(member) offsetof(struct settings, member)

/* A new row also needs a line in conf/lcnproxy.conf and in docs/settings.md; a test checks both. */
const struct setting setting_table[] = {
    {"listen", &kind_addresses, AT(listen), "127.0.0.1:6380", CHANGE_RESTART,
     .help = "Where clients connect: host:port, [::1]:port, unix:PATH or none. May repeat."},
    {"tls-listen", &kind_addresses, AT(tls_listen), NULL, CHANGE_RESTART,
     .help = "Where clients connect with TLS. May repeat."},
    {"reuse-port", &kind_switch, AT(reuse_port), "no", CHANGE_RESTART,
     .help = "Lets several proxies listen on one port, to use more cores."},
    {"busy-poll", &kind_switch, AT(busy_poll), "yes", CHANGE_LIVE,
     .help = "Stays awake between commands that follow closely, for lower latency at more CPU."},
    {"metrics", &kind_address, AT(metrics), NULL, CHANGE_RESTART,
     .help = "Where to serve /metrics, /healthz and /livez over HTTP."},
    {"console", &kind_address, AT(console), NULL, CHANGE_RESTART,
     .help = "Where to serve the web console. Off loopback it takes TLS, by tls-cert-file."},
    {"cluster-announce", &kind_announcement, AT(cluster_announce), "auto", CHANGE_LIVE,
     .help = "The one master that Cluster clients are told of; auto is the address that they came to."},
    {"protected-mode", &kind_auto_switch, AT(protected_mode), "auto", CHANGE_RELOAD,
     .help = "Refuses remote clients while the default user needs no password; auto does as Redis does."},
    {"loglevel", &kind_log_level, AT(log_level), "info", CHANGE_LIVE,
     .help = "The least that is logged: debug, info, warning or error."},
    {"log-format", &kind_log_format, AT(log_format), "text", CHANGE_LIVE,
     .help = "With json, each line of the log is an object with time, level and message."},
    {"slowlog-slower-than", &kind_duration, AT(slowlog_slower_than_ms), "10ms", CHANGE_LIVE,
     "Commands that take this long are kept for PROXY SLOWLOG; 0 keeps every command.", "0", "365d"},
    {"shutdown-timeout", &kind_duration, AT(shutdown_timeout_ms), "10s", CHANGE_LIVE,
     "How long commands in flight may take after SIGTERM.", "0", "1d"},

    {"upstream", &kind_upstream, AT(upstream), "127.0.0.1:6379", CHANGE_RESTART,
     .help = "The Redis server, one or more nodes of a Cluster, or the sentinels."},
    {"upstream-user", &kind_name, AT(upstream_user), NULL, CHANGE_RESTART,
     .help = "The Redis user for the proxy's own work, in place of the one in the URL."},
    {"upstream-password", &kind_secret, AT(upstream_password), NULL, CHANGE_RELOAD,
     .help = "That user's password, in place of the one in the URL."},
    {"upstream-password-file", &kind_file, AT(upstream_password_file), NULL, CHANGE_RELOAD,
     .help = "A file that holds that password, in place of any other."},
    {"sentinel-user", &kind_name, AT(sentinel_user), NULL, CHANGE_RELOAD,
     .help = "The user for signing in to the sentinels."},
    {"sentinel-password", &kind_secret, AT(sentinel_password), NULL, CHANGE_RELOAD,
     .help = "The password for signing in to the sentinels."},
    {"sentinel-password-file", &kind_file, AT(sentinel_password_file), NULL, CHANGE_RELOAD,
     .help = "A file that holds that password, in place of any other."},
    {"share-connections", &kind_switch, AT(share_connections), "yes", CHANGE_LIVE,
     .help = "With no, each client gets a Redis connection of its own."},
    {"max-idle-connections", &kind_number, AT(max_idle_connections), "256", CHANGE_LIVE,
     "How many idle connections to Redis are kept for reuse.", "0", "1000000"},
    {"connect-timeout", &kind_duration, AT(connect_timeout_ms), "3s", CHANGE_LIVE,
     "How long connecting to Redis may take.", "1ms", "1h"},
    {"upstream-wait", &kind_duration, AT(upstream_wait_ms), "5s", CHANGE_LIVE,
     "How long a command that has not been sent waits for Redis to come back.", "0", "1d"},
    {"upstream-timeout", &kind_duration, AT(upstream_timeout_ms), "30s", CHANGE_LIVE,
     "How long Redis may take over a command that does not block; 0 waits for ever.", "0", "1d"},

    {"tls-cert-file", &kind_file, AT(tls_cert_file), NULL, CHANGE_RELOAD,
     .help = "The certificate chain that clients are shown, as PEM."},
    {"tls-key-file", &kind_file, AT(tls_key_file), NULL, CHANGE_RELOAD, .help = "Its private key."},
    {"tls-ca-cert-file", &kind_file, AT(tls_ca_cert_file), NULL, CHANGE_RELOAD,
     .help = "If set, TLS clients must show a certificate that this authority signed."},
    {"upstream-tls", &kind_switch, AT(upstream_tls), "no", CHANGE_RESTART,
     .help = "Speaks TLS to Redis and the sentinels. A rediss:// upstream turns it on."},
    {"upstream-tls-verify", &kind_switch, AT(upstream_tls_verify), "yes", CHANGE_RELOAD,
     .help = "Checks Redis's certificate and host name."},
    {"upstream-tls-server-name", &kind_name, AT(upstream_tls_server_name), NULL, CHANGE_RELOAD,
     .help = "The name that a node known only by its IP address may show, if not the host in upstream."},
    {"upstream-tls-ca-cert-file", &kind_file, AT(upstream_tls_ca_cert_file), NULL, CHANGE_RELOAD,
     .help = "The authority that signed Redis's certificate, if not one of the system's."},
    {"upstream-tls-cert-file", &kind_file, AT(upstream_tls_cert_file), NULL, CHANGE_RELOAD,
     .help = "The certificate chain that Redis is shown, as PEM."},
    {"upstream-tls-key-file", &kind_file, AT(upstream_tls_key_file), NULL, CHANGE_RELOAD,
     .help = "Its private key."},

    {"max-clients", &kind_number, AT(max_clients), "20000", CHANGE_LIVE,
     "How many clients may be connected at once.", "1", "10000000"},
    {"max-request-size", &kind_size, AT(max_request_size), "1gb", CHANGE_LIVE,
     "The largest command that a client may send.", "1kb", "1024gb"},
    {"max-arguments", &kind_number, AT(max_arguments), "16777216", CHANGE_LIVE,
     "How many words a command may have.", "8", "2147483647"},
    /* These two stop at Redis's own limits, past which it would close the connection that checks credentials.
     */
    {"pre-auth-max-arguments", &kind_number, AT(pre_auth_max_arguments), "10", CHANGE_LIVE,
     "How many words a command may have before its client has signed in.", "7", "10"},
    {"pre-auth-max-argument-size", &kind_size, AT(pre_auth_max_argument_size), "16kb", CHANGE_LIVE,
     "The longest word that a client may send before it has signed in.", "64", "16kb"},
    {"client-buffer-limit", &kind_size, AT(client_buffer_limit), "256mb", CHANGE_LIVE,
     "The unsent replies that one client may pile up.", "1kb", "1024gb"},
    {"subscriber-buffer-limit", &kind_size, AT(subscriber_buffer_limit), "64mb", CHANGE_LIVE,
     "The unsent messages that one subscriber may pile up.", "1kb", "1024gb"},
    {"total-buffer-limit", &kind_size, AT(total_buffer_limit), "4gb", CHANGE_LIVE,
     "The memory that all buffers together may take.", "1mb", "1024gb"},

    {"no-stamp", &kind_patterns, AT(no_stamp), NULL, CHANGE_LIVE,
     .help = "Writes to matching keys take no number and leave no stamp. May repeat."},
    {"stamp-memory-limit", &kind_stamp_limit, AT(stamp_memory_limit), "auto", CHANGE_LIVE,
     .help = "Room that stamps may keep in a nearly full Redis. With auto they take only spare room; 0 is no "
             "limit."},
    {"stamp-pack-after", &kind_duration, AT(stamp_pack_after_ms), "1h", CHANGE_LIVE,
     "A stamp that old is packed into under 30 bytes; sooner when room is short.", "0", "3650d"},
    {"observe", &kind_prefixes, AT(observe), NULL, CHANGE_LIVE,
     .help = "Also stamps these keys when they change past the proxy, expire or are evicted. May repeat."},
    {"changes-retention", &kind_duration, AT(changes_retention_ms), "0", CHANGE_LIVE,
     "How long LCN CHANGES can look back; 0 keeps no history.", "0", "3650d"},
    {"changes-max-memory", &kind_size, AT(changes_max_memory), "64mb", CHANGE_LIVE,
     "The most that this history may take on a server; the oldest goes first.", "64kb", "1024gb"},

    {"sweep", &kind_rules, AT(sweep), NULL, CHANGE_LIVE,
     .help = "Deletes matching keys that meet all conditions, or with never protects them. May repeat."},
    {"sweep-interval", &kind_duration, AT(sweep_interval_ms), "60s", CHANGE_LIVE,
     "The pause between background passes.", "1ms", "365d"},
    {"sweep-time-percent", &kind_number, AT(sweep_time_percent), "10", CHANGE_LIVE,
     "The share of Redis's time that background passes may take.", "1", "100"},
    {"sweep-dryrun", &kind_switch, AT(sweep_dryrun), "no", CHANGE_LIVE,
     .help = "Background passes count and log what the rules would delete, and delete nothing."},
    {"sweep-max-deletes", &kind_count_limit, AT(sweep_max_deletes), NULL, CHANGE_LIVE,
     .help = "Once a pass has deleted this many of a database's keys, deleting stops until LCN RESUME."},
    {"sweep-hold-after", &kind_duration, AT(sweep_hold_after_ms), "1h", CHANGE_LIVE,
     "If rules are this long overdue, deleting stops until LCN RESUME; 0 turns that off.", "0", "3650d"},
    {"sweep-replicas", &kind_replicas, AT(sweep_replicas), "auto", CHANGE_LIVE,
     .help = "The replicas whose reads count for UNUSED-FOR; auto is those that Redis lists."},
    {"sweep-log", &kind_file, AT(sweep_log), NULL, CHANGE_RELOAD,
     .help = "One JSON line for each deleted key is appended here."},
    {"state-dir", &kind_file, AT(state_dir), NULL, CHANGE_RELOAD,
     .help = "The folder for the archive; unless set, $STATE_DIRECTORY or lcnproxy in the XDG state folder."},
    {"sweep-archive", &kind_file, AT(sweep_archive), "auto", CHANGE_RELOAD,
     .help = "Where each key is copied before it is deleted: auto (in state-dir), one file, or none."},
    {"sweep-archive-retention", &kind_duration, AT(sweep_archive_retention_ms), "30d", CHANGE_LIVE,
     "Archive files are removed after this long.", "1s", "3650d"},
    {"sweep-archive-max-key-size", &kind_size, AT(sweep_archive_max_key_size), "64mb", CHANGE_LIVE,
     "With an archive, larger keys are kept rather than archived and deleted.", "1", "512mb"},

    {"timeout-queue", &kind_key, AT(timeout_queue), "timeout-task-list", CHANGE_LIVE,
     .help = "The list that tasks go to unless they name another."},
    {"timeout-capture", &kind_keys, AT(timeout_captures), NULL, CHANGE_LIVE,
     .help =
         "JSON objects with an id and a ttl that are pushed to this list are held until then. May repeat."},
    {"timeout-max-payload", &kind_size, AT(timeout_max_payload), "1mb", CHANGE_LIVE,
     "The largest payload that a task may carry.", "1", "64mb"},
    {"timeout-dispatch", &kind_switch, AT(timeout_dispatch), "yes", CHANGE_LIVE,
     .help = "With no, this proxy delivers no tasks, and they wait in Redis."},
    {"timeout-allow-eviction", &kind_switch, AT(timeout_allow_eviction), "no", CHANGE_LIVE,
     .help = "With yes, tasks are accepted although Redis may evict them before they fire."},
};

const size_t setting_count = COUNT_OF(setting_table);
static_assert(COUNT_OF(setting_table) <= SETTINGS_AT_MOST, "raise SETTINGS_AT_MOST");

const struct setting *setting_find(struct slice name)
{
    for (size_t i = 0; i < setting_count; i++) {
        if (slice_is(name, setting_table[i].name))
            return &setting_table[i];
    }
    return NULL;
}

/* How many letters must be added, dropped or replaced to turn one into the other. */
static size_t distance(struct slice typed, const char *name)
{
    size_t row[64] = {0}, size = MIN(strlen(name), COUNT_OF(row) - 1);
    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (size_t i = 0; i < typed.size; i++) {
        int letter = typed.data[i] == '_' ? '-' : tolower((unsigned char)typed.data[i]);
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            size_t replaced = diagonal + (letter != name[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[size];
}

const struct setting *setting_nearest(struct slice name, size_t most_edits)
{
    const struct setting *best = NULL;
    name.size = MIN(name.size, 64);
    for (size_t i = 0, least = most_edits + 1; i < setting_count; i++) {
        size_t edits = distance(name, setting_table[i].name);
        if (edits < least) {
            least = edits;
            best = &setting_table[i];
        }
    }
    return best;
}

void setting_suggest(struct slice name, struct buffer *out)
{
    if (slice_is(name, "port") || slice_is(name, "bind"))
        name = SLICE("listen");
    const struct setting *meant = setting_nearest(name, MIN(name.size, 64) / 3 + 1);
    if (meant)
        buffer_printf(out, "; did you mean '%s'?", meant->name);
}
