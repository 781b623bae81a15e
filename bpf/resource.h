// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Identifies the file, pipe or socket behind a descriptor, before it can be closed. */
#pragma once

#include "ownership.h"

#define PATH_MAX_STEPS 32 /* components plus mount points crossed */
#define PATH_COMPONENT_BYTES 256
#define PATH_MAX_USED_BYTES (PROBE_PATH_BYTES - PATH_COMPONENT_BYTES)

static __always_inline struct file *file_at(struct task_struct *task, __u32 fd)
{
    struct fdtable *table = task->files->fdt;
    struct file *file = NULL;

    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof(void *), table->fd + fd);
    return file;
}

/*
 * Reads what the syscall's first argument points to. `copy` is NULL for the current task. Another
 * task's memory cannot be read, so its data comes from `copy`.
 */
static __always_inline bool
read_first_argument(struct pt_regs *regs, const struct argument_copy *copy, __u32 size, void *out)
{
    if (!copy)
        return bpf_probe_read_user(out, size, (void *)SYSCALL_ARGUMENT_1(regs)) == 0;
    __builtin_memcpy(out, copy->words, size);
    return copy->address == SYSCALL_ARGUMENT_1(regs);
}

static __always_inline __u64 path_argument(struct pt_regs *regs, __u16 traits)
{
    /* Load all three first: the verifier refuses a variable offset into the registers. */
    __u64 first = SYSCALL_ARGUMENT_1(regs), second = SYSCALL_ARGUMENT_2(regs);
    __u64 third = SYSCALL_ARGUMENT_3(regs);

    if (traits & SYSCALL_PATH_1)
        return first;
    return traits & SYSCALL_PATH_2 ? second : third;
}

static __always_inline int directory_argument(struct pt_regs *regs, __u16 traits)
{
    __u64 first = SYSCALL_ARGUMENT_1(regs), second = SYSCALL_ARGUMENT_2(regs);

    if (!(traits & SYSCALL_TAKES_DIRECTORY))
        return AT_FDCWD;
    return (int)(traits & SYSCALL_PATH_2 ? first : second);
}

/* glibc's fstat is newfstatat with an empty path. */
static __always_inline bool has_empty_path(struct pt_regs *regs, __u16 traits)
{
    const void *path = (void *)path_argument(regs, traits);
    char first;

    return !path || (bpf_probe_read_user(&first, sizeof(first), path) == 0 && !first);
}

/* The descriptor that a syscall operates on, or NO_FD if it has none or several. */
static __always_inline __u32 fd_of_syscall(struct pt_regs *regs, __u16 traits,
                                           const struct argument_copy *copy)
{
    __u32 fd;

    if (traits & SYSCALL_TAKES_FD)
        return SYSCALL_ARGUMENT_1(regs);
    if ((traits & SYSCALL_POLLS) && SYSCALL_ARGUMENT_2(regs) == 1 &&
        read_first_argument(regs, copy, sizeof(fd), &fd))
        return fd;
    if ((traits & SYSCALL_TAKES_DIRECTORY) && !copy && has_empty_path(regs, traits))
        return directory_argument(regs, traits);
    return NO_FD;
}

static __always_inline struct file *file_of_syscall(struct task_struct *task, struct pt_regs *regs,
                                                    __u16 traits, const struct argument_copy *copy)
{
    __u32 fd = fd_of_syscall(regs, traits, copy);

    return fd == NO_FD ? NULL : file_at(task, fd);
}

/*
 * The file that the current sleep began on. Another thread may have swapped the descriptor for a
 * file that the syscall holds no reference to, and closed that since. The file's memory may have
 * been reused for another user's data, so a recording for an untrusted client checks the descriptor
 * again.
 */
static __always_inline struct file *file_blocked_on(struct task_struct *task,
                                                    const struct task_state *state)
{
    __u64 file = state->file;

    if (traces_only_user() && file && (__u64)file_at(task, state->fd) != file)
        return NULL;
    return (void *)file;
}

