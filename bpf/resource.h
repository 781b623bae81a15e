// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Names what a descriptor refers to while it is in use: by report time it may be long gone. */
#pragma once

#include "ownership.h"

#define NO_FD (~0U)
#define PATH_MAX_STEPS 32
#define PATH_COMPONENT_BYTES 256
#define PATH_ROOM (PROBE_PATH_BYTES - PATH_COMPONENT_BYTES)

static __always_inline struct file *file_at(struct task_struct *task, __u32 fd)
{
    struct fdtable *table = task->files->fdt;
    struct file *file = NULL;

    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof(void *), table->fd + fd);
    return file;
}

/* What the first argument points to. `peek` is NULL for the current task. */
static __always_inline bool read_first_argument(struct pt_regs *saved, const struct peek *peek,
                                                __u32 size, void *out)
{
    if (!peek)
        return bpf_probe_read_user(out, size, (void *)SYSCALL_ARGUMENT_1(saved)) == 0;
    __builtin_memcpy(out, peek->words, size);
    return peek->address == SYSCALL_ARGUMENT_1(saved);
}

/* The one descriptor that a syscall is about, if there is just one. */
static __always_inline __u32 fd_of_syscall(struct pt_regs *saved, __u8 traits,
                                           const struct peek *peek)
{
    __u32 fd;

    if (traits & SYSCALL_TAKES_FD)
        return SYSCALL_ARGUMENT_1(saved);
    if ((traits & SYSCALL_POLLS) && SYSCALL_ARGUMENT_2(saved) == 1 &&
        read_first_argument(saved, peek, sizeof(fd), &fd))
        return fd;
    return NO_FD;
}

static __always_inline struct file *file_of_syscall(struct task_struct *task, struct pt_regs *saved,
                                                    __u8 traits, const struct peek *peek)
{
    __u32 fd = fd_of_syscall(saved, traits, peek);

    return fd == NO_FD ? NULL : file_at(task, fd);
}

/*
 * The file that a sleep began on. Another thread can have put one there that the syscall does not
 * hold, and closed it since. Its memory may then be anybody's, which a user must not be shown.
 */
static __always_inline struct file *awaited_file(struct task_struct *task, __u64 file, __u32 fd)
{
    return is_confined() && file && (__u64)file_at(task, fd) != file ? NULL : (void *)file;
}

static __always_inline void describe_socket(struct file *file, struct resource *resource)
{
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sock = BPF_CORE_READ(socket, sk);
    __u16 family = BPF_CORE_READ(sock, __sk_common.skc_family);

    resource->kind = RESOURCE_SOCKET;
    if (family == AF_UNIX) {
        struct pid *peer = BPF_CORE_READ(sock, sk_peer_pid);
        __u32 peer_pid = peer ? visible_number(peer) : 0;

        if (peer_pid) {
            resource->kind = RESOURCE_UNIX;
            resource->id = peer_pid;
        }
        return;
    }
    resource->port = BPF_CORE_READ(sock, __sk_common.skc_dport);
    if (resource->port && family == AF_INET) {
        resource->kind = RESOURCE_IPV4;
        bpf_core_read(resource->address, 4, &sock->__sk_common.skc_daddr);
    } else if (resource->port && family == AF_INET6 &&
               bpf_core_field_exists(sock->__sk_common.skc_v6_daddr)) {
        resource->kind = RESOURCE_IPV6;
        bpf_core_read(resource->address, 16, &sock->__sk_common.skc_v6_daddr);
    }
}

/* `resource` starts zeroed. For RESOURCE_PATH, the caller goes on to write_path. */
static __always_inline void describe_file(struct file *file, struct resource *resource)
{
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    __u16 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
    unsigned long magic = BPF_CORE_READ(inode, i_sb, s_magic);

    resource->id = BPF_CORE_READ(inode, i_ino);
    if (type == S_IFIFO && magic == PIPEFS_MAGIC) {
        resource->kind = RESOURCE_PIPE;
    } else if (type == S_IFSOCK) {
        describe_socket(file, resource);
    } else {
        resource->kind = RESOURCE_PATH;
        resource->is_stream =
            (type != S_IFREG && type != S_IFDIR && type != S_IFBLK) || magic == ANON_INODE_FS_MAGIC;
    }
}

static __always_inline bool append_component(struct event_detail *detail, struct dentry *dentry)
{
    /* Read back from the ring each time, so that the verifier does not track every length. */
    __u64 used = *(volatile __u16 *)&detail->path_bytes;

    if (used > PATH_ROOM)
        return false;
    long size = bpf_probe_read_kernel_str(detail->path + used, PATH_COMPONENT_BYTES,
                                          BPF_CORE_READ(dentry, d_name.name));
    if (size <= 0)
        return false;
    detail->path_bytes = used + size;
    return true;
}

/* The path is the one that the task sees, from its own root. */
static __noinline void write_path(struct task_struct *task, struct file *file,
                                  struct event_detail *detail)
{
    struct dentry *root = BPF_CORE_READ(task, fs, root.dentry);
    struct vfsmount *root_mount = BPF_CORE_READ(task, fs, root.mnt);
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    struct mount *mount =
        (void *)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);

    for (int step = 0; step < PATH_MAX_STEPS; step++) {
        struct dentry *parent = BPF_CORE_READ(dentry, d_parent);

        if (dentry == root && &mount->mnt == root_mount) {
            detail->path_extent = PATH_ABSOLUTE;
            return;
        }
        if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
            struct mount *outer = BPF_CORE_READ(mount, mnt_parent);

            if (outer == mount) {
                detail->path_extent = PATH_ABSOLUTE;
                return;
            }
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = outer;
        } else if (!append_component(detail, dentry)) {
            return;
        } else if (dentry == parent) {
            detail->path_extent = PATH_UNLINKED;
            return;
        } else {
            dentry = parent;
        }
    }
}

static __always_inline void write_detail(struct event_detail *detail, struct task_struct *task,
                                         struct file *file, const struct resource *resource)
{
    detail->delay.throttled_ns = 0;
    detail->delay.rival[0] = '\0';
    detail->stack_bytes = 0;
    detail->path_bytes = 0;
    detail->path_extent = PATH_CUT;
    if (resource->kind == RESOURCE_PATH)
        write_path(task, file, detail);
}
