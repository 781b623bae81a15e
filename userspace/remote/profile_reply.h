// SPDX-License-Identifier: BSD-2-Clause
/* The replies of the gRPC method Profile. Each is a ProfileResponse in a new memfd. */
#pragma once

#include "remote/profile_request.h"

/*
 * Builds the reply in the given form. An XSpace leaves out as much of the timeline as is needed to
 * stay within `max_bytes`, and a capture that is too large is sent as an XSpace. This takes seconds
 * and redirects standard output, so call it in a process of its own.
 */
MUST_CHECK struct error *profile_reply_from_capture(int capture_fd, enum reply_form form,
                                                    uint64_t max_bytes, int *reply_fd);

/*
 * Refuses the call, and destroys the error. With REPLY_AS_CAPTURE, the call fails with `status`.
 * With the other forms, it succeeds with an XSpace that holds only the reason, because XProf's
 * client shows the same text for every failed call. XProf's overview page shows that reason.
 */
void profile_refuse(struct grpc_call *call, enum reply_form form, enum grpc_status status,
                    struct error *error);
