/* calendar.c: a calendar's ticks in its time zone.
 *
 * When the clocks change, an expression that names its hours keeps to the wall clock: a time that is skipped
 * fires at the end of the gap, and one that is repeated fires the first time only. An expression for every
 * hour follows elapsed time instead, and fires whenever the clocks show a time that fits. */
#include "tasks/calendar.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uthash.h>

#define DEFAULT_ZONE SLICE("UTC")

enum {
    LONGEST_ZONE = 64,
    DAY = 86400,
};

/* Zones */

/* A zone is read once, and again only when its file changes, so an update of tzdata needs no restart. */
struct zone {
    char *path;
    struct stat file;
    GTimeZone *rules;
    UT_hash_handle hh;
};

static struct zone *zones;

/* The name becomes part of a path. The capital keeps out files that are no zones, such as `localtime`. */
static bool is_zone_name(struct slice name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum((unsigned char)name.data[i]) && (name.data[i] == '\0' || !strchr("/_+-", name.data[i])))
            return false;
    return name.size > 0 && name.size <= LONGEST_ZONE && isupper((unsigned char)name.data[0]);
}

/* The folder has other files too, and GLib does not say why it failed. Returns an errno or 0. */
static int read_zone(struct zone *zone)
{
    int file = open(zone->path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    char magic[4];
    bool is_zone =
        read(file, magic, sizeof magic) == sizeof magic && memcmp(magic, "TZif", sizeof magic) == 0;
    close(file);
    zone->rules = is_zone ? g_time_zone_new_identifier(zone->path) : NULL;
    return zone->rules ? 0 : ENOENT;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size && a->st_mtime == b->st_mtime;
}

/* Returns an errno or 0. */
static int load_zone(const char *path, GTimeZone **rules)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return errno;
    struct zone *zone = NULL;
    HASH_FIND_STR(zones, path, zone);
    if (!zone) {
        zone = alloc_zeroed(sizeof *zone);
        zone->path = alloc_printf("%s", path);
        HASH_ADD_KEYPTR(hh, zones, zone->path, strlen(path), zone);
    }
    if (zone->rules && !is_same_file(&zone->file, &file)) {
        g_time_zone_unref(zone->rules);
        zone->rules = NULL;
    }
    zone->file = file;
    int problem = zone->rules ? 0 : read_zone(zone);
    *rules = zone->rules;
    return problem;
}

/* Leaves `rules` NULL for UTC, which needs no tzdata. */
static enum calendar_result find_zone(struct slice name, GTimeZone **rules, struct buffer *error)
{
    if (!name.data || slice_equal(name, DEFAULT_ZONE))
        return CALENDAR_FOUND;
    const char *folder = getenv("TZDIR");
    char *relative =
        alloc_printf("%s/%.*s", folder && *folder ? folder : "/usr/share/zoneinfo", SLICE_SHOWN(name));
    char *path = g_canonicalize_filename(relative, NULL);
    int problem = is_zone_name(name) ? load_zone(path, rules) : ENOENT;
    g_free(path);
    free(relative);
    if (problem == 0)
        return CALENDAR_FOUND;
    if (problem != ENOENT && problem != ENOTDIR) {
        buffer_printf(error, "ERR cannot read the time zone '%.*s': %s", SLICE_SHOWN(name),
                      strerror(problem));
        return CALENDAR_UNREADABLE;
    }
    buffer_printf(error,
                  "ERR unknown time zone '%.*s': TZ takes an IANA name, such as Europe/Paris, that the "
                  "proxy's tzdata has",
                  SLICE_SHOWN(name));
    return CALENDAR_INVALID;
}

/* Ticks */

/* Zones keep one offset through each of their numbered intervals. */
static int interval_at(GTimeZone *zone, int64_t instant)
{
    return g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, instant);
}

static int64_t offset_at(GTimeZone *zone, int64_t instant)
{
    return g_time_zone_get_offset(zone, interval_at(zone, instant));
}

