// SPDX-License-Identifier: BSD-2-Clause
/* Checks that hash_bytes spreads similar keys over the buckets. */
#include "unit.h"

#include <stdbool.h>

#include "base/hash.h"

#define BUCKETS 256

/* Names of files and threads often differ only at the end. They must not share one bucket. */
static void every_byte_of_a_key_chooses_its_bucket(void **state)
{
    for (size_t size = 1; size <= 100; size++) {
        for (size_t at = 0; at < size; at++) {
            bool is_used[BUCKETS] = {0};
            unsigned char key[100];
            size_t used = 0;

            memset(key, 'x', sizeof(key));
            for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
                key[at] = (unsigned char)byte;
                bool *bucket = &is_used[hash_bytes(key, size) % BUCKETS];

                if (!*bucket)
                    used++;
                *bucket = true;
            }
            assert_in_range(used, BUCKETS / 2, BUCKETS); /* a random hash would use 63% */
        }
    }
}

RUN_TESTS(cmocka_unit_test(every_byte_of_a_key_chooses_its_bucket))
