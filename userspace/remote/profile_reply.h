// SPDX-License-Identifier: BSD-2-Clause
/* Answers to Profile. Each is a ProfileResponse in a new anonymous file. */
#pragma once

#include "remote/profile_request.h"

/*
 * Leaves out as much of the timeline as it must to stay within `max_bytes`. It takes seconds, and
 * takes over standard output, so it is for a process of its own.
 */
MUST_CHECK struct error *profile_reply_from_capture(int capture_fd, enum reply_form form,
                                                    uint64_t max_bytes, int *reply_fd);

/*
 * XProf's client shows one text for every failed call, so the reason goes into an XSpace, whose
 * overview page shows it. Takes the error.
 */
void profile_refuse(struct grpc_call *call, enum reply_form form, enum grpc_status status,
                    struct error *error);
