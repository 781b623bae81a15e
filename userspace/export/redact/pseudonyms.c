// SPDX-License-Identifier: BSD-2-Clause
/* Assigns pseudonyms, and decides which parts of paths, peers and stacks are public. */
#include "export/redact/pseudonyms.h"

#include <ctype.h>
#include <fnmatch.h>

#include "analyze/window/waits.h"
#include "base/text.h"
#include "formats/probe_events.h"
#include "formats/records.h"

/*
 * Each kind of pseudonym has these limits, since a dataset can have any number of files. Once a
 * limit is reached, every new name gets the number 0.
 */
#define MAX_NAMES (1 << 19)
#define MAX_TOTAL_NAME_BYTES (32 << 20)

#define DIGITS "0123456789"

/* Only listed extensions are kept, because the text after a dot could be a surname or a domain. */
#define PUBLIC_EXTENSIONS                                                                          \
    " .py .pyc .ipynb .sh .jpg .jpeg .JPEG .JPG .png .webp .tif .tiff .mp4 .mp3 .wav .flac .txt "  \
    ".csv .json .jsonl .yaml .parquet .arrow .npy .npz .h5 .hdf5 .pkl .tfrecord .mdb .db .bin "    \
    ".idx .tar .gz .zst .zip .pt .pth .ckpt .safetensors .log .lock .tmp "

/* Path components to keep. The analysis needs some, and the rest are the same on every machine. */
#define PUBLIC_COMPONENTS " . .. ... bin dev proc sys shm pts tty null zero urandom runpy.py "

/* Patterns for fnmatch's FNM_EXTMATCH. */
static const char *const public_programs[] = {
    "python*([0-9.])?(t)",
    "@(sh|bash|dash|sudo|env|timeout|sleep|cat|gzip|pigz|bzip2|xz|zstd|tar|ffmpeg|git|rsync)",
    "@(curl|wget|aws|gsutil|s5cmd|rclone|gcsfuse)",
    "@(torchrun|srun|slurmstepd|mpirun|sshd|systemd|containerd|dockerd|kubelet|nvidia-smi)",
    "@(stallplane|ptxas|gcc|g++|cc1plus|ld|jemalloc_bg_thd|gloo_tcp_loop|\\[vdso\\])",
    "pt_@(main_thread|data_worker|data_pin|gloo_runloop|nccl_watchdg|nccl_heartbt|elastic)",
    "pt_autograd_+([0-9])",
    "tf_@(Compute|XLA*|data_iterato*|data_private*|data_paralle*)",
    "cuda@(-EvtHandlr|+([0-9a-f]))",
    "@(kworker|ksoftirqd|migration|swapper)/+([0-9u:H])",
};

static const char *const kind_prefixes[PSEUDONYM_KINDS] = {
    [PSEUDONYM_OTHER] = "text",   [PSEUDONYM_HOST] = "host",     [PSEUDONYM_PEER] = "peer",
    [PSEUDONYM_JOB] = "job",      [PSEUDONYM_GPU] = "gpu",       [PSEUDONYM_DIRECTORY] = "dir",
    [PSEUDONYM_FILE] = "file",    [PSEUDONYM_SOURCE] = "source", [PSEUDONYM_CGROUP] = "cgroup",
    [PSEUDONYM_PROGRAM] = "name", [PSEUDONYM_WORD] = "word",     [PSEUDONYM_VALUE] = "value",
};

/* Returns the name behind a pseudonym in a source path, or `component` if it is no pseudonym. */
static const char *original_component(const struct pseudonyms *pseudonyms, const char *component)
{
    static const enum pseudonym_kind kinds[] = {PSEUDONYM_DIRECTORY, PSEUDONYM_SOURCE,
                                                PSEUDONYM_PROGRAM};

    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        const struct string_pool *names = &pseudonyms->names[kinds[i]];
        const char *prefix = kind_prefixes[kinds[i]];
        unsigned long number =
            starts_with(component, prefix) ? strtoul(component + strlen(prefix), NULL, 10) : 0;

        if (number && number <= names->strings.count)
            return interned_text(names, (uint32_t)number);
    }
    return component;
}

/* Undoes the redaction of a source path, so that the user's activity rules can match it. */
static char *original_path(void *pseudonyms, const char *path)
{
    AUTO_FREE char *copy = copy_string(path);
    char *original = NULL;

    if (starts_with(path, LIBRARY_PREFIX))
        return take(copy);
    for (char *rest = copy; rest;)
        text_append(&original, "/", original_component(pseudonyms, strsep(&rest, "/")));
    return original;
}

