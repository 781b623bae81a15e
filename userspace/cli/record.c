// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane record`: starts the job and owns the output. It drops any privilege that it can. */
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "analyze/stacks/activities.h"
#include "cli/commands.h"
#include "cli/publish.h"
#include "cli/record_options.h"
#include "cli/run.h"
#include "cli/summary_process.h"
#include "collect/proc/command_line.h"
#include "collect/proc/scope.h"
#include "export/text/terminal.h"
#include "privilege/privilege.h"
#include "recording/agent_environment.h"
#include "recording/job.h"
#include "recording/signal_relay.h"
#include "recording/targets.h"
#include "symbols/elf_functions.h"

#define CHECK_PERIOD_NS (1100 * MILLISECOND)
/*
 * Counting steps reads the whole capture, so it is done less and less often: the interval is the
 * time recorded so far, divided by this.
 */
#define COUNT_PERIOD_DIVISOR 4

struct record_state {
    struct record_options options;
    struct live_recording recording;
    struct summary_process summary;
    struct job job; /* `job` and `relay` are used when running a command */
    struct signal_relay relay;
    struct targets targets; /* used when attaching */
};

static void record_state_deinit(struct record_state *state)
{
    analysis_cancel(&state->summary.process);
    signal_relay_deinit(&state->relay);
    job_deinit(&state->job);
    targets_deinit(&state->targets);
    live_recording_deinit(&state->recording);
}

static struct error *prepare_job(struct record_state *state)
{
    struct collector_request *request = &state->options.request;

    if (may_be_native_function(request->step_function))
        command_list_files(state->options.command, sizeof(request->first_files),
                           request->first_files);
    agent_environment_prepare(request, state->recording.agent_address);
    struct error *error = job_init(&state->job, state->options.command);

    request->scope.pids[request->scope.pid_count++] = (uint32_t)state->job.pid;
    if (error)
        return error;
    return signal_relay_init(&state->relay);
}

static struct error *prepare_targets(struct record_state *state)
{
    struct collector_request *request = &state->options.request;
    const char *cgroup = state->options.cgroup;
    struct error *error = cgroup ? scope_find_cgroup(cgroup, request->scope.cgroup) : NULL;

    agent_environment_explain_no_gpu(request);
    if (error)
        return error;
    return targets_init(&state->targets, &request->scope);
}

/*
 * Starts the recording. The job starts only at the end, so that it does not run if anything fails.
 */
static struct error *prepare(struct record_state *state)
{
    struct record_options *options = &state->options;
    struct live_recording *recording = &state->recording;
    struct collector_reply reply;
    struct error *error = live_recording_init(recording, &options->collector);

    complain(take(recording->collector.daemon_refusal));
    if (!error)
        error = privilege_return_to_user();
    if (!error)
        error = activity_rules_check();
    if (!error)
        error = options->command ? prepare_job(state) : prepare_targets(state);
    if (!error)
        error = live_recording_create_run(recording, options->logdir, !options->has_max_size);
    if (!error)
        error = live_recording_start(recording, &options->request, &reply);
    if (error)
        return error;
    warn_of_logdir(options->logdir, stderr);
    if (reply.notice[0])
        print_line(stderr, "stallplane: %s", reply.notice);
    if (options->command && reply.is_sampled && python_hooks_are_allowed())
        complain(error_context(python_hooks_publish(options->command, recording->agent_address,
                                                    state->job.hooks_entry),
                               "the framework's steps will not be marked"));
    if (options->command) {
        error = signal_relay_start(&state->relay, &state->job);
        if (error)
            return error;
        return job_release(&state->job);
    }
    if (!options->duration_ns)
        print_line(stderr, "stallplane: recording; Ctrl-C ends it, and leaves the job running");
    return NULL;
}

static bool is_own_child(const struct record_state *state, pid_t pid)
{
    return pid == state->job.pid || pid == state->recording.collector.child ||
           pid == state->recording.writer.pid || pid == state->summary.process.pid;
}

/*
 * If `record` is PID 1 of a container or the sampler's proxy, it inherits orphans and must reap
 * them. The children that it forked are reaped elsewhere.
 */
static void reap_orphans(const struct record_state *state)
{
    siginfo_t child = {0};
    bool has_orphans = getpid() == 1 || state->recording.collector.adopts_orphans;

    while (has_orphans && waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           child.si_pid && !is_own_child(state, child.si_pid))
        waitpid(child.si_pid, NULL, 0);
}

/*
 * Returns true at the deadline. Returns false if the job ends or `watched_fd` (which may be -1)
 * becomes readable.
 */
static bool wait_for_job(struct record_state *state, uint64_t deadline_ns, int watched_fd)
{
    struct pollfd fds[] = {
        {.fd = state->relay.child_fd, .events = POLLIN},
        {.fd = watched_fd, .events = POLLIN},
    };
    struct signalfd_siginfo info;

    for (job_poll(&state->job); !state->job.has_ended && !fds[1].revents; job_poll(&state->job)) {
        uint64_t left_ns = sub_sat(deadline_ns, monotonic_ns());

        reap_orphans(state);
        if (!left_ns)
            return true;
        poll(fds, ARRAY_LENGTH(fds), (int)min_u64(left_ns / MILLISECOND + 1, INT_MAX));
        while (read(state->relay.child_fd, &info, sizeof(info)) > 0)
            continue;
    }
    return false;
}

