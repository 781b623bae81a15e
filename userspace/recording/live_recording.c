// SPDX-License-Identifier: BSD-2-Clause
/* Connects a recording's collector to its file, through the writer process if one is needed. */
#include "recording/live_recording.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/files.h"
#include "capture/run_directory.h"
#include "capture/size_bound.h"
#include "capture/writer.h"
#include "recording/agent_environment.h"

struct error *live_recording_init(struct live_recording *recording,
                                  const struct collector_choice *choice)
{
    *recording = (struct live_recording)NO_LIVE_RECORDING;
    struct error *error = collector_client_init(&recording->collector, choice);

    if (error)
        return error;
    return agent_listen(recording->token, recording->agent_address, &recording->listener_fd);
}

void live_recording_deinit(struct live_recording *recording)
{
    collector_client_deinit(&recording->collector);
    if (recording->writer.pid)
        close_indirect(&recording->writer.status_fd);
    close_indirect(&recording->listener_fd);
    close_indirect(&recording->capture_fd);
    free(recording->logdir);
    free(recording->capture_path);
}

struct error *live_recording_create_run(struct live_recording *recording, const char *logdir,
                                        bool is_bounded)
{
    struct error *error = run_create(logdir, &recording->capture_path, &recording->capture_fd);

    if (error)
        return error;
    recording->logdir = copy_string(logdir);
    recording->bound_bytes = is_bounded ? size_bound_for(recording->capture_fd) : 0;
    return NULL;
}

struct error *live_recording_use_memory(struct live_recording *recording)
{
    recording->capture_fd = memfd_create("capture", MFD_CLOEXEC);
    return recording->capture_fd < 0 ? error_system(errno, "cannot make a file in memory") : NULL;
}

static const char *name_of_capture(const struct live_recording *recording)
{
    return recording->capture_path ?: "the capture";
}

/*
 * Takes ownership of the collector's `error`. The writer's failure replaces that error, because a
 * collector that cannot write to the pipe does not know the cause.
 */
static struct error *finish_writer(struct live_recording *recording, struct error *error)
{
    int failure = recording->writer.pid ? file_writer_finish(&recording->writer) : 0;

    if (!failure)
        return error;
    error_destroy(error);
    return output_error(failure, "write", name_of_capture(recording));
}

/* The header is written here, so that a full disk is noticed before the job starts. */
static struct error *start_writer(struct live_recording *recording, int *pipe_fd)
{
    int failure = capture_write_header(recording->capture_fd);

    if (failure)
        return output_error(failure, "write", name_of_capture(recording));
    return file_writer_start(&recording->writer, recording->capture_fd, recording->bound_bytes,
                             pipe_fd);
}

struct error *live_recording_start(struct live_recording *recording,
                                   struct collector_request *request, struct collector_reply *reply)
{
    bool needs_writer = recording->bound_bytes || recording->collector.is_from_daemon;
    AUTO_CLOSE int pipe_fd = -1;
    struct error *error = needs_writer ? start_writer(recording, &pipe_fd) : NULL;

    if (error)
        return error;
    memcpy(request->token, recording->token, sizeof(request->token));
    error = collector_client_start(&recording->collector, request,
                                   needs_writer ? pipe_fd : recording->capture_fd,
                                   recording->listener_fd, name_of_capture(recording), reply);
    close_indirect(&pipe_fd);
    close_indirect(&recording->listener_fd);
    return error && reply->write_errno ? finish_writer(recording, error) : error;
}

struct error *live_recording_stop(struct live_recording *recording, bool job_ended,
                                  struct collector_reply *reply)
{
    struct error *error =
        collector_client_stop(&recording->collector, job_ended, name_of_capture(recording), reply);

    return finish_writer(recording, error);
}

bool live_recording_is_low_on_disk(const struct live_recording *recording)
{
    return recording->bound_bytes && size_bound_is_exceeded(recording->capture_fd);
}

void live_recording_discard(struct live_recording *recording)
{
    AUTO_FREE char *path = take(recording->capture_path);

    if (path)
        run_discard(path);
}
