// SPDX-License-Identifier: BSD-2-Clause
/*
 * Under Yama's ptrace_scope 1, only an ancestor may read a process's memory and syscalls, and the
 * collector is the job's sibling. So a proxy does those two things for the sampler. It is a thread
 * of `record`, or a child that keeps the privileges that the collector gives up.
 * This is the collector's side, and proxy_server.h is the proxy's.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PROXY_MAX_THREADS 32
#define PROXY_TEXT_BYTES 192 /* the longest line of /proc/PID/syscall */

enum proxy_verb {
    PROXY_OPEN_MEMORY, /* of the first thread's process; the reply comes with the descriptor */
    PROXY_READ_SYSCALLS,
};

struct proxy_thread {
    uint32_t pid;
    uint32_t tid;
};

struct proxy_request {
    uint32_t verb;
    uint32_t count;
    struct proxy_thread threads[PROXY_MAX_THREADS];
};

struct proxy_reply {
    char texts[PROXY_MAX_THREADS][PROXY_TEXT_BYTES]; /* empty where a read failed */
};

/* The value of kernel.yama.ptrace_scope; 0 if the kernel has no Yama. */
int yama_ptrace_scope(void);

/* Takes ownership of the socket. */
void proc_proxy_connect(int socket_fd);
/* Whether the proxy has opened memory that the collector could not. */
bool proc_proxy_is_needed(void);
/* Returns a descriptor of /proc/PID/mem, or -1 with errno set. */
int proc_proxy_open_memory(uint32_t pid);
bool proc_proxy_read_syscalls(const struct proxy_request *request, struct proxy_reply *reply);
