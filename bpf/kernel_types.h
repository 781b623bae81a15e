// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The members of kernel structures that the probes read. libbpf finds their real offsets by name at
 * load time (CO-RE), so order and omissions here do not matter.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define TASK_RUNNING 0x0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000
#define SERVING_SOFTIRQ 0x100 /* a bit of the preempt count */
#define MAX_PID_NAMESPACE_DEPTH 32
#define MMF_DUMPABLE_MASK 0x3
#define DUMPABLE_BY_OWNER 1

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFIFO 0010000
#define S_IFREG 0100000
#define S_IFDIR 0040000
#define S_IFBLK 0060000
#define ANON_INODE_FS_MAGIC 0x09041934
#define OVERLAYFS_MAGIC 0x794c7630
#define FMODE_WRITE 0x2
#define AT_FDCWD (-100)
#define PIPEFS_MAGIC 0x50495045
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
    unsigned long di, si, dx, cx, r8, orig_ax, ip, sp, bp;
};
struct thread_struct {
    unsigned long fsbase;
};
struct thread_info {
    __u32 status;
};
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
    __u64 regs[31];
    __u64 sp, pc;
    __u64 orig_x0;
    __s32 syscallno;
};
struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};
struct thread_info {
    unsigned long flags;
    __u64 preempt_count;
};
#else
#error "stallplane runs on x86-64 and arm64"
#endif

struct ns_common {
    unsigned int inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[1];
};

typedef struct {
    __u32 val;
} kuid_t;
typedef struct {
    __u32 val;
} kgid_t;
struct user_namespace {
    kuid_t owner;
};
struct cred {
    kuid_t uid, euid, suid;
    kgid_t gid, egid, sgid;
    struct user_namespace *user_ns;
};
struct linux_binprm {
    unsigned int secureexec : 1;
};

struct super_block {
    unsigned long s_magic;
};
struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
    struct super_block *i_sb;
};
struct qstr {
    const unsigned char *name;
};
struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};
struct vfsmount {
    struct dentry *mnt_root;
};
struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};
struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};
struct file_operations {
    void *flush;
};
struct file {
    unsigned int f_mode;
    const struct file_operations *f_op;
    struct path f_path;
    struct inode *f_inode;
    void *private_data;
};
struct vm_area_struct {
    struct file *vm_file;
};
struct fs_struct {
    struct path root;
    struct path pwd;
};
struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};
struct files_struct {
    struct fdtable *fdt;
};

struct in6_addr {
    union {
        __u8 u6_addr8[16];
    } in6_u;
};
struct sock_common {
    __be32 skc_daddr;
    __be16 skc_dport;
    unsigned short skc_family;
    struct in6_addr skc_v6_daddr;
};
struct sock {
    struct sock_common __sk_common;
    struct pid *sk_peer_pid;
};
struct socket {
    struct sock *sk;
};

struct kernfs_node {
    const char *name;
};
struct cgroup {
    struct kernfs_node *kn;
};
struct cgroup_subsys_state {
    struct cgroup *cgroup;
};
struct cfs_bandwidth {
    __s64 period;
    __u64 quota;
};
struct task_group {
    struct cgroup_subsys_state css;
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

struct rq {
    __u64 clock;
    __u64 clock_task;
};
struct cfs_rq {
    struct rq *rq;
    struct task_group *tg;
    __u64 throttled_clock_pelt_time;
    __u64 throttled_clock_task_time; /* the field above, as named in early Linux 5.15 */
};
struct sched_entity {
    __u64 exec_start;
    __u64 sum_exec_runtime;
    __u64 prev_sum_exec_runtime; /* at its last switch-in */
    struct cfs_rq *cfs_rq;
};
struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int flags;
    struct sched_entity se;
    struct task_group *sched_task_group;
    int nr_cpus_allowed;
    unsigned int in_iowait : 1;
    int exit_code;
    int pid;
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    const struct cred *real_cred;
    char comm[16];
    struct mm_struct *mm;
    struct fs_struct *fs;
    struct files_struct *files;
    struct thread_struct thread;
};

/* libbpf ignores a ___suffix, so each such structure is another variant of the same kernel type. */
struct task_struct___on_cpu {
    int on_cpu; /* a byte in newer kernels, and absent from some single-CPU kernels */
};

/*
 * Newer kernels keep the dumpable setting in exec_state, and older ones in the flags of mm_struct.
 */
enum task_dumpable {
    TASK_DUMPABLE_OFF
};
struct task_exec_state {
    enum task_dumpable dumpable;
};
struct task_struct___exec_state {
    struct task_exec_state *exec_state;
};
struct mm_struct___word {
    unsigned long flags;
};
struct mm_struct___bitmap {
    struct {
        unsigned long __mm_flags[1];
    } flags;
};
struct cred___word {
    struct {
        __u64 val;
    } cap_permitted;
};
struct cred___array {
    struct {
        __u32 cap[2];
    } cap_permitted;
};

struct bpf_perf_event_data {
    __u64 sample_period;
    __u64 addr;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};
struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop
