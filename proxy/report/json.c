/* json.c: the report for programs. docs/sweeping.md lists the fields. */
#include "base/text.h"
#include "report/findings.h"

#include <jansson.h>
#include <stdlib.h>

/* JSON cannot hold other bytes than UTF-8, so they are spelled \xNN. */
static json_t *text_of(struct slice bytes)
{
    if (utf8_is_valid(bytes))
        return json_stringn(bytes.data, bytes.size);
    struct buffer text = {0};
    buffer_append_printable(&text, bytes);
    json_t *string = json_stringn(buffer_slice(&text).data, buffer_size(&text));
    buffer_free(&text);
    return string;
}

static json_t *lines_of(struct slice text)
{
    json_t *lines = json_array();
    for (struct slice line; slice_split(&text, '\n', &line);)
        json_array_append_new(lines, text_of(line));
    return lines;
}

static json_t *amount_of(struct amount amount)
{
    return json_pack("{sI sI}", "keys", (json_int_t)amount.keys, "bytes", (json_int_t)amount.bytes);
}

static json_t *known(int64_t number)
{
    return number < 0 ? json_null() : json_integer(number);
}

static json_t *bands_of(const struct amount *by_band)
{
    json_t *list = json_array();
    for (size_t band = 0; band <= BAND_UNKNOWN; band++) {
        if (by_band[band].keys == 0)
            continue;
        bool is_known = band != BAND_UNKNOWN;
        int64_t from_seconds = band > 0 ? bands[band - 1].under_seconds : 0;
        json_t *entry = json_pack("{ss so}", "band", is_known ? bands[band].label : "unknown", "from_seconds",
                                  known(is_known ? from_seconds : -1));
        json_object_update_new(entry, amount_of(by_band[band]));
        json_array_append_new(list, entry);
    }
    return list;
}

/* Adds the tally's fields to the object, and returns that. */
static json_t *with_tally(json_t *object, const struct tally *tally)
{
    json_t *types = json_object();
    for (size_t type = 0; type < TYPE_COUNT; type++)
        if (tally->by_type[type].keys > 0)
            json_object_set_new(types, key_type_names[type], amount_of(tally->by_type[type]));
    json_object_update_new(object, amount_of(tally->all));
    json_object_update_new(object, json_pack("{so so so so so so so}", "types", types, "without_ttl",
                                             amount_of(tally->without_ttl), "unstamped",
                                             amount_of(tally->by_age[BAND_UNKNOWN]), "unused_30_days",
                                             amount_of(tally_stale(tally)), "rules_would_free",
                                             amount_of(tally->rules_would_free), "age",
                                             bands_of(tally->by_age), "idle", bands_of(tally->by_idle)));
    return object;
}

static json_t *families_of(const struct family_rows *rows)
{
    json_t *list = json_array();
    ARRAY_FOREACH (const struct family_row, row, rows->at, rows->count)
        json_array_append_new(
            list, with_tally(json_pack("{ss sb}", "pattern", row->family.glob, "overlaps", row->overlaps),
                             &row->tally));
    return list;
}

static json_t *largest_of(const struct findings *findings)
{
    json_t *list = json_array();
    ARRAY_FOREACH (const struct large_key, key, findings->largest, findings->largest_count) {
        const struct measurement *found = &key->measurement;
        json_array_append_new(
            list, json_pack("{so sb ss sI sb so so}", "key", text_of(large_key_name(key)), "truncated",
                            key->name_size > LONGEST_NAME_SHOWN, "type", key_type_names[found->type], "bytes",
                            (json_int_t)found->bytes, "has_ttl", found->has_ttl, "age_seconds",
                            known(found->age_seconds), "idle_seconds", known(found->idle_seconds)));
    }
    return list;
}

/* No queue needs a rule, but programs read that field. */
static json_t *queues_of(const struct findings *findings)
{
    json_t *list = json_array();
    for (size_t i = 0; i < findings->queue_system_count; i++) {
        const struct queue_system *system = &findings->queue_systems[i];
        json_t *entry =
            json_pack("{ss ss s[]}", "system", system->name, "warning", QUEUES_WARNING, "rules_to_add");
        json_object_update_new(entry, amount_of(system->amount));
        json_array_append_new(list, entry);
    }
    return list;
}

static json_t *databases_of(const struct findings *findings)
{
    json_t *list = json_array();
    for (size_t i = 0; i < findings->database_count; i++) {
        const struct other_database *other = &findings->databases[i];
        json_array_append_new(list, json_pack("{si sI sI}", "db", other->db, "keys", (json_int_t)other->keys,
                                              "keys_with_ttl", (json_int_t)other->expiring));
    }
    return list;
}

void findings_write_json(const struct findings *findings, struct buffer *out)
{
    struct buffer conditions = {0};
    conditions_format(&findings->conditions, &conditions);
    json_t *report =
        json_pack("{si sI so so}", "db", findings->db, "time", (json_int_t)(findings->now_ms / 1000), "match",
                  text_of(findings->match), "conditions", text_of(buffer_slice(&conditions)));
    with_tally(report, &findings->total);
    json_object_set_new(report, "families", families_of(&findings->rows));
    json_object_set_new(report, "others", with_tally(json_object(), &findings->rows.others));
    json_object_set_new(report, "largest", largest_of(findings));
    json_object_set_new(report, "job_queues", queues_of(findings));
    json_object_set_new(report, "other_databases", databases_of(findings));
    json_object_set_new(report, "used_memory", known(findings->used_memory ? findings->used_memory : -1));
    json_object_set_new(report, "maxmemory", known(findings->max_memory ? findings->max_memory : -1));
    json_object_set_new(report, "caveats", lines_of(buffer_slice(&findings->caveats)));

    /* As ASCII, no name can drive the terminal that this is printed on. */
    char *text = json_dumps(report, JSON_COMPACT | JSON_ENSURE_ASCII);
    buffer_printf(out, "%s\n", text);
    free(text);
    json_decref(report);
    buffer_free(&conditions);
}
