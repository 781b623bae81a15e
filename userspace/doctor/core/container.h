// SPDX-License-Identifier: BSD-2-Clause
/* The container that stallplane runs in, which decides the syntax of each remedy. */
#pragma once

#include "doctor/core/checks.h"

enum container {
    CONTAINER_NONE,
    CONTAINER_DOCKER,
    CONTAINER_PODMAN,
    CONTAINER_KUBERNETES,
    CONTAINER_OTHER, /* such as LXC, for which there are no remedies */
};

enum container container_detect(void);
const char *container_name(enum container container);

/* Whether container_set_remedy knows the syntax of this container's settings. */
bool container_has_remedies(enum container container);

struct container_setting {
    const char *flags;   /* options for `docker run` and `podman run` */
    const char *yaml;    /* the same setting for Kubernetes */
    bool is_in_pod_spec; /* `yaml` belongs in the pod's spec, not in a container's */
};

/* Makes `setting` the check's remedy. Outside a known container, does nothing and returns false. */
bool container_set_remedy(struct check *check, enum container container,
                          struct container_setting setting);
