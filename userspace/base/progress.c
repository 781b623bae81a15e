// SPDX-License-Identifier: BSD-2-Clause
#include "base/progress.h"

#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define DELAY_NS (500 * MILLISECOND)
#define REDRAW_NS (100 * MILLISECOND)
#define WIPE "\r\033[K"
#define SUBJECT_BYTES 48
#define COLUMNS_BESIDE_SUBJECT 26
#define LEAST_SUBJECT_BYTES 8

static uint64_t next_draw_ns = UINT64_MAX;
static volatile sig_atomic_t is_shown;

static bool can_wipe(void)
{
    return isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
}

void progress_allow(bool is_allowed)
{
    next_draw_ns = is_allowed && can_wipe() ? monotonic_ns() + DELAY_NS : UINT64_MAX;
}

void progress_end(const struct progress *progress)
{
    if (is_shown && write(STDERR_FILENO, WIPE, strlen(WIPE)) > 0)
        is_shown = false;
}

void progress_wipe_for_child(void)
{
    is_shown = can_wipe();
    progress_end(NULL);
}

static void wipe_and_die(int signal_number)
{
    progress_end(NULL);
    raise(signal_number);
}

static void wipe_on_signal(int signal_number)
{
    struct sigaction action;

    if (sigaction(signal_number, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(signal_number,
                  &(struct sigaction){.sa_handler = wipe_and_die, .sa_flags = SA_RESETHAND}, NULL);
}

/* A shell has it while we are in the background, and a pager may once our output has begun. */
static bool is_screen_ours(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    struct stat output;

    return (foreground <= 0 || foreground == getpgrp()) &&
           (!__fbufsize(stdout) || (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode)));
}

void progress_show(const struct progress *progress, uint64_t done)
{
    struct winsize size = {0};

    if (next_draw_ns == UINT64_MAX || monotonic_ns() < next_draw_ns)
        return;
    next_draw_ns = monotonic_ns() + REDRAW_NS;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    /* A line that wraps cannot be wiped. */
    size_t room = size.ws_col ? sub_sat(size.ws_col, COLUMNS_BESIDE_SUBJECT) : SUBJECT_BYTES;

    if (room < LEAST_SUBJECT_BYTES || !is_screen_ours())
        return;
    AUTO_FREE char *safe = text_for_terminal(basename(progress->subject));
    AUTO_FREE char *subject = text_abridged(safe, min_u64(room, SUBJECT_BYTES));
    struct short_text amount = progress->total
                                   ? format_share(min_u64(done, progress->total), progress->total)
                                   : format_size(done);

    wipe_on_signal(SIGINT);
    wipe_on_signal(SIGTERM);
    is_shown = true;
    fprintf(stderr, WIPE "%s %s: %s", progress->verb, subject, amount.text);
}
