// SPDX-License-Identifier: BSD-2-Clause
/* A pool that stores each distinct string once, with an id from 1 up. A zeroed pool is empty. */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct string_pool {
    struct pooled_string *table;
    VECTOR(const char *) strings; /* indexed by id - 1 */
    size_t size_bytes;            /* total size of the strings, with their terminators */
};

/* Adds `text` if it is new, and returns its id. NULL has the id 0. */
uint32_t intern_id(struct string_pool *pool, const char *text);
const char *interned_text(const struct string_pool *pool, uint32_t id);

/* Returns the pool's copy of `text`, which is valid as long as the pool. NULL gives NULL. */
const char *intern(struct string_pool *pool, const char *text);

/* Returns the pool's copy of `text`, or NULL if there is none. Adds nothing. */
const char *intern_lookup(const struct string_pool *pool, const char *text);

/* Leaves the pool empty and usable. */
void string_pool_deinit(struct string_pool *pool);
