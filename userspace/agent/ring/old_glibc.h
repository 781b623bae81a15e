// SPDX-License-Identifier: BSD-2-Clause
/*
 * glibc 2.34 gave these functions new symbol versions. The job's container may have an older glibc
 * than the build machine, so bind to the original versions, which glibc 2.28 also has.
 */
#pragma once

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#define FIRST_DLADDR1 "GLIBC_2.3.3"
#else
#define FIRST_DLADDR1 "GLIBC_2.17"
#define FIRST_GLIBC "GLIBC_2.17"
#endif

__asm__(".symver dlopen, dlopen@" FIRST_GLIBC);
__asm__(".symver dlsym, dlsym@" FIRST_GLIBC);
__asm__(".symver dladdr, dladdr@" FIRST_GLIBC);
__asm__(".symver dladdr1, dladdr1@" FIRST_DLADDR1);
__asm__(".symver dlerror, dlerror@" FIRST_GLIBC);
__asm__(".symver pthread_create, pthread_create@" FIRST_GLIBC);
__asm__(".symver pthread_sigmask, pthread_sigmask@" FIRST_GLIBC);
__asm__(".symver pthread_detach, pthread_detach@" FIRST_GLIBC);
__asm__(".symver pthread_key_create, pthread_key_create@" FIRST_GLIBC);
__asm__(".symver pthread_getspecific, pthread_getspecific@" FIRST_GLIBC);
__asm__(".symver pthread_setspecific, pthread_setspecific@" FIRST_GLIBC);
__asm__(".symver pthread_mutex_timedlock, pthread_mutex_timedlock@" FIRST_GLIBC);