void pseudonyms_init(struct pseudonyms *pseudonyms)
{
    *pseudonyms = (struct pseudonyms){0};
    activity_rules_set_lookup(original_path, pseudonyms);
    /* activity_rules_check has already reported any error in the user's rules. */
    error_destroy(activity_rules_init(&pseudonyms->rules));
    vector_for_each (rule, &pseudonyms->rules.all) {
        AUTO_FREE char *pattern = copy_string(rule->file);

        for (char *rest = pattern; rest && !rule->is_user_defined;)
            intern_id(&pseudonyms->rule_components, strsep(&rest, "/"));
    }
}

void pseudonyms_deinit(struct pseudonyms *pseudonyms)
{
    activity_rules_set_lookup(NULL, NULL);
    for (enum pseudonym_kind kind = 0; kind < PSEUDONYM_KINDS; kind++)
        string_pool_deinit(&pseudonyms->names[kind]);
    activity_rules_deinit(&pseudonyms->rules);
    string_pool_deinit(&pseudonyms->rule_components);
}

void put_pseudonym(struct pseudonyms *pseudonyms, enum pseudonym_kind kind, const char *name,
                   FILE *out)
{
    struct string_pool *names = &pseudonyms->names[kind];
    bool has_room = names->strings.count < MAX_NAMES && names->size_bytes < MAX_TOTAL_NAME_BYTES;
    uint32_t number = has_room || intern_lookup(names, name) ? intern_id(names, name) : 0;

    fprintf(out, "%s%u", kind_prefixes[kind], number);
}

static bool is_shared_library(const char *name)
{
    const char *version = strstr(name, ".so");

    return version && !strchr(name, '/') && !version[3 + strspn(version + 3, "." DIGITS)];
}

static void put_file_name(struct pseudonyms *pseudonyms, enum pseudonym_kind kind, const char *name,
                          FILE *out)
{
    const char *extension = strrchr(name, '.');

    put_pseudonym(pseudonyms, kind, name, out);
    if (is_listed(PUBLIC_EXTENSIONS, extension))
        fputs(extension, out);
}

/*
 * Redacts a path one component at a time. From the offset `package_start` on, keeps the components
 * that appear in the built-in activity rules, so that those rules still match.
 */
static void put_components(struct pseudonyms *pseudonyms, enum pseudonym_kind kind,
                           const char *path, size_t package_start, FILE *out)
{
    AUTO_FREE char *copy = copy_string(path);

    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, "/");
        bool is_in_rules = (size_t)(name - copy) >= package_start &&
                           intern_lookup(&pseudonyms->rule_components, name);

        bool is_public = !strchr(name, ' ') && is_listed(PUBLIC_COMPONENTS, name);
        bool is_library = !rest && is_shared_library(name);

        if (!*name || is_in_rules || is_public || is_library)
            fputs(name, out);
        else if (kind == PSEUDONYM_CGROUP)
            put_pseudonym(pseudonyms, PSEUDONYM_CGROUP, name, out);
        else if (rest)
            put_pseudonym(pseudonyms, PSEUDONYM_DIRECTORY, name, out);
        else
            put_file_name(pseudonyms, kind, name, out);
        if (rest)
            fputc('/', out);
    }
}

void put_path(struct pseudonyms *pseudonyms, enum pseudonym_kind kind, const char *path, FILE *out)
{
    put_components(pseudonyms, kind, path, SIZE_MAX, out);
}

void put_source_path(struct pseudonyms *pseudonyms, const char *path, FILE *out)
{
    if (starts_with(path, LIBRARY_PREFIX) || is_listed(" <string> <stdin> ", path)) {
        fputs(path, out);
        return;
    }
    /* Add a leading slash, so that a package is also found at the start of a relative path. */
    AUTO_FREE char *with_slash = format_string("/%s", path);
    const char *package = activity_rules_find_package(&pseudonyms->rules, with_slash);
    size_t package_start = SIZE_MAX;

    /* In transformers/src/transformers, the first "transformers" identifies the package. */
    if (package) {
        AUTO_FREE char *directory = format_string("/%.*s/", (int)strcspn(package, "/"), package);

        package_start = (size_t)(strstr(with_slash, directory) - with_slash);
    }
    put_components(pseudonyms, PSEUDONYM_SOURCE, path, package_start, out);
}

