#include "unit.h"

#include "base/family.h"
#include "base/glob.h"
#include "base/text.h"
#include "settings/line.h"

#define UUID "123e4567-e89b-abcd-a456-426614174000"
#define MD5 "9e107d9d372bb6826bd81d3542a419d6"

TEST(identifiers_become_stars)
{
    static const char *const cases[][2] = {
        {"user:1042:cart", "user:*:cart"},
        {"user:{1042}:profile", "user:{*}:profile"},
        {"user:jane.doe+shop@example.co.uk:cart", "user:*:cart"},
        {"sess_" MD5, "sess_*"},
        {"sess:Xk3fTa9Qw_LmZ0pRr7yUv-b", "sess:*"},
        {"PHPREDIS_SESSION:q1w2e3r4t5y6u7i8o9p0asdfgh", "PHPREDIS_SESSION:*"},
        {"spring:session:sessions:expires:" UUID, "spring:session:sessions:expires:*"},
        {":1:views.decorators.cache.cache_page..GET." MD5 "." MD5 ".en-us.UTC",
         ":1:views.decorators.cache.cache_page..GET.*.en-us.UTC"},
        {":1:django.contrib.sessions.cachek2j4h5g6f7d8s9a0q1w2e3r4t5y6u7i8", ":1:django.contrib.sessions.*"},
        {"views/products/show:" MD5 "/products/17-20240131093015123456", "views/products/show:*/products/*"},
        {"laravel_database_laravel_cache:" MD5 ":timer", "laravel_database_laravel_cache:*:timer"},
        {"celery-task-meta-" UUID, "celery-task-meta-*"},
        {"bull:emails:8812:lock", "bull:emails:*:lock"},
        {"asynq:{default}:t:" UUID, "asynq:{default}:t:*"},
        {"stat:processed:2024-01-31", "stat:processed:*"},
        {"rate|10.0.3.17|2024-01-31T09:30", "rate|*|*:*"},
        {"order:01ARZ3NDEKTSV4RRFFQ69G5FAV", "order:*"},
        {"s3:api/v1/chat:-100123", "s3:api/v1/chat:*"},
        {"session" MD5, "session*"},
        {"worker7", "worker*"},
        {"i18n:de:UserProfileSettings", "i18n:de:UserProfileSettings"},
        {"用户:17:购物车", "用户:*:购物车"},
        {"blob:\x01\xff:x:\x02", "blob:*"},
        {"config", "config"},
        {"", ""},
        {"1042", "[0-9]*"},
        {UUID, "???????\?-???\?-???\?-???\?-????????????"},
        {MD5, "????????????????????????????????"},
        {"#tag list[3]*?'\\", "[#]tag?list[[]*][*][?]??"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct family family;
        family_of(slice_of(cases[i][0]), &family);
        assert_string_equal(family.glob, cases[i][1]);
    }
}

#define JAVA "\xac\xed\x00\x05t\x00"

TEST(text_is_found_behind_a_binary_header)
{
    const struct slice cases[][2] = {
        {SLICE(JAVA "\ncart:12345"), SLICE("???????cart:*")},
        {SLICE(JAVA "\x06user:1"), SLICE("???????user:*")},
        {SLICE(JAVA "%user:" MD5), SLICE("???????user:*")},
        {SLICE(JAVA "Fuser:" MD5 ":" MD5), SLICE("???????user:*:*")},
        {SLICE(JAVA "\tsession_7"), SLICE("???????session_*")},
        {SLICE("\x03\x01order:12\xb3"), SLICE("??order:*")},
        {SLICE("\ufeffuser:1"), SLICE("???user:*")},
        {SLICE("\x01\xf3k\x82zQ\x00"), SLICE("*")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct family family;
        family_of(cases[i][0], &family);
        assert_string_equal(family.glob, cases[i][1].data);
    }
}

static void check_glob(struct slice key, const struct family *family)
{
    struct slice glob = family_glob(family);
    assert_true(glob.size <= FAMILY_LONGEST && strlen(family->glob) == glob.size && utf8_is_valid(glob));
    if (!glob_match(glob, key))
        fail_msg("%s does not match %.*s", family->glob, SLICE_SHOWN(key));
    struct args words = {0};
    assert_null(line_split(&words, glob));
    assert_int_equal(words.count, 1);
    assert_slice_equal(words.at[0], glob);
    line_free(&words);
}

TEST(any_glob_matches_its_name_and_is_one_word_of_a_rule)
{
    static const char *const pieces[] = {"a",  "user", "7", "Qx", ":",  ":",  "-",      "_",   ".", "/",
                                         "@",  "*",    "?", "[",  "]",  "\\", "\"",     "'",   " ", "#",
                                         "\n", "^",    "é", "用", UUID, MD5,  "\u201c", "\xff"};
    for (int round = 0; round < 20000; round++) {
        struct buffer name = {0};
        size_t choices = 1 + random_below(COUNT_OF(pieces)), first = random_below(COUNT_OF(pieces));
        for (size_t count = 1 + random_below(round % 10 ? 12 : 400); count > 0; count--)
            buffer_append(&name, slice_of(pieces[(first + random_below(choices)) % COUNT_OF(pieces)]));
        struct slice key = exact_copy(buffer_slice(&name));
        struct family family, wider = {0};
        family_of(key, &family);
        check_glob(key, &family);

        struct family_part part;
        for (struct slice rest = family_glob(&family); family_take_part(&rest, &part);) {
            if (part.word.size > 0 && random_below(2))
                part.word = SLICE("*");
            family_add_part(&wider, part);
        }
        check_glob(key, &wider);
        free((char *)key.data);
        buffer_free(&name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identifiers_become_stars),
        cmocka_unit_test(text_is_found_behind_a_binary_header),
        cmocka_unit_test(any_glob_matches_its_name_and_is_one_word_of_a_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