static __always_inline void describe_socket(struct file *file, struct resource *resource)
{
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sock = BPF_CORE_READ(socket, sk);
    __u16 family = BPF_CORE_READ(sock, __sk_common.skc_family);

    resource->kind = RESOURCE_SOCKET;
    if (family == AF_UNIX) {
        struct pid *peer = BPF_CORE_READ(sock, sk_peer_pid);
        __u32 peer_pid = peer ? id_in_tracer_namespace(peer) : 0;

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

/* `resource` must be zeroed. For RESOURCE_PATH, the caller then gets the path from write_detail. */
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

static __always_inline bool append_component(struct path_text *out, struct dentry *dentry)
{
    /* Read the length back each time, so that the verifier does not track every value. */
    __u64 used = *(volatile __u16 *)&out->bytes;

    if (used > PATH_MAX_USED_BYTES)
        return false;
    long size = bpf_probe_read_kernel_str(out->components + used, PATH_COMPONENT_BYTES,
                                          BPF_CORE_READ(dentry, d_name.name));
    if (size <= 0)
        return false;
    out->bytes = used + size;
    return true;
}

static __always_inline void clear_path(struct path_text *out)
{
    out->bytes = 0;
    out->extent = PATH_CUT;
    out->has_argument = false;
}

/*
 * Appends the components of a struct path, up to the root directory of a struct fs_struct. A global
 * function cannot take kernel pointers, so both addresses come as integers.
 */
VERIFIED_ONCE int append_path(__u64 fs_address, __u64 path_address, struct path_text *out)
{
    struct fs_struct *fs = (void *)fs_address;
    struct path *path = (void *)path_address;
    struct dentry *root = BPF_CORE_READ(fs, root.dentry);
    struct vfsmount *root_mount = BPF_CORE_READ(fs, root.mnt);
    struct dentry *dentry = BPF_CORE_READ(path, dentry);
    struct mount *mount =
        (void *)BPF_CORE_READ(path, mnt) - bpf_core_field_offset(struct mount, mnt);

    if (!out)
        return 0;
    for (int step = 0; step < PATH_MAX_STEPS; step++) {
        struct dentry *parent = BPF_CORE_READ(dentry, d_parent);

        if (dentry == root && &mount->mnt == root_mount) {
            out->extent = PATH_ABSOLUTE;
            break;
        }
        if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
            struct mount *outer = BPF_CORE_READ(mount, mnt_parent);

            if (outer == mount) {
                out->extent = PATH_ABSOLUTE;
                break;
            }
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = outer;
        } else if (!append_component(out, dentry)) {
            break;
        } else if (dentry == parent) {
            out->extent = PATH_UNLINKED;
            break;
        } else {
            dentry = parent;
        }
    }
    return 0;
}

static __always_inline void append_file_path(struct task_struct *task, struct file *file,
                                             struct path_text *out)
{
    append_path((__u64)BPF_CORE_READ(task, fs),
                (__u64)file + bpf_core_field_offset(struct file, f_path), out);
}

/*
 * `out` holds a path argument of `size` bytes. If the path is relative, this appends its directory.
 * Returns false if `size` shows that the argument could not be read.
 */
static __always_inline bool complete_path_argument(struct task_struct *task, struct pt_regs *regs,
                                                   __u16 traits, long size, struct path_text *out)
{
    int directory_fd = directory_argument(regs, traits);

    clear_path(out);
    if (size <= 0)
        return false;
    out->bytes = size;
    out->has_argument = true;
    out->extent = PATH_UNLINKED;
    if (out->components[0] == '/')
        return true;
    __u64 fs = (__u64)BPF_CORE_READ(task, fs);
    __u64 directory = fs + bpf_core_field_offset(struct fs_struct, pwd);

    if (directory_fd != AT_FDCWD) {
        struct file *file = file_at(task, directory_fd);

        if (!file)
            return true;
        directory = (__u64)file + bpf_core_field_offset(struct file, f_path);
    }
    out->extent = PATH_CUT;
    append_path(fs, directory, out);
    return true;
}

/* Copies the path argument of the current task's syscall. Returns whether it could be read. */
VERIFIED_ONCE int write_path_argument(__u32 traits, struct path_text *out)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct pt_regs *regs = (void *)bpf_task_pt_regs(current);

    if (!out)
        return false;
    long size = bpf_probe_read_user_str(out->components, PROBE_PATH_ARGUMENT_BYTES,
                                        (void *)path_argument(regs, traits));

    return complete_path_argument(current, regs, traits, size, out);
}

/*
 * close can block only on a regular file that is open for writing or has a flush operation. Every
 * overlayfs file has a flush operation, so on overlayfs that operation does not count.
 */
static __always_inline bool may_block_in_close(struct file *file)
{
    struct inode *inode = BPF_CORE_READ(file, f_inode);

    if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFREG)
        return false;
    if (BPF_CORE_READ(file, f_mode) & FMODE_WRITE)
        return true;
    return BPF_CORE_READ(file, f_op, flush) &&
           BPF_CORE_READ(inode, i_sb, s_magic) != OVERLAYFS_MAGIC;
}

/*
 * Copies the file's path on entry to close. By the time close blocks, the descriptor is gone, and
 * by the time close returns, the file is gone too. A saved pointer could then lead to another
 * user's file.
 */
static __always_inline void begin_close(struct task_struct *current, struct task_state *state,
                                        __u32 fd)
{
    struct file *file = file_at(current, fd);

    state->has_closed_file_path = false;
    if (!file || !may_block_in_close(file))
        return;
    clear_path(&state->path);
    append_file_path(current, file, &state->path);
    state->has_closed_file_path = true;
}

static __always_inline void copy_path(const struct path_text *path, struct path_text *out)
{
    __u64 size = offsetof(struct path_text, components) + *(volatile __u16 *)&path->bytes;

    barrier_var(size);
    if (size <= sizeof(*out))
        bpf_probe_read_kernel(out, size, path);
}

/* Initialises an event's detail, with the path of `file` if the resource is a RESOURCE_PATH. */
static __always_inline void write_detail(struct event_detail *detail, struct task_struct *task,
                                         struct file *file, const struct resource *resource)
{
    detail->delay.throttled_ns = 0;
    detail->delay.preemptor[0] = '\0';
    detail->stack_bytes = 0;
    clear_path(&detail->path);
    if (file && resource->kind == RESOURCE_PATH)
        append_file_path(task, file, &detail->path);
}

/* Whether the syscall has a path but no open file: a path argument, or a file being closed. */
static __always_inline bool has_path_without_file(const struct task_state *state, __u16 traits)
{
    return (traits & SYSCALL_TAKES_PATH) ||
           ((traits & SYSCALL_CLOSES) && state->has_closed_file_path);
}

/* Writes the path of the current task's syscall, if has_path_without_file is true for it. */
static __always_inline void write_path_without_file(const struct task_state *state, __u16 traits,
                                                    struct resource *resource,
                                                    struct path_text *out)
{
    if (traits & SYSCALL_CLOSES)
        copy_path(&state->path, out);
    else if (!write_path_argument(traits, out))
        return;
    resource->kind = RESOURCE_PATH;
}
