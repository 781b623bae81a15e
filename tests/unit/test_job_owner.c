// SPDX-License-Identifier: BSD-2-Clause
/* Tests how a job's owner is found from its cgroups. */
#include "unit.h"

#include <fcntl.h>

#include "base/files.h"
#include "daemon/metrics/job_owner.h"

static const char *const pods[] = {
    "vision_resnet-worker-0_8f0c1a52-3b7e-4d11-9c55-0123456789ab",
    "kube-system_etcd.node7_0123456789abcdef0123456789abcdef",
    "not_a_pod",
};

static void schedulers_are_known_by_their_cgroups(void **state)
{
    static const char *const cases[][2] = {
        {"0::/system.slice/slurmstepd.scope/job_4711/step_0/user/task_3\n", "Slurm job 4711"},
        {"4:cpu:/system.slice/slurmd.service\n3:freezer:/slurm/uid_7/job_12/step_batch\n",
         "Slurm job 12"},
        {"0::/system.slice/n7_slurmstepd.scope/s5K1KKYAYG5D00/step_0\n",
         "Slurm job s5K1KKYAYG5D00"},
        {"0::/system.slice/slurmstepd.scope/system\n", ""},
        {"4:cpu:/system.slice/slurmd.service\n0::/ci/job_12\n", ""},
        {"0::/kubepods.slice/kubepods-burstable.slice/"
         "kubepods-burstable-pod8f0c1a52_3b7e_4d11_9c55_0123456789ab.slice/crio-77.scope\n",
         "namespace vision, pod resnet-worker-0"},
        {"0::/../../pod0123456789abcdef0123456789abcdef/77\n",
         "namespace kube-system, pod etcd.node7"},
        {"0::/kubepods/pod11111111-3b7e-4d11-9c55-0123456789ab/podpod\n", ""},
        {"0::/user.slice\n", ""},
    };
    char logs[] = "/tmp/stallplane-pods-XXXXXX";

    assert_non_null(mkdtemp(logs));
    AUTO_CLOSEDIR DIR *directory = opendir(logs);

    for (size_t i = 0; i < ARRAY_LENGTH(pods); i++)
        assert_int_equal(mkdirat(dirfd(directory), pods[i], S_IRWXU), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct job_owner owner = {0};

        job_owner_read_cgroups(cases[i][0], logs, &owner);
        AUTO_FREE char *words = job_owner_describe(&owner);

        assert_string_equal(words ?: "", cases[i][1]);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(pods); i++)
        unlinkat(dirfd(directory), pods[i], AT_REMOVEDIR);
    rmdir(logs);
}

RUN_TESTS(cmocka_unit_test(schedulers_are_known_by_their_cgroups))
