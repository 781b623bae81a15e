// SPDX-License-Identifier: BSD-2-Clause
/* A set of 64-bit ids, which stops growing at a cap. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct id_set {
    struct id_entry *entries;
};

void id_set_add(struct id_set *set, uint64_t id);
bool id_set_has(const struct id_set *set, uint64_t id);
void id_set_deinit(struct id_set *set);
