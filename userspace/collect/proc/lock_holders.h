// SPDX-License-Identifier: BSD-2-Clause
/* Who has the lock or the pipe that a sleeping thread waits for. In a hang, no wake-up will say. */
#pragma once

#include <stdint.h>

/* Each returns a thread's id, or 0 if the holder cannot be found. */

/* For flock and fcntl. `inode` is the low half of the file's. */
uint32_t holder_of_file_lock(uint32_t waiter_pid, uint32_t inode);

/* A process that has the read end of the pipe or FIFO; the writer itself only if no other has. */
uint32_t reader_of_pipe(uint32_t writer_pid, uint32_t fd);

/* For glibc's pthread_mutex_t. */
uint32_t holder_of_mutex(uint32_t pid, uint64_t address);
