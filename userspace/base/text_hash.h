// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include "base/hash.h"

/* The terminator is mixed in, so "ab", "c" differs from "a", "bc". NULL counts as empty. */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = hash_mix(hash, (unsigned char)*text);
    return hash_mix(hash, 0);
}
