/* A settings file. A bad one gets an error that names the line. Of a good one, every setting that can change
 * live is shown in a form that reads back as the same value. */
#include "fuzz.h"
#include "settings/draft.h"
#include "settings/table.h"

static void check_round_trip(const struct setting *setting, const struct draft *draft)
{
    struct buffer shown = {0}, again = {0}, error = {0};
    setting->kind->format(setting_value(setting, &draft->values), &shown);
    if (setting->change == CHANGE_LIVE) {
        struct draft *changed = draft_over(draft);
        struct slice word = fuzz_copy(buffer_slice(&shown));
        assert(draft_set(changed, slice_of(setting->name), (struct args){&word, 1}, &error));
        setting->kind->format(setting_value(setting, &changed->values), &again);
        /* Protections stay when rules are replaced, so they may come first. */
        assert(setting->kind == &kind_rules ? buffer_size(&again) >= word.size
                                            : slice_equal(word, buffer_slice(&again)));
        fuzz_free(word);
        draft_free(changed);
    }
    buffer_free(&shown);
    buffer_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    struct buffer error = {0};
    struct draft *draft = draft_new();
    if (file_parse_settings("file", text, draft, &error)) {
        for (size_t i = 0; i < setting_count; i++)
            check_round_trip(&setting_table[i], draft);
        struct draft *base = draft;
        draft = draft_over(base);
        assert(file_parse_settings("file", text, draft, &error));
        draft_succeed(draft, base);
    } else {
        assert(slice_starts_with(buffer_slice(&error), SLICE("file, line ")));
    }
    draft_free(draft);
    buffer_free(&error);
    return 0;
}
