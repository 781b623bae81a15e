// SPDX-License-Identifier: BSD-2-Clause
/* Maps each string field of a record to the way in which it is redacted. */
#include "export/redact/redaction.h"

#include "base/text.h"
#include "capture/schema.h"
#include "export/redact/redact_text.h"

#define MAX_CACHE_BYTES (16 << 20)
#define ENTRY_OVERHEAD_BYTES 200 /* a cache entry's size, apart from its strings */
#define CGROUP_TITLE "cgroup "

/* What a string field holds. */
enum content {
    CONTENT_UNKNOWN, /* fully replaced, so that a field missing from `contents` leaks nothing */
    CONTENT_PUBLIC,
    CONTENT_HOST,
    CONTENT_JOB,
    CONTENT_GPU_UUID,
    CONTENT_KERNEL_RELEASE,
    CONTENT_TITLE,
    CONTENT_PROGRAM,
    CONTENT_CGROUP,
    CONTENT_RESOURCE,
    CONTENT_PYTHON_STACK,
    CONTENT_NATIVE_STACK,
    CONTENT_MESSAGE,
    CONTENT_RANGE,
    CONTENT_OPERATOR,
    CONTENT_IMPORTED_FRAME,
    CONTENTS,
};

/* `contents` is indexed by record kind, then by the field's offset, counted in pointers. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define AT(member) [offsetof(struct record, member) / sizeof(char *)]

/* clang-format off */
static const enum content contents[RECORD_KIND_LIMIT][sizeof(struct record) / sizeof(char *)] = {
    [RECORD_START] = {
        AT(start.host) = CONTENT_HOST,
        AT(start.title) = CONTENT_TITLE,
        AT(start.version) = CONTENT_PUBLIC,
        AT(start.kernel) = CONTENT_KERNEL_RELEASE,
        AT(start.step_range) = CONTENT_RANGE,
        AT(start.no_probes_reason) = CONTENT_MESSAGE,
        AT(start.steps) = CONTENT_MESSAGE,
        AT(start.imported_from) = CONTENT_MESSAGE,
        AT(start.step_function) = CONTENT_PUBLIC,
    },
    [RECORD_LOSS] = {AT(loss.counter) = CONTENT_PUBLIC},
    [RECORD_NOTICE] = {AT(notice.text) = CONTENT_MESSAGE},
    [RECORD_THREAD] = {AT(thread.name) = CONTENT_PROGRAM},
    [RECORD_CYCLE] = {
        AT(cycle.syscall) = CONTENT_PUBLIC,
        AT(cycle.resource) = CONTENT_RESOURCE,
        AT(cycle.kernel_stack) = CONTENT_PUBLIC,
        AT(cycle.rival) = CONTENT_PROGRAM,
        AT(cycle.cgroup) = CONTENT_CGROUP,
    },
    [RECORD_SYSCALL] = {AT(syscall.name) = CONTENT_PUBLIC, AT(syscall.resource) = CONTENT_RESOURCE},
    [RECORD_SYSCALL_SUM] = {AT(syscall_sum.name) = CONTENT_PUBLIC},
    [RECORD_MARK] = {AT(mark.name) = CONTENT_RANGE},
    [RECORD_GPU_STATUS] = {AT(gpu_status.detail) = CONTENT_MESSAGE},
    [RECORD_GPU_DEVICE] = {
        AT(gpu_device.name) = CONTENT_PUBLIC,
        AT(gpu_device.uuid) = CONTENT_GPU_UUID,
    },
    [RECORD_GPU_CALL] = {
        AT(gpu_call.name) = CONTENT_PUBLIC,
        AT(gpu_call.operator_name) = CONTENT_OPERATOR,
        AT(gpu_call.python) = CONTENT_PYTHON_STACK,
    },
    [RECORD_GPU_OP] = {AT(gpu_op.name) = CONTENT_PUBLIC},
    [RECORD_STACK] = {
        AT(stack.python) = CONTENT_PYTHON_STACK,
        AT(stack.native) = CONTENT_NATIVE_STACK,
        AT(stack.syscall) = CONTENT_PUBLIC,
        AT(stack.resource) = CONTENT_RESOURCE,
        AT(stack.kernel) = CONTENT_PUBLIC,
        AT(stack.holder) = CONTENT_PROGRAM,
    },
    [RECORD_MODULE] = {AT(module.path) = CONTENT_PROGRAM},
    [RECORD_PROCESS] = {AT(process.cgroup) = CONTENT_CGROUP, AT(process.script) = CONTENT_PROGRAM},
    [RECORD_MEMORY] = {AT(memory.name) = CONTENT_PROGRAM},
    [RECORD_RANK] = {AT(rank.job) = CONTENT_JOB},
    [RECORD_HOST_OP] = {
        AT(host_op.name) = CONTENT_OPERATOR,
        AT(host_op.framework) = CONTENT_MESSAGE,
        AT(host_op.python) = CONTENT_PYTHON_STACK,
    },
    [RECORD_GPU_PENDING] = {AT(gpu_pending.name) = CONTENT_PUBLIC},
    [RECORD_GPU_HEALTH] = {
        AT(gpu_health.uuid) = CONTENT_GPU_UUID,
        AT(gpu_health.pids) = CONTENT_MESSAGE,
    },
};
/* clang-format on */

