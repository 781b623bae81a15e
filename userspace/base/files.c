// SPDX-License-Identifier: BSD-2-Clause
#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

int write_all(int fd, const void *bytes, size_t size)
{
    for (const char *at = bytes; size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, size));

        if (written < 0)
            return errno;
        at += written;
        size -= (size_t)written;
    }
    return 0;
}

bool read_all_at(int fd, uint64_t offset, size_t size, void *out)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, (char *)out + done, size - done, (off_t)(offset + done)));

        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

struct error *output_error(int errnum, const char *action, const char *path)
{
    struct error *error = error_system(errnum, "cannot %s %s", action, path);

    if (errnum == ENOSPC || errnum == EDQUOT)
        return error_remedy(error, "free some space, or choose another disk with -o");
    if (errnum == EFBIG)
        return error_remedy(error, "raise the file size limit, ulimit -f");
    return error_remedy(error, "choose a place that you can write to with -o");
}

struct error *make_directories(const char *path)
{
    AUTO_FREE char *prefix = copy_string(path);

    for (char *end = prefix; *end;) {
        end = strchrnul(end + 1, '/');
        char separator = *end;

        *end = '\0';
        if (mkdir(prefix, 0777) < 0 && errno != EEXIST)
            return output_error(errno, "create", prefix);
        *end = separator;
    }
    return NULL;
}

static struct error *produce_and_flush(FILE *out, const char *path, file_producer *produce,
                                       void *context)
{
    struct error *error = produce(out, context);

    if (!error && (fflush(out) != 0 || ferror(out)))
        return output_error(errno, "write", path);
    return error;
}

/*
 * A file that is being written. It has no name if it can do without, so a kill leaves nothing:
 * `record` kills its own analysis at Ctrl-C, and mkostemp would then leave most of an XSpace.
 */
struct draft {
    int fd;
    char *source; /* its link in /proc */
    char *hidden; /* a name beside the final one, which no viewer takes for a profile */
    bool is_named;
};

static void draft_deinit(struct draft *draft)
{
    if (draft->is_named)
        unlink(draft->hidden);
    close_indirect(&draft->fd);
    free(draft->source);
    free(draft->hidden);
}

static bool draft_init(struct draft *draft, const char *path)
{
    AUTO_FREE char *copy = copy_string(path);
    const char *directory = dirname(copy);

    *draft = (struct draft){open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)};
    draft->source = format_string("/proc/self/fd/%d", draft->fd);
    draft->hidden = format_string("%s/.stallplane-XXXXXX", directory);
    /* NFS has no such files, and without /proc one could never be given a name. */
    if (stat(draft->source, &(struct stat){0}) == 0)
        return true;
    close_indirect(&draft->fd);
    draft->fd = mkostemp(draft->hidden, O_CLOEXEC);
    draft->is_named = draft->fd >= 0;
    return draft->is_named;
}

static bool draft_link(const struct draft *draft, const char *path)
{
    return linkat(AT_FDCWD, draft->source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

static bool draft_publish(struct draft *draft, const char *path)
{
    if (!draft->is_named) {
        if (draft_link(draft, path))
            return true;
        /* A link replaces nothing, so go by way of a name that is free. */
        AUTO_CLOSE int reserved = errno == EEXIST ? mkostemp(draft->hidden, O_CLOEXEC) : -1;

        if (reserved < 0 || unlink(draft->hidden) < 0 || !draft_link(draft, draft->hidden))
            return false;
    }
    draft->is_named = rename(draft->hidden, path) < 0;
    return !draft->is_named;
}

struct error *write_file(const char *path, file_producer *produce, void *context)
{
    struct stat status;

    if (strcmp(path, "-") == 0)
        return produce_and_flush(stdout, "standard output", produce, context);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        AUTO_FCLOSE FILE *out = fopen(path, "we");

        return out ? produce_and_flush(out, path, produce, context)
                   : output_error(errno, "write", path);
    }

    CLEANUP(draft_deinit) struct draft draft;
    int fd = draft_init(&draft, path) ? fcntl(draft.fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (fd < 0)
        return output_error(errno, "create", path);
    FILE *out = fdopen(fd, "w");
    if (!out)
        out_of_memory();

    struct error *error = produce_and_flush(out, path, produce, context);
    if (fclose(out) != 0 && !error)
        error = output_error(errno, "write", path);
    if (!error && !draft_publish(&draft, path))
        error = output_error(errno, "create", path);
    return error;
}
