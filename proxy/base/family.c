#include "base/family.h"

#include "base/text.h"

#include <sys/param.h>

enum {
    MOST_BYTES_READ = 256,
    MOST_WORDS = 16,
    LONGEST_WORD = 40,
    LONGEST_ESCAPE = 3,
    SHORTEST_HASH = 4,        /* with digits among its letters, as "3fa9" */
    SHORTEST_TOKEN = 6,       /* shorter mixtures are mostly abbreviations, as "i18n" */
    SHORTEST_PLAIN_HASH = 8,  /* that could also be read as a word or a word and a number, as "face2024" */
    SHORTEST_BARE_TOKEN = 16, /* whose length alone tells it from other keys */
    LONGEST_VERSION = 3,
    LONGEST_ABBREVIATION = 3, /* that ends in a digit and still names a kind of key, as "s3:" or "v1/" */

    /* Text inside a binary wrapping. Random bytes seldom pass for it. */
    LONGEST_HEADER = 32,
    LONGEST_TRAILER = 4,
    SHORTEST_WRAPPED_TEXT = 6,
    SHORTEST_WRAPPED_WORD = 3,
};

#define STAR SLICE("*")

enum word_kind {
    WORD_PLAIN,
    WORD_NUMBERED, /* letters and then a number, as "worker7" */
    WORD_NUMBER,   /* decimal or hexadecimal */
    WORD_TOKEN,    /* random text, which may go on after a minor separator */
};

