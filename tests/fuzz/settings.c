// SPDX-License-Identifier: BSD-2-Clause
/* Fuzzes the daemon's settings file. No address in it is opened. */
#include "daemon/core/settings.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

#define IS_TERMINATED(text) (memchr(text, '\0', sizeof(text)) != NULL)

/* Checks the invariants that the daemon relies on after parsing. */
static void check(const struct daemon_settings *settings)
{
    const struct policy_settings *policy = &settings->policy;

    REQUIRE(IS_TERMINATED(settings->user) && settings->user[0]);
    REQUIRE(IS_TERMINATED(settings->control.socket) && settings->control.socket[0]);
    REQUIRE(IS_TERMINATED(settings->storage.directory) && settings->storage.directory[0]);
    REQUIRE(IS_TERMINATED(settings->metrics_address) && IS_TERMINATED(settings->remote.address));
    REQUIRE(policy->capture_ns >= SECOND && policy->capture_ns <= INT64_MAX);
    REQUIRE(policy->budget > 0 && policy->budget <= 1);
    REQUIRE(policy->slow_factor == 0 || (policy->slow_factor > 1 && policy->slow_factor < 1e10));
    REQUIRE(settings->storage.history_bytes && settings->storage.history_bytes <= INT64_MAX);
    REQUIRE(settings->storage.runs_ns && settings->storage.runs_ns <= INT64_MAX);
    REQUIRE(settings->control.max_recordings_per_user && settings->remote.max_captures);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct daemon_settings before = settings_default();
    struct daemon_settings settings = before;
    AUTO_FCLOSE FILE *file = fmemopen((void *)data, size, "r");

    REQUIRE(file);
    AUTO_ERROR struct error *error = settings_read(file, "file", &settings);

    check(&settings);
    REQUIRE(!error || starts_with(error->message, "file:"));
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): one is a copy of the other */
    REQUIRE(!error || memcmp(&settings, &before, sizeof(before)) == 0);
    return 0;
}
