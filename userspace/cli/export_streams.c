// SPDX-License-Identifier: BSD-2-Clause
#include "cli/export_streams.h"

#include "base/text.h"
#include "export/gzip.h"
#include "export/json/rows.h"
#include "export/profiles.h"
#include "export/text/terminal.h"
#include "export/timeline/chrome.h"

struct stream_job {
    struct run *run;
    file_producer *produce;
    bool is_compressed;
    uint64_t event_budget;
    char *omission;
    const struct capture_set *set; /* analysed already, in place of `run` */
};

static struct error *produce_chrome(FILE *out, void *context)
{
    struct stream_job *job = context;

    return chrome_write(&job->run->summary, job->run->reader, job->event_budget, out,
                        &job->omission);
}

static struct error *produce_folded(FILE *out, void *context)
{
    const struct stream_job *job = context;

    return folded_write(&job->run->summary, job->run->reader, out);
}

static struct error *produce_pprof(FILE *out, void *context)
{
    const struct stream_job *job = context;

    return pprof_write(&job->run->summary, job->run->reader, out);
}

static struct error *produce_rows(FILE *out, void *context)
{
    const struct stream_job *job = context;

    return rows_write(&job->run->summary, job->run->reader, job->run->capture_path, out);
}

static struct error *produce_rows_of_set(FILE *out, void *context)
{
    const struct capture_set *set = ((const struct stream_job *)context)->set;
    struct error *error = NULL;

    for (size_t i = 0; i < set->captures.count && !error; i++) {
        const struct set_capture *capture = &set->captures.items[i];
        AUTO_SUMMARY struct summary summary = {0};

        error = capture_set_summarise(set, i, &summary)
                    ?: rows_write(&summary, capture->reader, capture->path, out);
    }
    return error;
}

static struct error *produce_stream(FILE *out, void *context)
{
    struct stream_job *job = context;

    if (job->is_compressed && isatty(fileno(out)))
        return error_new("that format is compressed, and this is a terminal (give -o a file)");
    return (job->run ? run_analyse(job->run) : NULL)
               ?: job->is_compressed ? produce_gzipped(out, job->produce, job)
                                     : job->produce(out, job);
}

static struct error *write_stream(const char *path, struct stream_job job)
{
    job.is_compressed |= ends_with(path, ".gz");
    struct error *error = write_file(path, produce_stream, &job);

    if (!error && job.omission)
        print_line(stderr, "stallplane: %s", job.omission);
    free(job.omission);
    return error;
}

struct error *run_write_chrome(struct run *run, const char *path, uint64_t event_budget)
{
    return write_stream(path,
                        (struct stream_job){run, produce_chrome, .event_budget = event_budget});
}

struct error *run_write_folded(struct run *run, const char *path)
{
    run->spools_steps = true;
    return write_stream(path, (struct stream_job){run, produce_folded});
}

struct error *run_write_pprof(struct run *run, const char *path)
{
    run->spools_steps = true;
    return write_stream(path, (struct stream_job){run, produce_pprof, .is_compressed = true});
}

struct error *run_write_rows(struct run *run, const char *path)
{
    return write_stream(path, (struct stream_job){run, produce_rows});
}

struct error *runs_write_rows(const struct capture_set *set, const char *path)
{
    return write_stream(path, (struct stream_job){.produce = produce_rows_of_set, .set = set});
}
