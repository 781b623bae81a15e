// SPDX-License-Identifier: BSD-2-Clause
/* The schema lists every record's fields. It drives both the binary and the text form. */
#pragma once

#include <stddef.h>

#include "formats/capture.h"
#include "formats/records.h"

enum field_type {
    FIELD_U32,
    FIELD_U64,
    FIELD_I64,
    FIELD_TIME, /* a u64 of at most CAPTURE_MAX_TIME_NS */
    FIELD_STRING,
};

struct field {
    const char *name;
    enum field_type type;
    size_t offset;            /* in struct record */
    const char *const *words; /* the text form's names for an enumeration; NULL-terminated */
};

struct record_schema {
    const char *name;
    const struct field *fields;
    size_t field_count;
    size_t record_bytes; /* how much of a struct record this kind uses */
};

/* NULL for a kind that this version does not know. */
const struct record_schema *record_schema(uint64_t kind);

/* The names of enumerations' values. Each array is indexed by value, and ends with NULL. */
extern const char *const level_names[];
extern const char *const scope_names[];
extern const char *const collective_names[];
extern const char *const throttle_names[]; /* indexed by bit number */

static inline uint64_t field_number(const struct record *record, const struct field *field)
{
    const void *member = (const char *)record + field->offset;

    return field->type == FIELD_U32 ? *(const uint32_t *)member : *(const uint64_t *)member;
}

static inline void field_set_number(struct record *record, const struct field *field,
                                    uint64_t number)
{
    void *member = (char *)record + field->offset;

    if (field->type == FIELD_U32)
        *(uint32_t *)member = (uint32_t)number;
    else
        *(uint64_t *)member = number;
}

static inline const char *field_string(const struct record *record, const struct field *field)
{
    return *(const char *const *)((const char *)record + field->offset);
}

static inline void field_set_string(struct record *record, const struct field *field,
                                    const char *text)
{
    *(const char **)((char *)record + field->offset) = text;
}

/* The largest number that a field may hold. */
static inline uint64_t field_limit(const struct field *field)
{
    if (field->type == FIELD_U32)
        return UINT32_MAX;
    return field->type == FIELD_TIME ? CAPTURE_MAX_TIME_NS : UINT64_MAX;
}
