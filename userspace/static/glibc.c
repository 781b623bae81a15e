// SPDX-License-Identifier: BSD-2-Clause
/*
 * Linked only into the static build. A static glibc can load libraries only on a machine with
 * exactly the same glibc, and crashes on other machines, so the static build must never call
 * dlopen. `make static` has the linker redirect dlopen and dlerror here.
 */
#include <nss.h>
#include <stddef.h>

void *__wrap_dlopen(const char *path, int flags);
const char *__wrap_dlerror(void);

/* libdw calls this to look for debuginfod. */
void *__wrap_dlopen(const char *path, int flags)
{
    return NULL;
}

const char *__wrap_dlerror(void)
{
    return "a static stallplane cannot load libraries";
}

/*
 * Files and DNS are built in. Other sources of names, such as systemd and LDAP, are turned off
 * because they need libraries.
 */
__attribute__((constructor)) static void use_built_in_name_services(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("services", "files");
    __nss_configure_lookup("protocols", "files");
}
