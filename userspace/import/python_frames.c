// SPDX-License-Identifier: BSD-2-Clause
/* Rewrites torch.profiler's Python frames in the form that our own stacks have. */
#include "import/python_frames.h"

#include <stdio.h>

#include "base/text.h"
#include "formats/capture.h"
#include "formats/records.h"

#define MAX_FRAME_BYTES 1024

/* torch.profiler strips the sys.path prefix, so a library may have to be recognised by name. */
#define LIBRARIES                                                                                  \
    " torch torchvision torchaudio torchrec torchdata torchmetrics triton numpy PIL transformers " \
    "accelerate diffusers peft timm lightning pytorch_lightning lightning_fabric deepspeed apex "  \
    "keras tqdm multiprocessing concurrent importlib contextlib.py functools.py queue.py "         \
    "runpy.py threading.py typing.py "

/* Returns the path below the directory of installed modules, or NULL for the user's own code. */
static const char *library_path(char *path)
{
    const char *packages = strstr(path, "-packages/"), *standard = strstr(path, "/lib/python3");
    char *slash = strchrnul(path, '/'), separator = *slash;

    if (packages)
        return packages + strlen("-packages/");
    if (standard && strchr(standard + strlen("/lib/"), '/'))
        return strchr(standard + strlen("/lib/"), '/') + 1;
    *slash = '\0';
    bool is_library = is_listed(LIBRARIES, path) || starts_with(path, "<frozen ");
    *slash = separator;
    return is_library ? path : NULL;
}

static void append(stack_text *stack, const char *text)
{
    size_t length = strlen(text);

    vector_reserve(stack, stack->count + length + 2);
    if (stack->count)
        stack->items[stack->count++] = ';';
    memcpy(stack->items + stack->count, text, length + 1);
    stack->count += length;
}

void stack_text_add(stack_text *stack, const char *frame, size_t length, uint32_t line)
{
    char path[MAX_FRAME_BYTES], converted[2 * MAX_FRAME_BYTES];

    if (length >= sizeof(path) || (stack->count && ends_with(stack->items, ";" STACK_CUT)))
        return;
    *(char *)mempcpy(path, frame, length) = '\0';
    char *function = strstr(path, "): ");
    char *number = function ? memrchr(path, '(', (size_t)(function - path)) : NULL;
    if (!number || strchr(path, ';'))
        return;
    *number++ = '\0';

    const char *library = library_path(path);
    unsigned long line_number = line ?: strtoul(number, NULL, 10);

    snprintf(converted, sizeof(converted), "%s (%s%s:%lu)", function + strlen("): "),
             library ? LIBRARY_PREFIX : "", library ?: path, line_number);
    append(stack,
           stack->count < CAPTURE_MAX_STRING_BYTES - 2 * MAX_FRAME_BYTES ? converted : STACK_CUT);
}

void stack_text_add_all(stack_text *stack, const char *frames)
{
    while (*frames) {
        size_t length = strcspn(frames, ";");

        stack_text_add(stack, frames, length, 0);
        frames += length;
        if (*frames == ';')
            frames++;
    }
}