/*
 * Whether the job is past the last step of --steps. Runs in a child. The collector sees only marks,
 * so counting steps takes an analysis.
 */
static bool is_past_last_step(void *context)
{
    const struct record_state *state = context;
    AUTO_RUN struct run run = {0};
    AUTO_ERROR struct error *error = run_open(&run, state->recording.capture_path);

    if (!error)
        error = run_analyse(&run);
    if (error || !run.summary.loops.count || run.summary.found.last <= state->options.steps.last)
        return false;
    const struct loop *loop = run.summary.loops.items[0].loop;

    /*
     * When the job is recorded from its start, an inferred loop might be data preparation rather
     * than training.
     */
    return !loop->is_evaluation && !(state->options.command && is_inferred(loop->method));
}

static bool check_last_step_in_child(struct record_state *state)
{
    struct analysis_process counter;

    analysis_start(&counter, is_past_last_step, state, false);
    return analysis_wait(&counter, NULL, -1) == ANALYSIS_TRUE;
}

/* Returns when the recording should end. */
static void wait_for_end(struct record_state *state)
{
    const struct record_options *options = &state->options;
    uint64_t start_ns = monotonic_ns(), next_count_ns = start_ns + CHECK_PERIOD_NS;
    uint64_t end_ns = options->duration_ns ? start_ns + options->duration_ns : UINT64_MAX;
    int control_fd = state->recording.collector.control_fd;

    for (;;) {
        uint64_t until_ns = min_u64(monotonic_ns() + CHECK_PERIOD_NS, end_ns);
        bool timed_out = options->command ? wait_for_job(state, until_ns, control_fd)
                                          : targets_wait(&state->targets, until_ns, control_fd);

        if (!timed_out || until_ns == end_ns)
            return;
        if (live_recording_is_low_on_disk(&state->recording)) {
            print_line(stderr,
                       "stallplane: the recording ends here, because disk space is running low "
                       "(record elsewhere with -o, or choose a --max-size)");
            return;
        }
        summary_process_start_if_long(&state->summary);
        if (options->steps.last == INT64_MAX || until_ns < next_count_ns)
            continue;
        if (check_last_step_in_child(state))
            return;
        next_count_ns = monotonic_ns() + (until_ns - start_ns) / COUNT_PERIOD_DIVISOR;
    }
}

static bool print_summary_error(void *context, struct error *error)
{
    return !complain(error);
}

/* Returns true if the summary was published, or if the user chose to skip it. */
static bool summarise(struct record_state *state)
{
    bool has_job = state->options.command != NULL;
    enum analysis_outcome outcome =
        summary_process_finish(&state->summary, has_job ? &state->job : NULL,
                               has_job ? state->relay.interrupt_fd : state->targets.signal_fd);

    complain(summary_process_error(&state->summary, outcome));
    return outcome == ANALYSIS_TRUE || outcome == ANALYSIS_INTERRUPTED;
}

/*
 * Waits for the job, and returns its exit status. If Ctrl-C killed the job, `record` dies of SIGINT
 * too, because a shell stops its `for` or `while` loop at Ctrl-C only if its child died of SIGINT.
 */
static int end_as_job_did(struct record_state *state)
{
    sigset_t interrupt;

    wait_for_job(state, UINT64_MAX, -1);
    if (signal_relay_stop(&state->relay) && state->job.fatal_signal == SIGINT) {
        signal_relay_deinit(&state->relay);
        signal(SIGINT, SIG_DFL);
        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        raise(SIGINT);
        sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
    }
    return state->job.exit_status;
}

/* The signal that killed the job, or a request to end that it obeyed. 0 if there was neither. */
static uint32_t ending_signal(const struct record_state *state)
{
    struct pollfd interrupt = {.fd = state->relay.interrupt_fd, .events = POLLIN};

    if (!state->job.has_ended)
        return 0;
    if (state->job.fatal_signal)
        return (uint32_t)state->job.fatal_signal;
    return poll(&interrupt, 1, 0) > 0 ? SIGTERM : 0;
}

int record_command(int argc, char **argv)
{
    CLEANUP(record_state_deinit)
    struct record_state state = {
        .recording = NO_LIVE_RECORDING,
        .job.gate_fd = -1,
        .relay = NO_SIGNAL_RELAY,
        .targets.signal_fd = -1,
    };
    struct job *job = &state.job;
    struct collector_reply reply = {0};

    record_options_parse(argc, argv, &state.options);
    if (complain(prepare(&state))) {
        live_recording_discard(&state.recording);
        return job->has_ended ? job->exit_status : EXIT_OWN_FAILURE;
    }
    state.summary = (struct summary_process){
        .recording = &state.recording,
        .out = stderr,
        .shows_progress = !state.options.command,
        .on_published = print_summary_error,
    };
    wait_for_end(&state);

    bool has_ended = job->has_ended || state.targets.have_ended;

    state.recording.collector.job_signal = ending_signal(&state);
    struct error *error = live_recording_stop(&state.recording, has_ended, &reply);
    bool is_complete = false;

    if (reply.failure[0]) {
        complain(error);
        live_recording_discard(&state.recording);
    } else {
        is_complete = !complain(error_context(error, "the recording ended early%s",
                                              has_ended ? "" : ", and the job goes on"));
        is_complete &= summarise(&state);
    }
    collector_client_deinit(&state.recording.collector);
    if (state.options.command)
        return end_as_job_did(&state);
    return is_complete ? EXIT_SUCCESS : EXIT_OWN_FAILURE;
}
