// SPDX-License-Identifier: BSD-2-Clause
#include "capture/size_bound.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "capture/writer.h"

#define MAX_BYTES (UINT64_C(1) << 30)
#define FREE_SPACE_FRACTION 10
#define XSPACE_FRACTION 4
#define MAX_XSPACE_BYTES (128 << 20)

/* Counting `held_bytes` as free. Some FUSE file systems give no size at all. */
static uint64_t bound_with(int fd, uint64_t held_bytes)
{
    struct statvfs disk;

    if (fstatvfs(fd, &disk) < 0 || !disk.f_blocks)
        return MAX_BYTES;
    uint64_t free_bytes = min_u64(disk.f_bavail, UINT32_MAX) * disk.f_frsize + held_bytes;

    return max_u64(min_u64(free_bytes / FREE_SPACE_FRACTION, MAX_BYTES),
                   (uint64_t)2 * CAPTURE_LEAST_LIMIT_BYTES);
}

uint64_t size_bound_for(int capture_fd)
{
    return bound_with(capture_fd, 0);
}

uint64_t size_bound_of_capture(uint64_t bound_bytes)
{
    return bound_bytes - min_u64(bound_bytes / XSPACE_FRACTION, MAX_XSPACE_BYTES);
}

bool size_bound_is_passed(int capture_fd)
{
    struct stat capture;

    return fstat(capture_fd, &capture) == 0 &&
           (uint64_t)capture.st_size > bound_with(capture_fd, (uint64_t)capture.st_size);
}
