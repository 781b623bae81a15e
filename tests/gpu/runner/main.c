// SPDX-License-Identifier: BSD-2-Clause
/* The bundle's `run`: chooses the libraries, runs each check in its own time, and packs up. */
#include <err.h>
#include <errno.h>
#include <ftw.h>
#include <getopt.h>
#include <libgen.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "checks.h"
#include "formats/vocabulary.h"
#include "jobs.h"
#include "table.h"
#include "tests/gpu/contract.h"

#define RESULTS "gpu-results"
#define MOST_ARCHIVE_BYTES (15 << 20)
#define OVERRUN_S 30 /* past its deadline, after which a check itself counts as hung */

/*
 * A check has its own seconds, and those that the earlier ones left. Together they are nine
 * minutes, and the most telling come first. One with no function is in frameworks/checks.py.
 */
static const struct check {
    const char *name;
    const char *title;
    void (*run)(void);
    unsigned seconds;
} checks[] = {
    {"start", "injection, return codes, counts, clock and NVML", check_start, 15},
    {"torch", "causes planted in unmarked PyTorch jobs, with and without probes", NULL, 75},
    {"profiler", "torch.profiler keeps its kernels", NULL, 20},
    {"hang", "a kernel that never ends, and then SIGABRT", NULL, 20},
    {"ranks", "two ranks over NCCL: healthy, late and absent", NULL, 50},
    {"attach", "record --pid on an unprepared PyTorch job", NULL, 15},
    {"jax", "causes planted in JAX, and its own profiler", NULL, 45},
    {"compile", "torch.compile, and a step captured as one graph", NULL, 45},
    {"shared", "another process on the GPU", NULL, 15},
    {"overhead", "the cost to PyTorch, beside torch.profiler's", NULL, 20},
    {"exit", "the last kernels, workers and SIGKILL", check_exit, 15},
    {"join", "every operation finds its call", check_join, 5},
    {"dormant", "an agent that is switched on later", check_dormant, 15},
    {"causes", "planted in a C job", check_causes, 15},
    {"cupti", "a second client, held buffers and the driver's prologues", check_cupti, 20},
    {"graphs", "a second capture, and a long replay", check_graphs, 15},
    {"cost", "per launch, and per step of 500 kernels of 20 us", check_cost, 25},
    {"long", "90 s of PyTorch at a high rate of launches", NULL, 110},
};

static const char usage[] =
    "Usage: run [OPTIONS] [CHECK...]\n"
    "Checks stallplane on this machine's first GPU, in about nine minutes at most.\n\n"
    "  -o FILE        where to put the results (" RESULTS ".tar.gz)\n"
    "  --python PATH  a Python that has PyTorch and JAX (the bundle's, or else python3)\n"
    "  --cuda NAME    cuda-12, cuda-13 or double (the newest that suits the GPU and its driver)\n"
    "  --limit N      seconds after which a job counts as hung (20; a framework's gets 60)\n\n"
    "Exits with 0, with 1 if a check failed, 2 for wrong usage, and 77 if there is no GPU.\n"
    "The checks, all by default:\n";

static _Noreturn void show_usage(FILE *out, int status)
{
    fputs(usage, out);
    for (size_t i = 0; i < ARRAY_LENGTH(checks); i++)
        fprintf(out, "  %-14s %s\n", checks[i].name, checks[i].title);
    exit(status);
}

/* Links are kept, as a virtual environment's Python is one. */
static char *absolute(const char *path)
{
    AUTO_FREE char *here = getcwd(NULL, 0);

    return *path == '/' ? copy_string(path) : format_string("%s/%s", here ?: "", path);
}

static void use_cuda(const char *name)
{
    setting.cuda = format_string("%s/%s", setting.bundle, name);
    setting.cuda_major = ends_with(name, "-12") ? 12 : 13;
}

