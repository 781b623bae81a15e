// SPDX-License-Identifier: BSD-2-Clause
/* Writes a minimal TensorBoard event file: one TFRecord that holds the file version. */
#include "export/xspace/event_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "xplane.pb-c.h"

/* CRC-32C, which zlib lacks, in TensorFlow's masked form. */
static uint32_t masked_crc(const void *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;

    for (const uint8_t *at = bytes; size--; at++) {
        crc ^= *at;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

static void put_with_crc(FILE *out, const void *bytes, size_t size)
{
    uint32_t crc = masked_crc(bytes, size);

    fwrite(bytes, 1, size, out);
    fwrite(&crc, sizeof(crc), 1, out);
}

void event_file_put(FILE *out, double wall_time_s)
{
    Xplane__SummaryEvent event = XPLANE__SUMMARY_EVENT__INIT;
    uint8_t payload[64];

    event.wall_time = wall_time_s;
    event.file_version = "brain.Event:2";
    uint64_t size = xplane__summary_event__pack(&event, payload);

    put_with_crc(out, &size, sizeof(size));
    put_with_crc(out, payload, size);
}

static struct error *produce_event_file(FILE *out, void *realtime_ns)
{
    event_file_put(out, (double)*(uint64_t *)realtime_ns / (double)SECOND);
    return NULL;
}

bool event_file_exists(const char *logdir)
{
    AUTO_CLOSEDIR DIR *directory = opendir(logdir);
    struct stat status;

    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (strstr(entry->d_name, "tfevents") &&
            fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode) &&
            status.st_size > 0)
            return true;
    return false;
}

struct error *event_file_ensure(const char *logdir, const char *host, uint64_t realtime_ns)
{
    struct stat status;

    if (event_file_exists(logdir))
        return NULL;
    /* The name includes a time in seconds. Use the first such name that is not taken. */
    for (uint64_t second = realtime_ns / SECOND;; second++) {
        AUTO_FREE char *path = format_string("%s/events.out.tfevents.%" PRIu64 ".%s.profile-empty",
                                             logdir, second, host);

        if (lstat(path, &status) < 0)
            return write_file(path, produce_event_file, &realtime_ns);
    }
}
