/* log.h: one line an event, on stderr. Each place in the code has a budget of lines, so that an outage
 * cannot flood the log; its next line says how many were left out. Users' text is safe to pass. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

enum log_level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARNING,
    LEVEL_ERROR,
};

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
};

struct log_site {
    int64_t window_start_us;
    unsigned written;
    unsigned left_out;
};

extern const char *const log_level_names[];
extern const char *const log_format_names[];
extern enum log_level log_threshold;
extern enum log_format log_format;

void log_write(struct log_site *site, enum log_level level, const char *format, ...) PRINTF_LIKE(3);

#define LOG_AT(level, ...)                                                                                   \
    do {                                                                                                     \
        static struct log_site log_site;                                                                     \
        if ((level) >= log_threshold)                                                                        \
            log_write(&log_site, level, __VA_ARGS__);                                                        \
    } while (0)

#define log_debug(...) LOG_AT(LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) LOG_AT(LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) LOG_AT(LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) LOG_AT(LEVEL_ERROR, __VA_ARGS__)
