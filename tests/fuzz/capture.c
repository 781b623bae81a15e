// SPDX-License-Identifier: BSD-2-Clause
/*
 * Passes a capture through the analysis and one output, which the first byte chooses. The rest is
 * either a file, binary or text, or one chunk's times and contents, which get valid checksums here.
 */
#include <inttypes.h>
#include <zlib.h>

#include "base/cursor.h"
#include "capture/schema.h"
#include "formats/capture.h"
#include "tests/fuzz/outputs.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static bool begins_with(struct cursor input, const char *magic)
{
    return cursor_left(&input) >= strlen(magic) && memcmp(input.at, magic, strlen(magic)) == 0;
}

static struct memory_file seal(struct cursor input)
{
    static uint8_t stored[CHUNK_MAX_STORED_BYTES];
    struct capture_header start = {.version = CAPTURE_VERSION};
    struct chunk_header header = {.first_ns = cursor_varint(&input)};
    uLongf stored_bytes = sizeof(stored);

    header.last_ns = header.first_ns + cursor_varint(&input);
    header.raw_bytes = (uint32_t)min_u64(cursor_left(&input), CHUNK_MAX_BYTES);
    REQUIRE(compress2(stored, &stored_bytes, input.at, header.raw_bytes, Z_NO_COMPRESSION) == Z_OK);
    memcpy(start.magic, CAPTURE_MAGIC, sizeof(start.magic));
    memcpy(header.magic, CHUNK_MAGIC, sizeof(header.magic));
    header.stored_bytes = (uint32_t)stored_bytes;
    header.payload_crc = (uint32_t)crc32(0, stored, header.stored_bytes);
    header.header_crc =
        (uint32_t)crc32(0, (const Bytef *)&header, offsetof(struct chunk_header, header_crc));
    struct memory_file file = memory_file_of(&start, sizeof(start));

    REQUIRE(!write_all(file.fd, &header, sizeof(header)));
    REQUIRE(!write_all(file.fd, stored, stored_bytes));
    return file;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint8_t choice;

    cursor_copy(&input, sizeof(choice), &choice);
    AUTO_MEMORY_FILE struct memory_file file =
        begins_with(input, CAPTURE_MAGIC) || begins_with(input, CAPTURE_TEXT_MAGIC)
            ? memory_file_of(input.at, cursor_left(&input))
            : seal(input);
    AUTO_CAPTURE struct capture_reader *reader = NULL;
    AUTO_ERROR struct error *error = capture_open(file.path, &reader);

    if (!error)
        analyse_and_write(reader, choice);
    return 0;
}

/*
 * Random byte changes mostly produce text that the parser rejects. These mutations keep the text
 * valid, so that inconsistent records reach the analysis.
 */

#define PICK(array, seed) (array)[(size_t)rand_r(seed) % ARRAY_LENGTH(array)]

static uint64_t pick_number(uint64_t limit, unsigned *seed)
{
    uint64_t small = (uint64_t)rand_r(seed) % 16;
    const uint64_t numbers[] = {0,        small, small * 1000000, small * SECOND, limit - small,
                                limit / 2};

    return min_u64(PICK(numbers, seed), limit);
}

static char *pick_field(const struct record_schema *schema, unsigned *seed)
{
    static const char *const texts[] = {
        "\"\"", "read", "futex", "step", "nccl", "\"f (a.py:1);g (b.py:2)\"",
        ";;",   "(:)",  "1:2",   "/a/b", "%n%s", "\\x1b\\xff\\x22</script>",
    };
    const struct field *field = &schema->fields[(size_t)rand_r(seed) % schema->field_count];

    if (field->type == FIELD_STRING)
        return format_string(" %s=%s", field->name, PICK(texts, seed));
    uint64_t number = pick_number(field_limit(field), seed);

    if (field->type == FIELD_I64)
        return format_string(" %s=%" PRId64, field->name, (int64_t)(number + rand_r(seed) % 2));
    return format_string(" %s=%" PRIu64, field->name, number);
}

static const struct record_schema *schema_of(const char *line)
{
    const char *word = line + strcspn(line, " ");

    word += strspn(word, " ");
    for (unsigned kind = 1; kind < RECORD_KIND_LIMIT; kind++) {
        const char *name = record_schema(kind)->name;

        if (strcspn(word, " ") == strlen(name) && !strncmp(word, name, strlen(name)))
            return record_schema(kind);
    }
    return NULL;
}

/* `other` is another line, to borrow a time from. */
static char *change_line(const char *line, const char *other, unsigned *seed)
{
    const struct record_schema *schema = schema_of(line);
    const char *rest = line + strcspn(line, " ");
    AUTO_FREE char *field = schema ? pick_field(schema, seed) : NULL;

    switch (schema ? rand_r(seed) % 8 : 0) {
    case 0:
        return copy_string("");
    case 1:
        return format_string("%" PRIu64 "%s", pick_number(CAPTURE_MAX_TIME_NS, seed), rest);
    case 2:
        return format_string("%s\n%.*s%s", line, (int)strcspn(other, " "), other, rest);
    case 3:
        return format_string("%s\n%s%s", line, line, field);
    default:
        return format_string("%s%s", line, field); /* a repeated field takes its last value */
    }
}

/* Picks any line but the first, without its comment. */
static char *pick_line(const uint8_t *data, size_t size, unsigned *seed, const uint8_t **start,
                       const uint8_t **end)
{
    const uint8_t *feed = memrchr(data, '\n', 1 + (size_t)rand_r(seed) % size);

    *start = feed ? feed + 1 : data + size;
    *end = memchr(*start, '\n', (size_t)(data + size - *start)) ?: data + size;
    const uint8_t *comment = memmem(*start, (size_t)(*end - *start), " #", 2) ?: *end;

    return format_string("%.*s", (int)(comment - *start), *start);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    const uint8_t *start, *end;

    if (size && rand_r(&seed) % 4 == 0)
        data[0] = (uint8_t)rand_r(&seed);
    if (!size || !begins_with(cursor_over(data + 1, size - 1), CAPTURE_TEXT_MAGIC) ||
        rand_r(&seed) % 8 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    AUTO_FREE char *other = pick_line(data, size, &seed, &start, &end);
    AUTO_FREE char *line = pick_line(data, size, &seed, &start, &end);
    AUTO_FREE char *changed = change_line(line, other, &seed);
    size_t before = (size_t)(start - data), after = (size_t)(data + size - end);
    size_t length = strlen(changed);

    if (before + length + after > max_size)
        return size;
    memmove(data + before + length, end, after);
    memcpy(data + before, changed, length); /* NOLINT(bugprone-not-null-terminated-result) */
    return before + length + after;
}
