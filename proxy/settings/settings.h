/* settings.h: the settings in force. A change replaces them whole, so read `settings` afresh each time and
 * copy whatever must outlive the current callback. */
#pragma once

#include "base/log.h"
#include "settings/address.h"
#include "settings/rule.h"
#include "settings/units.h"

enum auto_switch {
    SWITCH_AUTO,
    SWITCH_YES,
    SWITCH_NO,
};

struct announcement {
    enum auto_switch mode;
    struct address address; /* with SWITCH_YES, and never a socket's path */
};

struct replica_choice {
    bool is_chosen; /* else they are those that Redis lists */
    struct address_list addresses;
};

/* A file or secret that is not set is NULL. */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there is only one, and its order is for readers.
struct settings {
    struct address_list listen;
    struct address_list tls_listen;
    bool reuse_port;
    bool busy_poll;
    struct address_list metrics; /* at most one */
    struct address_list console; /* likewise */
    struct announcement cluster_announce;
    enum auto_switch protected_mode;
    enum log_level log_level;
    enum log_format log_format;
    int64_t slowlog_slower_than_ms;
    int64_t shutdown_timeout_ms;

    struct upstream_setting upstream;
    char *upstream_user; /* this and the next two are already worked into `upstream` */
    char *upstream_password;
    char *upstream_password_file;
    char *sentinel_user;
    char *sentinel_password; /* may come from the file */
    char *sentinel_password_file;
    bool share_connections;
    int64_t max_idle_connections;
    int64_t connect_timeout_ms;
    int64_t upstream_wait_ms;
    int64_t upstream_timeout_ms; /* 0 waits for ever */

    char *tls_cert_file;
    char *tls_key_file;
    char *tls_ca_cert_file; /* if set, clients must show a certificate that it signed */
    bool upstream_tls;      /* also set by rediss:// */
    bool upstream_tls_verify;
    char *upstream_tls_server_name;
    char *upstream_tls_ca_cert_file; /* if not set, the system's */
    char *upstream_tls_cert_file;
    char *upstream_tls_key_file;

    int64_t max_clients;
    int64_t max_request_size;
    int64_t max_arguments;
    int64_t pre_auth_max_arguments;
    int64_t pre_auth_max_argument_size;
    int64_t client_buffer_limit;
    int64_t subscriber_buffer_limit;
    int64_t total_buffer_limit;

    struct args no_stamp; /* glob patterns */
    struct stamp_limit stamp_memory_limit;
    int64_t stamp_pack_after_ms;
    struct args observe;          /* prefixes without their final *, which may be empty, repeat or overlap */
    int64_t changes_retention_ms; /* 0 is off */
    int64_t changes_max_memory;

    struct rule_list sweep;
    bool sweep_dryrun;
    struct limit sweep_max_deletes; /* keys, or a share of a database's keys */
    int64_t sweep_hold_after_ms;    /* 0 is off */
    struct replica_choice sweep_replicas;
    char *sweep_log;
    int64_t sweep_interval_ms;
    int64_t sweep_time_percent;
    char *state_dir;
    char *sweep_archive; /* "auto", "none" or a path */
    int64_t sweep_archive_retention_ms;
    int64_t sweep_archive_max_key_size;

    struct slice timeout_queue;
    struct args timeout_captures;
    int64_t timeout_max_payload;
    bool timeout_dispatch;
    bool timeout_allow_eviction;
};

extern const struct settings *settings;

enum run_mode {
    RUN_SERVE,
    RUN_CHECK,
    RUN_PURGE,
    RUN_RESTORE,
};

/* Reads the command line, the environment and the file. Exits after --help or --version.
 * `mode_words` are those of --restore, from the flag's name on. */
MUST_CHECK bool settings_load(int argc, char **argv, enum run_mode *mode, struct args *mode_words,
                              struct buffer *error);

/* Reads the file again, and applies the environment and the flags over it. On failure nothing changes and
 * `error` says why. */
MUST_CHECK bool settings_reload(struct buffer *error);

/* Changes settings, given as names and values in turn: all of them, or none and `error` says why. */
MUST_CHECK bool settings_change(struct args pairs, struct buffer *error);

/* Removes the `never` rules with this pattern that settings_change added, which a reload keeps. Returns
 * whether there were any. */
bool settings_drop_protection(struct slice pattern);

/* Registers a check that settings must pass before they take effect, such as loading their certificates. */
void settings_add_check(bool (*check)(const struct settings *candidate, struct buffer *error));

/* Registers a function to call after every change. */
void settings_on_change(void (*changed)(void));
