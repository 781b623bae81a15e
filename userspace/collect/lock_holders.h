// SPDX-License-Identifier: BSD-2-Clause
/* Who has the lock that a sleeping thread waits for. No wake-up will say, if it is never let go. */
#pragma once

#include <stdint.h>

/* Each returns a thread's id, or 0 if the holder cannot be found. */

/* For flock and fcntl. `inode` is the low half of the file's. */
uint32_t holder_of_file_lock(uint32_t waiter_pid, uint32_t inode);

/* For glibc's pthread_mutex_t. */
uint32_t holder_of_mutex(uint32_t pid, uint64_t address);