/* Returns the archive's path. */
static char *parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"python", required_argument, NULL, 'p'},
        {"cuda", required_argument, NULL, 'c'},
        {"limit", required_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *archive = RESULTS ".tar.gz";
    uint64_t limit_s = 20;

    for (int option; (option = getopt_long(argc, argv, "o:h", options, NULL)) != -1;) {
        if (option == 'o')
            archive = optarg;
        else if (option == 'p')
            setting.python = strchr(optarg, '/') ? absolute(optarg) : optarg;
        else if (option == 'c')
            use_cuda(optarg);
        else if (option == 'h')
            show_usage(stdout, 0);
        else if (option != 'l' || !parse_unsigned(optarg, &limit_s) || !limit_s || limit_s > 3600)
            show_usage(stderr, 2);
    }
    setting.limit_ns = limit_s * SECOND;
    if (setting.cuda && access(setting.cuda, X_OK) < 0)
        err(2, "cannot use %s (give --cuda a directory of the bundle)", setting.cuda);
    char *path = absolute(archive);
    AUTO_FREE char *copy = copy_string(path);

    if (access(dirname(copy), W_OK) < 0)
        err(2, "cannot write %s (choose another file with -o)", path);
    return path;
}

/* A bit for each check. */
static unsigned choose_checks(char **names)
{
    unsigned chosen = *names ? 0 : ~0U;

    for (; *names; names++) {
        size_t i = 0;

        while (i < ARRAY_LENGTH(checks) && strcmp(checks[i].name, *names) != 0)
            i++;
        if (i == ARRAY_LENGTH(checks))
            errx(2, "there is no check called %s (see --help)", *names);
        chosen |= 1U << i;
    }
    return chosen;
}

/* The jobs run as we do, with no other tool in them and CUDA's usual timing, and leave no cores. */
static void clean_environment(void)
{
    static const char *const variables[] = {
        "SUDO_UID",
        "SUDO_GID",
        "CUDA_INJECTION64_PATH",
        "NVTX_INJECTION64_PATH",
        "STALLPLANE_AGENT",
        "STALLPLANE_CUPTI",
        "CUDA_LAUNCH_BLOCKING",
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    };

    for (size_t i = 0; i < ARRAY_LENGTH(variables); i++)
        unsetenv(variables[i]);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
}

/* Returns an exit status, which is 0 if there is a GPU to check. */
static int describe_machine(void)
{
    struct job *job = WORKLOAD("machine", JOB_SLOW | JOB_ALWAYS, "describe");
    AUTO_ERROR struct error *error = job_run(job);
    AUTO_FREE char *gpu = answer_text("machine", "gpu");
    long driver = answer("machine", "driver"), capability = answer("machine", "capability");
    struct utsname host;

    if (job->status == STATUS_NO_GPU) {
        AUTO_LINES struct lines why = read_lines("machine", ".err");

        table_line("SKIPPED: there is no GPU here, so nothing was checked (%s).",
                   why.count ? why.items[why.count - 1] : "");
        return STATUS_NO_GPU;
    }
    if (error) {
        row(FAILED, "the GPU", "%s", error->message);
        return 1;
    }
    setting.is_double = answer("machine", "double") > 0;
    if (!setting.cuda) /* CUDA 13 dropped the V100 */
        use_cuda(driver >= 13000 && capability >= 75 ? "cuda-13" : "cuda-12");
    uname(&host);
    AUTO_LINES struct lines revision = read_lines(setting.bundle, "/revision");

    table_line("stallplane " STALLPLANE_VERSION " (%s), Linux %s, user %u",
               revision.count ? revision.items[0] : "no revision", host.release, getuid());
    table_line("%s, compute capability %ld.%ld, a driver for CUDA %ld.%ld, libraries of %s", gpu,
               capability / 10, capability % 10, driver / 1000, driver % 1000 / 10,
               strrchr(setting.cuda, '/') + 1);
    if (setting.is_double)
        table_line("THIS IS THE DOUBLE, NOT A GPU: it tests the checks, and says nothing of CUDA.");
    return 0;
}

