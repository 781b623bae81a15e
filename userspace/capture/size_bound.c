// SPDX-License-Identifier: BSD-2-Clause
/* Derives the default size limit from the free disk space. */
#include "capture/size_bound.h"

#include <strings.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/units.h"
#include "capture/launch.h"
#include "capture/writer.h"

#define MAX_BYTES (UINT64_C(1) << 30)
#define FREE_SPACE_DIVISOR 10 /* a recording may use a tenth of the free space */
#define XSPACE_DIVISOR 4      /* the XSpace gets a quarter of the bound */
#define MAX_XSPACE_BYTES (128 << 20)

uint64_t size_bound_for(int capture_fd)
{
    struct statvfs disk;
    struct stat capture;
    struct launch launch;

    /* Some FUSE file systems report no blocks at all. */
    if (fstatvfs(capture_fd, &disk) < 0 || !disk.f_blocks || fstat(capture_fd, &capture) < 0)
        return MAX_BYTES;
    /* The tasks of a launch each have a recorder, and may all be writing to this disk. */
    uint64_t recorders = launch_from_environment(&launch) ? launch.tasks : 1;
    uint64_t max_blocks = UINT64_MAX / 2 / max_u64(disk.f_frsize, 1); /* avoids overflow */
    uint64_t available_bytes = min_u64(disk.f_bavail, max_blocks) * disk.f_frsize;
    uint64_t free_bytes = available_bytes / recorders + (uint64_t)capture.st_size;

    return max_u64(min_u64(free_bytes / FREE_SPACE_DIVISOR, MAX_BYTES),
                   (uint64_t)2 * CAPTURE_MIN_LIMIT_BYTES);
}

uint64_t size_bound_of_capture(uint64_t bound_bytes)
{
    return bound_bytes - min_u64(bound_bytes / XSPACE_DIVISOR, MAX_XSPACE_BYTES);
}

bool size_bound_is_exceeded(int capture_fd)
{
    struct stat capture;

    return fstat(capture_fd, &capture) == 0 &&
           (uint64_t)capture.st_size > size_bound_for(capture_fd);
}

bool parse_max_size(const char *text, uint64_t *max_bytes)
{
    *max_bytes = 0;
    return strcasecmp(text, "none") == 0 ||
           (parse_size(text, max_bytes) && *max_bytes >= CAPTURE_MIN_LIMIT_BYTES);
}
