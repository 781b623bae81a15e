// SPDX-License-Identifier: BSD-2-Clause
/* What we run in, which decides how each remedy is spelled. */
#pragma once

#include "doctor/core/checks.h"

enum container {
    CONTAINER_NONE,
    CONTAINER_DOCKER,
    CONTAINER_PODMAN,
    CONTAINER_KUBERNETES,
    CONTAINER_OTHER, /* such as LXC, whose settings we do not know */
};

enum container container_detect(void);
const char *container_name(enum container container);

/* Whether container_remedy can spell its settings. */
bool container_is_known(enum container container);

struct container_setting {
    const char *flags; /* of `docker run` and `podman run` */
    const char *yaml;
    bool is_of_pod; /* and not of one container */
};

/* Gives the check this setting as its remedy. False, with nothing done, in no known container. */
bool container_remedy(struct check *check, enum container container,
                      struct container_setting setting);