/* Redacting a stack is slow and the same strings recur, so results are cached. */
struct cache {
    struct string_pool originals;
    VECTOR(char *) redacted; /* indexed by the id in `originals`, minus 1 */
};

struct redaction {
    struct pseudonyms pseudonyms;
    char *step_range; /* the name of the range that marks steps in the current capture */
    struct cache caches[CONTENTS];
    size_t cache_bytes; /* the total size of `caches` */
};

struct redaction *redaction_create(void)
{
    struct redaction *redaction = allocate(1, sizeof(*redaction));

    pseudonyms_init(&redaction->pseudonyms);
    return redaction;
}

static void clear_caches(struct redaction *redaction)
{
    for (struct cache *cache = redaction->caches; cache < redaction->caches + CONTENTS; cache++) {
        vector_for_each (text, &cache->redacted)
            free(*text);
        vector_deinit(&cache->redacted);
        string_pool_deinit(&cache->originals);
    }
    redaction->cache_bytes = 0;
}

void redaction_destroy(struct redaction *redaction)
{
    clear_caches(redaction);
    pseudonyms_deinit(&redaction->pseudonyms);
    free(redaction->step_range);
    free(redaction);
}

static void put_title(struct pseudonyms *pseudonyms, const char *title, FILE *out)
{
    if (strcmp(title, "all processes") == 0 || strcmp(title, "this host") == 0) {
        fputs(title, out);
    } else if (starts_with(title, CGROUP_TITLE)) {
        fputs(CGROUP_TITLE, out);
        put_path(pseudonyms, PSEUDONYM_CGROUP, title + strlen(CGROUP_TITLE), out);
    } else {
        put_program(pseudonyms, title, out);
    }
}

/*
 * A job's id may end in "@" and the master's address. The two parts are redacted separately, since
 * ranks are matched by the part before "@".
 */
static void put_job(struct pseudonyms *pseudonyms, const char *job, FILE *out)
{
    const char *master = strchrnul(job, '@');
    AUTO_FREE char *shared = format_string("%.*s", (int)(master - job), job);

    put_pseudonym(pseudonyms, PSEUDONYM_JOB, shared, out);
    if (*master) {
        fputc('@', out);
        put_pseudonym(pseudonyms, PSEUDONYM_JOB, master + 1, out);
    }
}