/* What a word is made of. */
struct word {
    size_t size, stem; /* the stem is all before the first digit */
    size_t digits, capitals_inside;
    size_t before_hexadecimal; /* from here on it could be a hash */
    bool is_binary;
};

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_letter(char byte)
{
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

static bool is_separator(char byte)
{
    return byte >= ' ' && byte <= '~' && !is_letter(byte) && !is_digit(byte);
}

/* The size of a character that is safe to show, or 0. Latin-1's controls and signs and Unicode's general
 * punctuation hold the spaces, quotes and direction marks that would mislead a reader or the settings file.
 */
static size_t shown_size(struct slice text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t size = utf8_printable_size(text);
    bool misleads = size == 1 || (size == 2 && bytes[0] == 0xc2) ||
                    (size == 3 && bytes[0] == 0xe2 && (bytes[1] == 0x80 || bytes[1] == 0x81));
    return misleads ? 0 : size;
}

static struct word read_word(struct slice text)
{
    struct word word = {0};
    while (word.size < text.size && !is_separator(text.data[word.size])) {
        char byte = text.data[word.size];
        size_t size = 1;
        if (is_digit(byte)) {
            word.digits++;
        } else if (is_letter(byte)) {
            word.before_hexadecimal = (byte | 0x20) <= 'f' ? word.before_hexadecimal : word.size + 1;
            word.capitals_inside += byte <= 'Z' && word.size > 0 && text.data[word.size - 1] >= 'a';
        } else {
            size = shown_size(slice_from(text, word.size));
            word.before_hexadecimal = word.size + MAX(size, 1);
            word.is_binary |= size == 0;
        }
        word.size += MAX(size, 1);
        if (word.digits == 0)
            word.stem = word.size;
    }
    /* A hash may follow a word with nothing between them. It then counts as that word's number. */
    size_t letters = word.before_hexadecimal;
    if (word.digits > 0 && letters > 0 && letters <= word.stem &&
        word.size - letters >= SHORTEST_BARE_TOKEN) {
        word.stem = letters;
        word.digits = word.size - word.stem;
    }
    return word;
}

static enum word_kind kind_of(const struct word *word)
{
    bool ends_in_its_only_number = word->stem + word->digits == word->size;
    if (word->is_binary)
        return WORD_TOKEN;
    if (word->digits == word->size)
        return WORD_NUMBER;
    if (word->before_hexadecimal == 0 &&
        word->size >= (ends_in_its_only_number ? SHORTEST_PLAIN_HASH : SHORTEST_HASH))
        return WORD_NUMBER;
    if (!ends_in_its_only_number)
        return word->size >= SHORTEST_TOKEN ? WORD_TOKEN : word->stem == 0 ? WORD_NUMBER : WORD_PLAIN;
    /* In camelCase a capital follows a small letter once a syllable or two, and in random text more often. */
    if (word->stem > LONGEST_WORD || (word->capitals_inside >= 3 && word->capitals_inside * 5 > word->stem))
        return WORD_TOKEN;
    return word->digits > 0 ? WORD_NUMBERED : WORD_PLAIN;
}

/* The size of the UUID that starts the text, or 0. Some of its groups may have no digit, or look numbered. */
static size_t uuid_size(struct slice text)
{
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    if (text.size < sizeof shape - 1)
        return 0;
    for (size_t i = 0; shape[i]; i++) {
        char byte = text.data[i];
        if (shape[i] == '-' ? byte != '-' : !is_digit(byte) && !(is_letter(byte) && (byte | 0x20) <= 'f'))
            return 0;
    }
    return sizeof shape - 1;
}

/* The size of the letters, digits and `others` that start the text. */
static size_t span(struct slice text, const char *others)
{
    size_t size = 0;
    while (size < text.size && (!is_separator(text.data[size]) || strchr(others, text.data[size])))
        size++;
    return size;
}

/* The size of the mail address that starts the text, or 0. An underscore counts as coming before it. */
static size_t address_size(struct slice text)
{
    size_t local = span(text, ".+-");
    if (local == text.size || text.data[local] != '@')
        return 0;
    struct slice domain = slice_from(text, local + 1);
    domain.size = span(domain, ".-");
    return slice_contains(domain, SLICE(".")) ? local + 1 + domain.size : 0;
}

static bool ends_in_star(const struct family *family)
{
    return family->size > 0 && family->glob[family->size - 1] == '*';
}

static void add_text(struct family *family, struct slice text)
{
    memcpy(family->glob + family->size, text.data, text.size);
    family->size += text.size;
    family->glob[family->size] = '\0';
}

/* Minor separators also stand inside identifiers, as in a date or a path, so stars around them become one. */
static void add_star(struct family *family)
{
    size_t end = family->size;
    while (end > 0 && strchr("-_./+=,;%@?", family->glob[end - 1]))
        end--;
    if (end > 0 && family->glob[end - 1] == '*')
        family->size = end - 1;
    else if (end > 0 && family->glob[end - 1] == ':' &&
             strspn(family->glob + end, "-_+") == family->size - end)
        family->size = end; /* a sign, or the start of a token */
    add_text(family, STAR);
}

/* Brackets, unlike a backslash, mean the same with and without quotes around the glob. */
static void add_separator(struct family *family, char byte)
{
    bool could_start_comment_or_flag = family->size == 0 && (byte == '#' || byte == '-');
    if (byte == '*' || byte == '?' || byte == '[' || could_start_comment_or_flag)
        add_text(family, (struct slice){(char[]){'[', byte, ']'}, LONGEST_ESCAPE});
    else if (byte == ' ' || byte == '"' || byte == '\'' || byte == '\\')
        add_text(family, SLICE("?"));
    else
        add_text(family, (struct slice){&byte, 1});
}

/* Whether that much can be added, and a star after it. */
static bool has_room(const struct family *family, size_t size)
{
    return family->size + size < FAMILY_LONGEST;
}

/* Adds the word that starts the text, and returns how many bytes that stands for; 0 if there is no room. */
static size_t add_word(struct family *family, struct slice text, bool has_addresses)
{
    size_t whole = uuid_size(text);
    if (whole == 0 && has_addresses)
        whole = address_size(text);
    if (whole > 0) {
        add_star(family);
        return whole;
    }

    struct word word = read_word(text);
    enum word_kind kind = kind_of(&word);
    /* Django starts every key with its version, as in ":1:", which is the same for all of them. */
    if (kind == WORD_NUMBER && word.size <= LONGEST_VERSION && slice_equal(family_glob(family), SLICE(":")) &&
        slice_starts_with(slice_from(text, word.size), SLICE(":")))
        kind = WORD_PLAIN;
    if (kind == WORD_NUMBERED && word.digits == 1 && word.size <= LONGEST_ABBREVIATION &&
        word.size < text.size)
        kind = WORD_PLAIN;
    size_t kept = kind == WORD_PLAIN ? word.size : kind == WORD_NUMBERED ? word.stem : 0;
    if (!has_room(family, kept + 1))
        return 0;
    add_text(family, (struct slice){text.data, kept});
    if (kind != WORD_PLAIN)
        add_star(family);
    if (word.is_binary)
        return text.size; /* its separators are chance too */
    /* Only a token with capitals is base64, in which a dash or an underscore is just another digit. */
    return kind == WORD_TOKEN && word.capitals_inside > 0 ? span(text, "-_+=") : word.size;
}

/* A lone star would match every key, so a name that is only an identifier is described by its shape. */
static void describe_bare(struct slice key, struct family *family)
{
    struct word word = read_word(key);
    if (word.digits == key.size) {
        family->size = 0;
        add_text(family, SLICE("[0-9]*"));
    } else if (key.size >= SHORTEST_BARE_TOKEN && key.size <= FAMILY_LONGEST) {
        bool is_uuid = uuid_size(key) > 0;
        family->size = 0;
        for (size_t i = 0; i < key.size; i++)
            add_text(family, is_uuid && key.data[i] == '-' ? SLICE("-") : SLICE("?"));
    }
}

static bool starts_with_wrapped_text(struct slice rest)
{
    size_t letters = 0, size = 0;
    while (letters < rest.size && is_letter(rest.data[letters]))
        letters++;
    if (letters < SHORTEST_WRAPPED_WORD)
        return false;
    for (size_t more; (more = utf8_printable_size(slice_from(rest, size))) > 0;)
        size += more;
    return slice_starts_with(slice_from(rest, letters), SLICE(":")) ||
           (size >= SHORTEST_WRAPPED_TEXT && rest.size - size <= LONGEST_TRAILER);
}

/* Serializers such as Java's, Kryo and pickle put a binary header before a name's text. Returns its size, or
 * 0. `start` is the part of the name that is read. */
static size_t header_size(struct slice start, size_t name_size)
{
    if (start.size == 0 || utf8_printable_size(start) > 0)
        return 0;
    for (size_t at = 1; at < MIN(start.size, LONGEST_HEADER); at++) {
        if (start.data[at - 1] >= ' ' && start.data[at - 1] <= '~')
            continue;
        /* A header often ends with the text's length, which may happen to be a letter. */
        size_t size = at + ((unsigned char)start.data[at] == (unsigned char)(name_size - at - 1));
        if (starts_with_wrapped_text(slice_from(start, size)))
            return size;
    }
    return 0;
}

void family_of(struct slice key, struct family *family)
{
    struct slice rest = {key.data, MIN(key.size, MOST_BYTES_READ)};
    bool has_addresses = slice_contains(rest, SLICE("@"));
    family->size = header_size(rest, key.size);
    memset(family->glob, '?', family->size);
    family->glob[family->size] = '\0';
    rest = slice_from(rest, family->size);
    for (size_t words = 0, taken = 1; rest.size > 0 && taken > 0 && has_room(family, LONGEST_ESCAPE);) {
        if (is_separator(rest.data[0])) {
            add_separator(family, rest.data[0]);
            taken = 1;
        } else {
            taken = words++ < MOST_WORDS ? add_word(family, rest, has_addresses) : 0;
        }
        rest = slice_from(rest, taken);
    }
    if ((rest.size > 0 || key.size > MOST_BYTES_READ) && !ends_in_star(family))
        add_star(family);
    if (slice_equal(family_glob(family), STAR))
        describe_bare(key, family);
}

bool family_take_part(struct slice *glob, struct family_part *part)
{
    size_t word = 0;
    while (word < glob->size && (glob->data[word] == '*' || !is_separator(glob->data[word])))
        word++;
    size_t end = word;
    while (end < glob->size && glob->data[end] != '*' && is_separator(glob->data[end])) {
        const char *closing = glob->data[end] == '[' ? memchr(glob->data + end, ']', glob->size - end) : NULL;
        end = closing ? (size_t)(closing - glob->data) + 1 : end + 1;
    }
    *part = (struct family_part){{glob->data, word}, {glob->data + word, end - word}};
    *glob = slice_from(*glob, end);
    return end > 0;
}

void family_add_part(struct family *family, struct family_part part)
{
    if (slice_equal(part.word, STAR))
        add_star(family);
    else
        add_text(family, part.word);
    add_text(family, part.separators);
}
