/* calendar.c: libc reads one zone at a time, which the variable TZ names, so that is set for each search.
 * Nothing else in the proxy uses local time. */
#include "tasks/calendar.h"

#include "tasks/cron.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    LONGEST_ZONE = 64,
    DAY = 86400,
};

/* The name becomes part of a path. The capital keeps out files that are no IANA zones, such as `localtime`.
 */
static bool is_zone_name(struct slice zone)
{
    for (size_t i = 0; i < zone.size; i++)
        if (!isalnum((unsigned char)zone.data[i]) && (zone.data[i] == '\0' || !strchr("/_+-", zone.data[i])))
            return false;
    return zone.size > 0 && zone.size <= LONGEST_ZONE && isupper((unsigned char)zone.data[0]);
}

/* libc takes a zone that it cannot read for UTC, without a word, so we try first. Returns an errno or 0. */
static int check_zone_file(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    char magic[4];
    bool is_zone =
        read(file, magic, sizeof magic) == sizeof magic && memcmp(magic, "TZif", sizeof magic) == 0;
    close(file);
    return is_zone ? 0 : ENOENT;
}

static void set_tz(const char *value)
{
    setenv("TZ", value, 1);
    tzset();
}

/* Going by way of UTC makes libc read the file again, so an update of the database needs no restart. */
static enum calendar_result enter_zone(struct slice zone, struct buffer *error)
{
    set_tz("UTC0");
    if (slice_equal(zone, CALENDAR_DEFAULT_ZONE))
        return CALENDAR_FOUND;
    const char *folder = getenv("TZDIR") ? getenv("TZDIR") : "/usr/share/zoneinfo";
    char *path = alloc_printf("%s/%.*s", folder, SLICE_SHOWN(zone));
    int problem = is_zone_name(zone) ? check_zone_file(path) : ENOENT;
    bool unknown = problem == ENOENT || problem == ENOTDIR;
    if (problem == 0)
        set_tz(path);
    else if (unknown)
        buffer_printf(error,
                      "ERR unknown time zone '%.*s': TZ takes an IANA name, such as Europe/Paris, that "
                      "the proxy's tzdata has",
                      SLICE_SHOWN(zone));
    else
        buffer_printf(error, "ERR cannot read the time zone '%.*s': %s", SLICE_SHOWN(zone),
                      strerror(problem));
    free(path);
    return problem == 0 ? CALENDAR_FOUND : unknown ? CALENDAR_INVALID : CALENDAR_UNREADABLE;
}

static int64_t wall_at(int64_t instant)
{
    struct tm local;
    localtime_r(&(time_t){instant}, &local);
    return instant + local.tm_gmtoff;
}

/* The first instant at which the zone's clocks show this wall time or a later one. */
static int64_t instant_of(int64_t wall)
{
    int64_t by_old_offset = wall - (wall_at(wall - DAY) - (wall - DAY));
    if (wall_at(by_old_offset) == wall)
        return by_old_offset;
    int64_t early = wall - (wall_at(wall + DAY) - (wall + DAY));
    if (wall_at(early) == wall)
        return early;
    /* The wall time is in a gap, which begins between the two. */
    int64_t late = by_old_offset;
    while (late - early > 1) {
        int64_t middle = early + (late - early) / 2;
        *(wall_at(middle) < wall ? &early : &late) = middle;
    }
    return late;
}

enum calendar_result calendar_next_tick(struct slice expression, struct slice zone, int64_t after_ms,
                                        int64_t *tick_ms, struct buffer *error)
{
    struct cron cron;
    struct buffer cause = {0};
    if (!cron_parse(expression, &cron, &cause)) {
        buffer_printf(error, "ERR the CRON expression '%.*s' ", SLICE_SHOWN(expression));
        buffer_move(error, &cause);
        return CALENDAR_INVALID;
    }
    enum calendar_result result = enter_zone(zone, error);
    if (result != CALENDAR_FOUND)
        return result;

    /* While an hour is repeated, its wall times have had their turn already. */
    int64_t after = after_ms / 1000, wall = wall_at(after), tick = after;
    while (tick <= after) {
        wall = cron_next(&cron, wall + 1);
        tick = instant_of(wall);
    }
    *tick_ms = tick * 1000;
    return CALENDAR_FOUND;
}
