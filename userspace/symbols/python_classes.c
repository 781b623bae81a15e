// SPDX-License-Identifier: BSD-2-Clause
/* Searches the dictionaries of a type's bases for the class that defines a method. */
#include "symbols/python_classes.h"

#include "base/clock.h"
#include "base/files.h"

/* These offsets are the same in 3.9 and 3.10. */
#define CODE_ARGUMENT_COUNT 16
#define CODE_VARIABLE_NAMES 72
#define TUPLE_LENGTH 16
#define TUPLE_ITEMS 24
#define TYPE_NAME 24
#define TYPE_DICT 264
#define TYPE_MRO 344
#define DICT_KEYS 32

#define MAX_BASES 32
#define MAX_DICT_SLOTS 8192
#define MAX_CLASS_NAME_BYTES 256

/* Followed by an index for each slot, and then the entries. */
struct dict_keys {
    uint64_t references, slots, lookup, usable, entries;
};

struct dict_entry {
    uint64_t hash, key, value;
};

/* Returns 0 if the word cannot be read. */
static uint64_t word_at(int fd, uint64_t address)
{
    uint64_t word;

    return read_all_at(fd, address, sizeof(word), &word) ? word : 0;
}

uint64_t python_first_parameter(int fd, uint64_t code)
{
    if (!(uint32_t)word_at(fd, code + CODE_ARGUMENT_COUNT))
        return 0;
    return word_at(fd, word_at(fd, code + CODE_VARIABLE_NAMES) + TUPLE_ITEMS);
}

/* Names are interned, so equal ones have one address. Returns 0 if the class has no such member. */
static uint64_t find_member(int fd, uint64_t type, uint64_t name)
{
    uint64_t address = word_at(fd, word_at(fd, type + TYPE_DICT) + DICT_KEYS);
    struct dict_keys keys;

    if (!read_all_at(fd, address, sizeof(keys), &keys) || keys.slots > MAX_DICT_SLOTS ||
        keys.entries > keys.slots)
        return 0;
    uint64_t index_bytes = keys.slots <= UINT8_MAX ? keys.slots : 2 * keys.slots;
    AUTO_FREE struct dict_entry *entries = allocate(keys.entries + 1, sizeof(*entries));

    if (!read_all_at(fd, address + sizeof(keys) + index_bytes, keys.entries * sizeof(*entries),
                     entries))
        return 0;
    for (size_t i = 0; i < keys.entries; i++)
        if (entries[i].key == name)
            return entries[i].value;
    return 0;
}

static char *name_of_type(int fd, uint64_t type)
{
    char name[MAX_CLASS_NAME_BYTES] = "";

    if (pread(fd, name, sizeof(name) - 1, (off_t)word_at(fd, type + TYPE_NAME)) <= 0 || !name[0])
        return NULL;
    return copy_string(name);
}

char *python_defining_class(const struct python_build *build, int fd,
                            const struct python_frame *frame)
{
    uint64_t name = word_at(fd, frame->code + build->process.layout.code_name);
    uint64_t bases = word_at(fd, frame->self_type + TYPE_MRO);
    uint64_t count = min_u64(word_at(fd, bases + TUPLE_LENGTH), MAX_BASES);
    uint64_t function_code_offset = build->minor == 9 ? 16 : 48;
    uint64_t first_with_name = 0;

    /* The last base is `object`. */
    for (uint64_t i = 0; i + 1 < count; i++) {
        uint64_t base = word_at(fd, bases + TUPLE_ITEMS + i * sizeof(uint64_t));
        uint64_t member = find_member(fd, base, name);

        if (member && word_at(fd, member + function_code_offset) == frame->code)
            return name_of_type(fd, base);
        if (member && !first_with_name)
            first_with_name = base;
    }
    /* A decorator or a property may hide the function, so fall back to a match by name. */
    return first_with_name ? name_of_type(fd, first_with_name) : NULL;
}
