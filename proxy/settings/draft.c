#include "settings/draft.h"

#include "settings/kind.h"

#include <assert.h>
#include <stdlib.h>

static void clear(struct draft *draft, size_t index)
{
    const struct setting *setting = &setting_table[index];
    void *value = setting_value(setting, &draft->values);
    if (draft->owned[index] && setting->kind->free)
        setting->kind->free(value);
    memset(value, 0, setting->kind->size);
    draft->owned[index] = true;
}

static void make_room(struct draft *draft, const struct setting *setting)
{
    size_t index = (size_t)(setting - setting_table);
    if (setting->kind->repeats && draft->in_layer[index])
        return;
    draft->in_layer[index] = true;
    if (setting->kind != &kind_rules) {
        clear(draft, index);
        return;
    }
    struct rule_list protections = {0};
    rules_add_protections(&protections, &draft->values.sweep);
    clear(draft, index);
    draft->values.sweep = protections;
}

/* What follows the name is left out: in `upstream=redis://...` it would hold a password. */
static void refuse_name(struct slice name, struct buffer *error)
{
    size_t size = 0;
    while (size < name.size && !strchr("=:", name.data[size]))
        size++;
    struct slice shown = {name.data, size};
    if (setting_find(shown)) {
        buffer_printf(error, "a space must follow '%.*s'", SLICE_SHOWN(shown));
        return;
    }
    buffer_printf(error, "unknown setting '%.*s'", SLICE_SHOWN(shown));
    setting_suggest(shown, error);
}

static void refuse_value(const struct setting *setting, struct slice problem, struct buffer *error)
{
    buffer_printf(error, "bad value for '%s': ", setting->name);
    if (problem.size)
        buffer_printf(error, "%.*s; ", (int)problem.size, problem.data);
    buffer_printf(error, "it accepts %s", setting->kind->accepts);
    if (setting->least)
        buffer_printf(error, " from %s to %s", setting->least, setting->most);
}

bool draft_set(struct draft *draft, struct slice name, struct args words, struct buffer *error)
{
    const struct setting *setting = setting_find(name);
    if (!setting) {
        refuse_name(name, error);
        return false;
    }
    if (words.count == 0 || (words.count > 1 && !setting->kind->repeats)) {
        refuse_value(setting, slice_of(words.count ? "it takes one word" : "the value is missing"), error);
        return false;
    }
    make_room(draft, setting);
    struct buffer problem = {0};
    bool valid = setting->kind->parse(&(struct given){setting, words, &problem},
                                      setting_value(setting, &draft->values));
    if (!valid)
        refuse_value(setting, buffer_slice(&problem), error);
    buffer_free(&problem);
    return valid;
}

struct draft *draft_new(void)
{
    struct draft *draft = alloc_zeroed(sizeof *draft);
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        draft->owned[i] = true;
        if (!setting->initial)
            continue;
        struct slice word = slice_of(setting->initial);
        struct buffer error = {0};
        if (!draft_set(draft, slice_of(setting->name), (struct args){&word, 1}, &error))
            assert(!"every default is valid");
    }
    draft_next_layer(draft);
    return draft;
}

struct draft *draft_over(const struct draft *base)
{
    struct draft *draft = alloc_zeroed(sizeof *draft);
    draft->values = base->values;
    return draft;
}

void draft_next_layer(struct draft *draft)
{
    memset(draft->in_layer, 0, sizeof draft->in_layer);
}

void draft_succeed(struct draft *draft, struct draft *base)
{
    for (size_t i = 0; i < setting_count; i++) {
        base->owned[i] = draft->owned[i];
        draft->owned[i] = true;
    }
    draft_free(base);
}

void draft_free(struct draft *draft)
{
    for (size_t i = 0; i < setting_count; i++)
        clear(draft, i);
    free(draft);
}
