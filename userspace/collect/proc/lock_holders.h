// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds who holds the lock or the pipe that a blocked thread waits for. In a hang, there is no
 * wake-up to identify the holder.
 */
#pragma once

#include <stdint.h>

/* Each function returns a thread id, or 0 if the holder cannot be found. */

/* A quicker holder_of_file_lock, which does not check that the acquirer still has the lock. */
uint32_t acquirer_of_file_lock(uint32_t waiter_pid, uint32_t inode);
/* For flock and fcntl locks. `inode` is the low 32 bits of the file's inode number. */
uint32_t holder_of_file_lock(uint32_t waiter_pid, uint32_t inode);

/*
 * Finds a process with the read end of the pipe or FIFO. Returns the writer itself only if no other
 * process is found.
 */
uint32_t reader_of_pipe(uint32_t writer_pid, uint32_t fd);

/* For glibc's pthread_mutex_t. */
uint32_t holder_of_mutex(uint32_t pid, uint64_t address);