static void put_peer(struct pseudonyms *pseudonyms, const char *peer, FILE *out)
{
    const char *port = strrchr(peer, ':') + 1;
    AUTO_FREE char *address = format_string("%.*s", (int)(port - 1 - peer), peer);
    bool is_loopback = starts_with(address, "127.") && !address[strspn(address, "." DIGITS)];

    if (is_loopback || strcmp(address, "[::1]") == 0) {
        fputs(address, out);
    } else {
        fputc('[', out);
        put_pseudonym(pseudonyms, PSEUDONYM_PEER, address, out);
        fputc(']', out);
    }
    fprintf(out, ":%.*s", (int)strspn(port, DIGITS), port);
}

static bool is_kernel_object(const char *resource)
{
    static const char *const prefixes[] = {RESOURCE_PREFIX_SEMAPHORE, RESOURCE_PREFIX_MUTEX,
                                           RESOURCE_PREFIX_PIPE, RESOURCE_PREFIX_SOCKET,
                                           RESOURCE_PREFIX_UNIX};

    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++) {
        if (starts_with(resource, prefixes[i])) {
            const char *number = resource + strlen(prefixes[i]);

            return strcmp(number + strspn(number, DIGITS "abcdefx"), "]") == 0;
        }
    }
    return strcmp(resource, RESOURCE_NAME_GIL) == 0;
}

/* A Unix socket's server is named "socket:[PATH]". The analysis needs the prefix. */
static void put_server(struct pseudonyms *pseudonyms, const char *resource, FILE *out)
{
    fputs(RESOURCE_PREFIX_SOCKET, out);
    put_pseudonym(pseudonyms, PSEUDONYM_PEER, resource, out);
    fputc(']', out);
}

void put_resource(struct pseudonyms *pseudonyms, const char *resource, FILE *out)
{
    if (is_kernel_object(resource))
        fputs(resource, out);
    else if (is_peer(resource))
        put_peer(pseudonyms, resource, out);
    else if (starts_with(resource, RESOURCE_PREFIX_SOCKET))
        put_server(pseudonyms, resource, out);
    else
        put_path(pseudonyms, PSEUDONYM_FILE, resource, out);
}

static bool is_public_program(const char *name)
{
    /* Skip long names: FNM_EXTMATCH can be slow on them, and every public name is short. */
    for (size_t i = 0; strlen(name) < 64 && i < ARRAY_LENGTH(public_programs); i++)
        if (fnmatch(public_programs[i], name, FNM_EXTMATCH) == 0)
            return true;
    return !*name || is_shared_library(name) || strcmp(name, OTHER_USER_NAME) == 0;
}

void put_program(struct pseudonyms *pseudonyms, const char *name, FILE *out)
{
    if (is_public_program(name))
        fputs(name, out);
    else if (ends_with(name, ".py"))
        put_path(pseudonyms, PSEUDONYM_SOURCE, name, out);
    else
        put_path(pseudonyms, PSEUDONYM_PROGRAM, name, out);
}

/*
 * `frame` may be only part of a frame, if a path held a semicolon or the stack's text was
 * truncated.
 */
static void put_frame(struct pseudonyms *pseudonyms, char *frame, bool is_native, FILE *out)
{
    char *file = ends_with(frame, ")") ? strstr(frame, " (") : NULL;

    if (is_listed(" " STACK_CUT " " STACK_UNKNOWN_FRAME " ", frame) ||
        (is_native && !strpbrk(frame, "/() ="))) {
        fputs(frame, out);
        return;
    }
    if (!file || memchr(frame, '/', (size_t)(file - frame))) {
        put_pseudonym(pseudonyms, PSEUDONYM_OTHER, frame, out);
        return;
    }
    *strrchr(file, ')') = '\0';
    file += strlen(" (");
    fwrite(frame, 1, (size_t)(file - frame), out);

    char *line = strrchr(file, ':');

    if (line && line[1] && !line[1 + strspn(line + 1, DIGITS)]) {
        *line = '\0';
        put_source_path(pseudonyms, file, out);
        fprintf(out, ":%s)", line + 1);
    } else {
        put_program(pseudonyms, file, out);
        fputc(')', out);
    }
}

void put_stack(struct pseudonyms *pseudonyms, const char *stack, bool is_native, FILE *out)
{
    AUTO_FREE char *copy = copy_string(stack);

    for (char *rest = copy; rest;) {
        put_frame(pseudonyms, strsep(&rest, ";"), is_native, out);
        if (rest)
            fputc(';', out);
    }
}
