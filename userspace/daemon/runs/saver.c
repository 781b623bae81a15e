// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's side: starts a saver, and reads its result when it exits. */
#include "daemon/runs/saver.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/files.h"

struct saving {
    int exchange_fd; /* a memfd that holds the save_request, and then the save_result */
    save_handler *on_saved;
    void *context;
};

static void on_saver_exit(void *context, int status)
{
    AUTO_FREE struct saving *saving = context;
    struct save_result outcome;

    if (!read_all_at(saving->exchange_fd, sizeof(struct save_request), sizeof(outcome), &outcome))
        outcome = (struct save_result){
            .failure = "the process that was saving it ended unexpectedly (was it killed, or out "
                       "of memory?)",
        };
    close(saving->exchange_fd);
    saving->on_saved(saving->context, &outcome);
}

void saver_start(struct children *children, const struct save_request *request, int fd,
                 save_handler *on_saved, void *context)
{
    struct saving *saving = allocate(1, sizeof(*saving));

    *saving = (struct saving){.exchange_fd = memfd_create("save_request", MFD_CLOEXEC),
                              .on_saved = on_saved,
                              .context = context};
    int failure =
        saving->exchange_fd < 0 ? errno : write_all(saving->exchange_fd, request, sizeof(*request));
    struct child_settings child = {
        .arguments = (const char *[]){SAVER_COMMAND, NULL},
        .fds = {saving->exchange_fd, fd},
        .fd_count = fd < 0 ? 1 : 2,
        .is_for_user_request = !request->run_name[0],
        .on_exit = on_saver_exit,
        .context = saving,
        .frees_context = true,
    };
    AUTO_ERROR struct error *error = failure ? error_system(failure, "cannot make a file in memory")
                                             : child_start(children, &child, NULL);

    if (!error)
        return;
    struct save_result outcome = {0};

    snprintf(outcome.failure, sizeof(outcome.failure), "%s", error->message);
    close_indirect(&saving->exchange_fd);
    free(saving);
    on_saved(context, &outcome);
}
