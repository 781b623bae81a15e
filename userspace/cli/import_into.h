// SPDX-License-Identifier: BSD-2-Clause
/* `import --into`: gives each profile to the capture of a run that it was made during. */
#pragma once

#include "import/new_session.h"
#include "import/profile.h"

/* Begins `session` beside the run, and writes each of the run's captures into it. */
MUST_CHECK struct error *import_into(const char *run, struct profile *profiles, size_t count,
                                     struct new_session *session);
