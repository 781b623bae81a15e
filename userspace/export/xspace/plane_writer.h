// SPDX-License-Identifier: BSD-2-Clause
/* Streams a scene's planes as fields of an XSpace, in the way that XProf needs them. */
#pragma once

#include "export/proto_stream.h"
#include "export/timeline/planes.h"

/* Sorts the scene's rows and events, and uses the events up. */
void plane_set_write(struct plane_set *plane_set, struct proto_stream *stream);