static void put_redacted(struct redaction *redaction, enum content content, const char *text,
                         FILE *out)
{
    struct pseudonyms *pseudonyms = &redaction->pseudonyms;

    switch (content) {
    case CONTENT_HOST:
        return put_pseudonym(pseudonyms, PSEUDONYM_HOST, text, out);
    case CONTENT_JOB:
        return put_job(pseudonyms, text, out);
    case CONTENT_GPU_UUID:
        return put_pseudonym(pseudonyms, PSEUDONYM_GPU, text, out);
    case CONTENT_KERNEL_RELEASE: /* what follows the version may name a company */
        fwrite(text, 1, strspn(text, "0123456789."), out);
        return;
    case CONTENT_TITLE:
        return put_title(pseudonyms, text, out);
    case CONTENT_PROGRAM:
        return put_program(pseudonyms, text, out);
    case CONTENT_CGROUP:
        return put_path(pseudonyms, PSEUDONYM_CGROUP, text, out);
    case CONTENT_RESOURCE:
        return put_resource(pseudonyms, text, out);
    case CONTENT_PYTHON_STACK:
    case CONTENT_NATIVE_STACK:
        return put_stack(pseudonyms, text, content == CONTENT_NATIVE_STACK, out);
    case CONTENT_MESSAGE:
        return put_message(pseudonyms, text, out);
    case CONTENT_RANGE:
        return put_range_name(pseudonyms, text, redaction->step_range, out);
    case CONTENT_OPERATOR:
        return put_operator_name(pseudonyms, text, out);
    case CONTENT_IMPORTED_FRAME:
        return put_imported_frame(pseudonyms, text, out);
    default:
        return put_pseudonym(pseudonyms, PSEUDONYM_OTHER, text, out);
    }
}

static char *redact(struct redaction *redaction, enum content content, const char *text)
{
    char *redacted = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&redacted, &length);

    if (!out)
        out_of_memory();
    put_redacted(redaction, content, text, out);
    if (fclose(out) != 0)
        out_of_memory();
    return redacted;
}

char *redact_message(struct redaction *redaction, const char *message)
{
    return redact(redaction, CONTENT_MESSAGE, message);
}

static const char *redact_cached(struct redaction *redaction, enum content content,
                                 const char *text)
{
    struct cache *cache = &redaction->caches[content];
    uint32_t id = intern_id(&cache->originals, text);

    if (id > cache->redacted.count) {
        vector_push(&cache->redacted, redact(redaction, content, text));
        redaction->cache_bytes +=
            ENTRY_OVERHEAD_BYTES + strlen(text) + strlen(*vector_last(&cache->redacted));
    }
    return cache->redacted.items[id - 1];
}

static enum content content_of(const struct record *record, const struct field *field)
{
    enum content content = contents[record->kind][field->offset / sizeof(char *)];

    if (record->kind != RECORD_HOST_OP || content != CONTENT_OPERATOR)
        return content;
    if (is_listed(" Python ", record->host_op.framework))
        return CONTENT_IMPORTED_FRAME;
    if (record->host_op.is_annotation && !is_listed(" CUDA ", record->host_op.framework))
        return CONTENT_RANGE;
    return CONTENT_OPERATOR;
}

static void redact_record(void *context, struct record *record)
{
    struct redaction *redaction = context;
    const struct record_schema *schema = record_schema(record->kind);
    const struct record original = *record;

    if (record->kind == RECORD_START)
        replace_string(&redaction->step_range, record->start.step_range);
    if (record->kind == RECORD_START || redaction->cache_bytes > MAX_CACHE_BYTES)
        clear_caches(redaction);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];

        if (field->type != FIELD_STRING || !field_string(record, field))
            continue;
        enum content content = content_of(&original, field);

        if (content != CONTENT_PUBLIC)
            field_set_string(record, field,
                             redact_cached(redaction, content, field_string(record, field)));
    }
}

void redaction_apply(struct redaction *redaction, struct capture_reader *reader)
{
    capture_set_filter(reader, redact_record, redaction);
}
