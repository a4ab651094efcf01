#include "tasks/element.h"

#include <jansson.h>
#include <math.h>

/* Reading integers as doubles keeps jansson from refusing an object for an unsigned 64-bit number in it. */
#define DECODE_FLAGS (JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL)
#define EXACT_BELOW 0x1p53

/* Takes the next name or value of an object known to be valid, and the punctuation before it. */
static json_t *take_token(struct slice *rest, struct slice *text)
{
    while (rest->size > 0 && strchr(",: \t\r\n", rest->data[0]))
        *rest = slice_from(*rest, 1);
    json_error_t end;
    json_t *token =
        json_loadb(rest->data, rest->size, DECODE_FLAGS | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &end);
    *text = (struct slice){rest->data, token ? (size_t)end.position : 0};
    *rest = slice_from(*rest, text->size);
    return token;
}

/* The id as the producer wrote it, for a number that a double does not hold exactly. */
static struct slice id_as_written(struct slice object)
{
    struct slice before, text, id = SLICE("");
    slice_split(&object, '{', &before);
    for (json_t *name; (name = take_token(&object, &text)); json_decref(name)) {
        json_decref(take_token(&object, &text));
        if (json_is_string(name) && strcmp(json_string_value(name), "id") == 0)
            id = text;
    }
    return id;
}

static void write_id(struct buffer *out, const json_t *id, struct slice element)
{
    double number = json_number_value(id);
    if (json_is_string(id))
        buffer_append(out, (struct slice){json_string_value(id), json_string_length(id)});
    else if (fabs(number) < EXACT_BELOW && number == trunc(number))
        buffer_printf(out, "%lld", (long long)number);
    else
        buffer_append(out, id_as_written(element));
}

bool element_read_task(struct slice element, struct buffer *id, double *ttl)
{
    json_t *object = json_loadb(element.data, element.size, DECODE_FLAGS, NULL);
    const json_t *id_value = json_object_get(object, "id"), *ttl_value = json_object_get(object, "ttl");
    bool is_task = json_is_number(ttl_value) && (json_is_string(id_value) || json_is_number(id_value));
    if (is_task) {
        write_id(id, id_value, element);
        *ttl = json_number_value(ttl_value);
    }
    json_decref(object);
    return is_task;
}