/* The first instant after `early` that is in another interval, as `late` is. */
static int64_t change_between(GTimeZone *zone, int64_t early, int64_t late)
{
    int interval = interval_at(zone, early);
    while (late - early > 1) {
        int64_t middle = early + (late - early) / 2;
        *(interval_at(zone, middle) == interval ? &early : &late) = middle;
    }
    return late;
}

/* The first instant at which the zone's clocks show this wall time or a later one. */
static int64_t instant_of(GTimeZone *zone, int64_t wall)
{
    int64_t by_old_offset = wall - offset_at(zone, wall - DAY);
    if (by_old_offset + offset_at(zone, by_old_offset) == wall)
        return by_old_offset;
    int64_t by_new_offset = wall - offset_at(zone, wall + DAY);
    bool is_in_gap = by_new_offset + offset_at(zone, by_new_offset) != wall;
    return is_in_gap ? change_between(zone, by_new_offset, by_old_offset) : by_new_offset;
}

static int64_t next_by_wall_clock(const struct cron *cron, GTimeZone *zone, int64_t after)
{
    /* While an hour is repeated, its wall times have had their turn already. */
    int64_t wall = after + offset_at(zone, after), tick = after;
    while (tick <= after) {
        wall = cron_next(cron, wall + 1);
        tick = instant_of(zone, wall);
    }
    return tick;
}

static int64_t next_by_elapsed_time(const struct cron *cron, GTimeZone *zone, int64_t after)
{
    for (int64_t from = after + 1;;) {
        int64_t offset = offset_at(zone, from), tick = cron_next(cron, from + offset) - offset;
        if (interval_at(zone, tick) == interval_at(zone, from))
            return tick;
        from = change_between(zone, from, tick);
    }
}

enum calendar_result calendar_next_tick(const struct calendar *calendar, int64_t after_ms, int64_t *tick_ms,
                                        struct buffer *error)
{
    struct cron cron;
    struct buffer cause = {0};
    if (!cron_parse(calendar->expression, calendar->is_stored, &cron, &cause)) {
        buffer_printf(error, "ERR the CRON expression '%.*s' ", SLICE_SHOWN(calendar->expression));
        buffer_move(error, &cause);
        return CALENDAR_INVALID;
    }
    GTimeZone *zone = NULL;
    enum calendar_result result = find_zone(calendar->zone, &zone, error);
    if (result != CALENDAR_FOUND)
        return result;
    int64_t after = after_ms / 1000;
    if (!zone)
        *tick_ms = cron_next(&cron, after + 1) * 1000;
    else
        *tick_ms =
            (cron_fits_every_hour(&cron) ? next_by_elapsed_time : next_by_wall_clock)(&cron, zone, after) *
            1000;
    return CALENDAR_FOUND;
}

static struct slice skip_spaces(struct slice text)
{
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = slice_from(text, 1);
    return text;
}

bool calendar_settle_zone(struct calendar *calendar, struct buffer *error)
{
    struct slice rest = skip_spaces(calendar->expression);
    if (slice_take_prefix(&rest, "CRON_TZ=") || slice_take_prefix(&rest, "TZ=")) {
        struct slice zone = {rest.data, 0};
        while (zone.size < rest.size && !isspace((unsigned char)rest.data[zone.size]))
            zone.size++;
        if (calendar->zone.data && !slice_equal(zone, calendar->zone)) {
            buffer_printf(error, "ERR CRON_TZ= names '%.*s' and TZ names '%.*s'; give one of them",
                          SLICE_SHOWN(zone), SLICE_SHOWN(calendar->zone));
            return false;
        }
        calendar->zone = zone;
        calendar->expression = skip_spaces(slice_from(rest, zone.size));
    }
    if (!calendar->zone.data)
        calendar->zone = DEFAULT_ZONE;
    return true;
}
