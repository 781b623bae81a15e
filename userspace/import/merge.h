// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes a new capture that combines a recording with the profiles that other profilers made during
 * it.
 */
#pragma once

#include "import/recording_info.h"

/* True unless the recording and the profile name different hosts. */
bool is_from_same_host(const struct recording_info *recording, const struct profile *profile);

/*
 * Finds the profile's time, process and threads in the recording, and fills in `placement`. The
 * error says why the profile does not belong to this recording.
 */
MUST_CHECK struct error *merge_align_profile(struct recording_info *recording,
                                             struct profile *profile, struct placement *placement);

/* Writes the records of a profile that merge_align_profile has accepted. */
MUST_CHECK struct error *merge_add_profile(struct recording_info *recording,
                                           struct profile *profile, struct placement *placement,
                                           struct capture_writer *writer);

/* Copies the recording's records. Call it last, because a profile may supersede some of them. */
MUST_CHECK struct error *merge_add_recording(const struct recording_info *recording,
                                             struct capture_writer *writer);
