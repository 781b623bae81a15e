// SPDX-License-Identifier: BSD-2-Clause
/* What the broker does not do itself, but in a short-lived child that has less privilege. */
#pragma once

#include "collect/broker/broker.h"
#include "collect/files/code_files.h"
#include "collect/files/uprobe_sites.h"
#include "privilege/privilege.h"

struct job_file_request {
    const struct code_location *location;
    const struct code_handles *handles;
    const struct identity *job;
    int namespace_fd;    /* the job's user namespace, or -1 if that is ours */
    bool is_for_another; /* whose id such a namespace may lack */
};

/* As code_file_open, with the job's own rights. FUSE and NFS may grant them what they refuse root.
 */
int open_as_job(const struct broker_settings *settings, const struct job_file_request *request,
                struct code_file_status *status);

/* The child can read only `fd`. It does so as `reader`, which may be NULL. */
MUST_CHECK struct error *find_sites_apart(const struct broker_settings *settings, int fd,
                                          const struct identity *reader, enum framework framework,
                                          struct uprobe_sites *sites);
