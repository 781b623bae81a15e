// SPDX-License-Identifier: BSD-2-Clause
/* Which session each task of a launch records into. */
#include "unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <libgen.h>
#include <sys/wait.h>

#include "base/files.h"
#include "capture/run_directory.h"

#define RACERS 8
#define TASKS 1200

static int make_logdir(void **state)
{
    *state = format_string("%s/stallplane-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    return mkdtemp(*state) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

static int remove_logdir(void **state)
{
    AUTO_FREE char *logdir = *state;

    return nftw(logdir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* `variables` is NAME=VALUE, joined by spaces. Returns the capture, open in `fd` if not NULL. */
static char *create_with(const char *logdir, const char *variables, int *fd)
{
    AUTO_FREE char *copy = copy_string(variables);
    AUTO_CLOSE int capture_fd = -1;
    char *environment[16] = {0}, **usual = environ, *path = NULL;
    size_t count = 0;

    for (char *rest = copy; rest;)
        environment[count++] = strsep(&rest, " ");
    environ = environment;
    AUTO_ERROR struct error *error = run_create(logdir, &path, &capture_fd);

    environ = usual;
    if (error)
        abort(); /* this also runs in children, which cannot assert */
    if (fd)
        *fd = take_fd(&capture_fd);
    return path;
}

static char *session_with(const char *logdir, const char *variables)
{
    char *path = create_with(logdir, variables, NULL);

    *strrchr(path, '/') = '\0';
    return path;
}

static bool share_session(const char *logdir, const char *first, const char *second)
{
    AUTO_FREE char *one = session_with(logdir, first), *other = session_with(logdir, second);

    return strcmp(one, other) == 0;
}

static size_t count_matches(const char *logdir, const char *pattern)
{
    AUTO_FREE char *path = format_string("%s/" RUN_SESSIONS "/%s", logdir, pattern);
    CLEANUP(globfree) glob_t found = {0};

    glob(path, 0, NULL, &found);
    return found.gl_pathc;
}

/* Runs every task, from several processes at once. */
static void race(const char *logdir, const char *variables)
{
    int gate[2], status;

    assert_int_equal(pipe(gate), 0);
    for (int racer = 0; racer < RACERS; racer++) {
        if (fork())
            continue;
        close(gate[1]);
        if (read(gate[0], &status, 1) != 0)
            _exit(1);
        for (int task = racer; task < TASKS; task += RACERS) {
            AUTO_FREE char *all = format_string("SLURM_PROCID=%d %s", task, variables);

            free(create_with(logdir, all, NULL));
        }
        _exit(0);
    }
    close(gate[0]);
    close(gate[1]);
    while (wait(&status) > 0)
        assert_int_equal(status, 0);
}

#define STEP "SLURM_STEP_NUM_TASKS=1200 SLURM_JOB_ID=77 SLURM_STEP_ID="

static void tasks_that_start_at_once_make_one_run_for_each_launch(void **state)
{
    const char *launches[] = {STEP "0", STEP "1", STEP "1"};
    AUTO_FREE char *previous = NULL;

    for (size_t i = 0; i < ARRAY_LENGTH(launches); i++) {
        AUTO_CAPTURES struct capture_list newest = {0};

        race(*state, launches[i]);
        assert_int_equal(count_matches(*state, "*"), i + 1);
        assert_null(run_find_all(*state, &newest));
        assert_int_equal(newest.paths.count, TASKS);
        assert_string_not_equal(newest.paths.items[0], previous ?: "");
        replace_string(&previous, newest.paths.items[0]);
    }
}

static void any_number_of_unrelated_recordings_can_start_at_once(void **state)
{
    race(*state, "SLURM_JOB_ID=77");
    assert_int_equal(count_matches(*state, "*"), TASKS);
    assert_int_equal(count_matches(*state, "*/*.stallplane"), TASKS);
}

static void each_launcher_is_known_and_its_launches_stay_apart(void **state)
{
    const struct {
        const char *task, *common, *identity;
    } launchers[] = {
        {"RANK", "WORLD_SIZE=4 MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none", "MASTER_ADDR"},
        {"RANK", "WORLD_SIZE=4 MASTER_ADDR=localhost", "TORCHELASTIC_RUN_ID"},
        {"HOROVOD_RANK", "HOROVOD_SIZE=4", "HOROVOD_GLOO_RENDEZVOUS_PORT"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE=4", "PMIX_NAMESPACE"},
        {"PMI_RANK", "PMI_SIZE=4", "PMI_JOBID"},
        {"SLURM_PROCID", STEP "0", "SLURM_RESTART_COUNT"},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(launchers); i++) {
        char tasks[4][200];

        for (int task = 0; task < 4; task++)
            snprintf(tasks[task], sizeof(tasks[task]), "%s=%d %s %s=%d", launchers[i].task, task,
                     launchers[i].common, launchers[i].identity, task == 3);
        assert_true(share_session(*state, tasks[0], tasks[1]));
        assert_false(share_session(*state, tasks[2], tasks[3]));
    }
    assert_false(share_session(*state, "PMI_SIZE=2 PMI_RANK=0", "PMI_SIZE=2 PMI_RANK=1"));
}

static void a_late_task_joins_only_while_another_is_recording(void **state)
{
    const struct timespec long_ago[2] = {{.tv_sec = 1}, {.tv_sec = 1}};
    int fd;
    AUTO_FREE char *first = create_with(*state, "SLURM_PROCID=0 " STEP "0", &fd);
    const char *session = dirname(first);

    assert_int_equal(utimensat(AT_FDCWD, session, long_ago, 0), 0);
    AUTO_FREE char *in_time = session_with(*state, "SLURM_PROCID=1 " STEP "0");

    close(fd);
    assert_int_equal(utimensat(AT_FDCWD, session, long_ago, 0), 0);
    AUTO_FREE char *too_late = session_with(*state, "SLURM_PROCID=2 " STEP "0");

    assert_string_equal(in_time, session);
    assert_string_not_equal(too_late, session);
}

static void a_task_records_even_if_it_cannot_join(void **state)
{
    AUTO_FREE char *links = format_string("%s/.stallplane-launches", (char *)*state);
    char *first = create_with(*state, "SLURM_PROCID=0 " STEP "0", NULL);

    run_discard(first);
    free(first);
    assert_true(share_session(*state, "SLURM_PROCID=1 " STEP "0", "SLURM_PROCID=2 " STEP "0"));

    /* As on a file system that has no symbolic links. */
    assert_int_equal(nftw(links, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    close(creat(links, 0600));
    assert_false(share_session(*state, "SLURM_PROCID=0 " STEP "1", "SLURM_PROCID=1 " STEP "1"));
}

#define IN_LOGDIR(test) cmocka_unit_test_setup_teardown(test, make_logdir, remove_logdir)

RUN_TESTS(IN_LOGDIR(tasks_that_start_at_once_make_one_run_for_each_launch),
          IN_LOGDIR(any_number_of_unrelated_recordings_can_start_at_once),
          IN_LOGDIR(each_launcher_is_known_and_its_launches_stay_apart),
          IN_LOGDIR(a_late_task_joins_only_while_another_is_recording),
          IN_LOGDIR(a_task_records_even_if_it_cannot_join))
