// SPDX-License-Identifier: BSD-2-Clause
/* Writes a set of planes as fields of an XSpace, in the form that XProf expects. */
#pragma once

#include "export/proto_stream.h"
#include "export/timeline/planes.h"

/* Sorts the rows and events, and removes each event as it is written. */
void plane_set_write(struct plane_set *plane_set, struct proto_stream *stream);