static void run_check(const struct check *check)
{
    int status = 0;

    table_line("%s: %s", check->name, check->title);
    setting.deadline_ns += check->seconds * SECOND;
    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm((unsigned)(sub_sat(setting.deadline_ns, monotonic_ns()) / SECOND) + OVERRUN_S);
        if (check->run)
            check->run();
        else
            check_framework(check->name);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
        row(FAILED, check->name, "the check itself did not finish (wait status %d)", status);
}

/* After every check, so that a run that is killed leaves what it had. */
static struct error *pack(const char *archive, bool with_captures)
{
    AUTO_FREE char *draft = format_string("%s.part", archive);
    struct job job = {"scratch-tar",
                      JOB_ALWAYS | JOB_OWN_CUDA,
                      {"tar", "-czf", draft, "--exclude=scratch*", "--exclude=*.xplane.pb",
                       with_captures ? "--exclude=cost-*/plugins" : "--exclude=*.stallplane", "-C",
                       "..", RESULTS}};
    struct error *error = job_run(&job);

    /* GNU tar's 1 means that a file grew meanwhile. */
    if (error && job.status == 1 && access(draft, F_OK) == 0)
        error_destroy(take(error));
    if (!error && rename(draft, archive) < 0)
        error = error_system(errno, "cannot write %s", archive);
    return error;
}

static struct error *pack_within_limit(const char *archive)
{
    struct error *error = pack(archive, true);
    struct stat packed;

    if (error || stat(archive, &packed) < 0 || packed.st_size <= MOST_ARCHIVE_BYTES)
        return error;
    return pack(archive, false);
}

static int run_checks(unsigned chosen, const char *archive)
{
    struct job *holder = WORKLOAD("scratch-hold", JOB_ALWAYS, "hold");
    bool is_held = went_well("the driver", job_start(holder));
    uint64_t began_ns = setting.deadline_ns = monotonic_ns();

    /* Its output goes with the results, whatever it finds. */
    error_destroy(job_run(&(struct job){"doctor", JOB_ALWAYS, {setting.tracer, "doctor"}}));
    for (size_t i = 0; i < ARRAY_LENGTH(checks); i++) {
        if (chosen >> i & 1) {
            run_check(&checks[i]);
            error_destroy(pack_within_limit(archive)); /* the last packing reports it */
        } else {
            setting.deadline_ns += checks[i].seconds * SECOND;
        }
    }
    if (is_held)
        kill(holder->pid, SIGKILL);
    table_line("%u passed, %u failed, %u noted and %u skipped in %lu s%s", table_count(PASSED),
               table_count(FAILED), table_count(NOTED), table_count(SKIPPED),
               (monotonic_ns() - began_ns) / SECOND, setting.is_double ? ", ON THE DOUBLE" : "");
    return table_count(FAILED) > 0;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *where)
{
    return remove(path);
}

int main(int argc, char **argv)
{
    char *self = realpath("/proc/self/exe", NULL);

    if (!self)
        err(1, "cannot find the bundle (mount /proc)");
    setting.bundle = dirname(self);
    setting.tracer = format_string("%s/stallplane", setting.bundle);
    setting.workload = format_string("%s/workload", setting.bundle);
    AUTO_FREE char *archive = parse_options(argc, argv);
    unsigned chosen = choose_checks(argv + optind);
    AUTO_FREE char *temporary = absolute(getenv("TMPDIR") ?: "/tmp");
    AUTO_FREE char *top = format_string("%s/gpu-checks-XXXXXX", temporary);

    if (!mkdtemp(top) || chdir(top) < 0 || mkdir(RESULTS, 0755) < 0 || chdir(RESULTS) < 0)
        err(1, "cannot make a directory in %s (set TMPDIR)", temporary);
    clean_environment();
    table_init();
    int status = describe_machine() ?: run_checks(chosen, archive);
    AUTO_ERROR struct error *error = status == STATUS_NO_GPU ? NULL : pack_within_limit(archive);

    if (error)
        errx(1, "%s (the results are in %s/" RESULTS ")", error->message, top);
    if (status != STATUS_NO_GPU)
        printf("The table, logs, captures and fixtures are in %s\n", archive);
    nftw(top, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return status;
}
