// SPDX-License-Identifier: BSD-2-Clause
/*
 * The sampler takes the probes' place where they cannot load. At each sweep it reads /proc and the
 * job's memory, with only the job's own rights, and writes the same kinds of record as the probes.
 * It never stops a thread. docs/internals/sampler.md explains the method.
 */
#pragma once

#include "capture/writer.h"
#include "collect/sources/rank_source.h"
#include "formats/collector_protocol.h"

struct sampler;

struct sampler_settings {
    const struct scope_request *scope; /* borrowed; a command, a caller or some processes */
    enum level level;
    uint32_t client_pid;
    bool samples_densely;      /* even if steps are marked */
    struct rank_source *ranks; /* borrowed */
};

/* Fails if the scope is of running processes, and the kernel does not let this user read them. */
MUST_CHECK struct error *sampler_create(const struct sampler_settings *settings,
                                        struct capture_writer *writer, struct sampler **sampler);
void sampler_destroy(struct sampler *sampler);

/* Fills in the fields of the start record that describe the sampler. */
void sampler_describe(const struct sampler *sampler, struct start_record *start);
/* See address_spaces_script. */
char *sampler_script(struct sampler *sampler, uint32_t pid);

/* When to call sampler_sweep next. */
uint64_t sampler_due_ns(const struct sampler *sampler);
void sampler_sweep(struct sampler *sampler);
/* Call for each mark, before the next sweep. */
void sampler_on_mark(struct sampler *sampler, const struct record *mark, bool begins_step);
/* Under Yama, a child of stallplane_start's caller may be read once its agent has connected. */
void sampler_on_agent(struct sampler *sampler, uint32_t pid);

/* Call every second. Reports the threads that have changed, and fills in `tick`. */
void sampler_tick(struct sampler *sampler, struct tick_record *tick);
/* Call before the last tick. `signal` is one that the job was sent and then ended, or 0. */
void sampler_finish(struct sampler *sampler, uint32_t signal);
