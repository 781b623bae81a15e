// SPDX-License-Identifier: BSD-2-Clause
/* Helpers that build the values of the JSON reports. Each returns a new reference. */
#pragma once

#include <jansson.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

/* Returns a JSON string, or JSON's null if `bytes` is NULL. Replaces invalid UTF-8. */
static inline json_t *text(const char *bytes)
{
    AUTO_FREE char *valid = bytes ? text_as_utf8(bytes) : NULL;

    return valid ? json_string(valid) : json_null();
}

static inline json_t *number(uint64_t value)
{
    return json_integer((json_int_t)min_u64(value, INT64_MAX));
}

static inline json_t *measured(bool was_measured, uint64_t value)
{
    return was_measured ? number(value) : json_null();
}

/* Returns the fraction `part` / `whole`, or null if `whole` is 0. */
static inline json_t *share(uint64_t part, uint64_t whole)
{
    return whole ? json_real((double)part / (double)whole) : json_null();
}

struct member {
    const char *key;
    json_t *value; /* NULL leaves the key out */
};

static inline json_t *object_of(const struct member *members)
{
    json_t *object = json_object();

    for (; members->key; members++)
        if (members->value)
            json_object_set_new(object, members->key, members->value);
    return object;
}

#define OBJECT(...) object_of((struct member[]){__VA_ARGS__, {NULL, NULL}})
