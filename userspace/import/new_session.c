// SPDX-License-Identifier: BSD-2-Clause
/* Creates the captures of an import, and removes them if the import fails. */
#include "import/new_session.h"

#include <errno.h>
#include <fcntl.h>

#include "base/files.h"
#include "capture/run_directory.h"
#include "formats/capture.h"

struct error *new_session_init(struct new_session *session, const char *logdir)
{
    AUTO_FREE char *directory = NULL;
    struct error *error = run_create_session(logdir, &directory);

    if (!error)
        session->directory = take(directory);
    return error;
}

void new_session_deinit(struct new_session *session)
{
    vector_for_each (path, &session->captures) {
        if (!session->is_kept)
            unlink(*path);
        free(*path);
    }
    if (session->directory && !session->is_kept)
        rmdir(session->directory);
    vector_deinit(&session->captures);
    free(session->directory);
}

struct error *new_session_add(struct new_session *session, const char *name,
                              capture_producer *produce, void *context)
{
    AUTO_FREE char *path = format_string("%s/%s" CAPTURE_SUFFIX, session->directory, name);
    AUTO_CLOSE int fd = -1;

    for (int suffix = 2; (fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0;
         suffix++) {
        if (errno != EEXIST)
            return output_error(errno, "create", path);
        free(path);
        path = format_string("%s/%s-%d" CAPTURE_SUFFIX, session->directory, name, suffix);
    }
    vector_push(&session->captures, copy_string(path));

    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(fd);
    struct error *error = produce(writer, context);
    int errnum = capture_flush(writer);

    if (error)
        return error;
    return errnum ? output_error(errnum, "write", path) : NULL;
}
