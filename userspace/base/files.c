// SPDX-License-Identifier: BSD-2-Clause
/* Reads and writes that retry until done, and output files that appear only when finished. */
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
 * An output file that is still being written. It is created with O_TMPFILE if possible, so that
 * nothing is left behind if the process is killed. `record` kills its analysis at Ctrl-C, and a
 * named temporary file would then remain with most of an XSpace in it.
 */
struct temp_file {
    int fd;
    char *proc_path;   /* /proc/self/fd/N */
    char *hidden_path; /* a dot file beside the final path, which viewers ignore */
    bool is_named;     /* the file exists at hidden_path */
};

static void temp_file_deinit(struct temp_file *temp_file)
{
    if (temp_file->is_named)
        unlink(temp_file->hidden_path);
    close_indirect(&temp_file->fd);
    free(temp_file->proc_path);
    free(temp_file->hidden_path);
}

static bool temp_file_init(struct temp_file *temp_file, const char *path)
{
    AUTO_FREE char *copy = copy_string(path);
    const char *directory = dirname(copy);

    *temp_file = (struct temp_file){.fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)};
    temp_file->proc_path = format_string("/proc/self/fd/%d", temp_file->fd);
    temp_file->hidden_path = format_string("%s/.stallplane-XXXXXX", directory);
    /*
     * Use the unnamed file if it works. Otherwise fall back to a named one: O_TMPFILE fails on NFS,
     * and linkat needs /proc, which may be missing.
     */
    if (stat(temp_file->proc_path, &(struct stat){0}) == 0)
        return true;
    close_indirect(&temp_file->fd);
    temp_file->fd = mkostemp(temp_file->hidden_path, O_CLOEXEC);
    temp_file->is_named = temp_file->fd >= 0;
    return temp_file->is_named;
}

static bool temp_file_link(const struct temp_file *temp_file, const char *path)
{
    return linkat(AT_FDCWD, temp_file->proc_path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

static bool temp_file_move_to(struct temp_file *temp_file, const char *path)
{
    if (!temp_file->is_named) {
        if (temp_file_link(temp_file, path))
            return true;
        /* linkat cannot replace a file, so link to an unused name and then rename. */
        AUTO_CLOSE int reserved =
            errno == EEXIST ? mkostemp(temp_file->hidden_path, O_CLOEXEC) : -1;

        if (reserved < 0 || unlink(temp_file->hidden_path) < 0 ||
            !temp_file_link(temp_file, temp_file->hidden_path))
            return false;
    }
    bool was_renamed = rename(temp_file->hidden_path, path) == 0;

    temp_file->is_named = !was_renamed;
    return was_renamed;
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

    CLEANUP(temp_file_deinit) struct temp_file temp_file;
    int fd = temp_file_init(&temp_file, path) ? fcntl(temp_file.fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (fd < 0)
        return output_error(errno, "create", path);
    FILE *out = fdopen(fd, "w");
    if (!out)
        out_of_memory();

    struct error *error = produce_and_flush(out, path, produce, context);
    if (fclose(out) != 0 && !error)
        error = output_error(errno, "write", path);
    if (!error && !temp_file_move_to(&temp_file, path))
        error = output_error(errno, "create", path);
    return error;
}
