// SPDX-License-Identifier: BSD-2-Clause
/* A pool that stores each distinct string once and numbers them from 1. A zeroed one is empty. */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct string_pool {
    struct pooled_string *table;
    VECTOR(const char *) strings; /* id - 1 */
    size_t size_bytes;            /* of all the text, terminators included */
};

/* NULL has the id 0. */
uint32_t intern_id(struct string_pool *pool, const char *text);
const char *interned_text(const struct string_pool *pool, uint32_t id);

/* Equal strings give the same pointer, which lasts as long as the pool. */
const char *intern(struct string_pool *pool, const char *text);

/* The same, but NULL for a string that the pool does not have. */
const char *interned_already(const struct string_pool *pool, const char *text);

/* Leaves the pool empty and usable. */
void string_pool_deinit(struct string_pool *pool);
