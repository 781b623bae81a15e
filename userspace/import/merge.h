// SPDX-License-Identifier: BSD-2-Clause
/* Makes a capture of a recording and of profiles that were made during it. */
#pragma once

#include "import/survey.h"

/* Whether the recording was made on the profile's host, as far as either says. */
bool is_of_same_host(const struct survey *survey, const struct profile *profile);

/* Finds the profile's time, process and threads in the recording, or says why it is not of it. */
MUST_CHECK struct error *merge_place(struct survey *survey, struct profile *profile,
                                     struct placement *placement);

/* Adds a profile that has been placed. */
MUST_CHECK struct error *merge_add_profile(struct survey *survey, struct profile *profile,
                                           struct placement *placement,
                                           struct capture_writer *writer);

/* Adds the recording's own records. It comes last, since the profiles may overrule some. */
MUST_CHECK struct error *merge_add_recording(const struct survey *survey,
                                             struct capture_writer *writer);
