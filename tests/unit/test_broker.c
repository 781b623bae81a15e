// SPDX-License-Identifier: BSD-2-Clause
/*
 * The broker's replies to requests that a working collector never makes. The test starts every
 * process that is involved.
 */
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/os/local_socket.h"
#include "collect/broker.h"
#include "collect/ipc/broker_protocol.h"
#include "formats/agent_ring.h"
#include "privilege/client_identity.h"

#define ALICE 61001
#define BOB 61002

struct scene {
    pid_t broker;
    int socket_fd;
    struct broker_reply reply;
};

static _Noreturn void serve(int socket_fd, enum client_trust trust, bool has_probes)
{
    struct scope_request scope = {.kind = SCOPE_PROCESS};
    struct broker_settings settings = {
        .scope = &scope, .level = LEVEL_LIGHT, .step_function = "malloc", .is_from_daemon = true};
    int client[2];

    /* A socket's peer credentials are those of the process that created the pair. */
    if (setegid(ALICE) || seteuid(ALICE) || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, client) ||
        seteuid(0) || setegid(0) || client_identity_set(client[0], trust) ||
        (has_probes &&
         probes_create(ROLE_DETAILED_CAPTURE, LEVEL_LIGHT, true, 0, &settings.probes)))
        _exit(EXIT_FAILURE);
    broker_serve(socket_fd, &settings);
}

static struct scene start_broker(enum client_trust trust, bool has_probes)
{
    int ends[2];

    if (geteuid() != 0 || !privilege_is_admin())
        skip();
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    pid_t broker = fork();

    if (!broker) {
        close(ends[0]);
        serve(ends[1], trust, has_probes);
    }
    close(ends[1]);
    return (struct scene){.broker = broker, .socket_fd = ends[0]};
}

static void stop_broker(struct scene *scene)
{
    int status;

    close(scene->socket_fd);
    assert_int_equal(waitpid(scene->broker, &status, 0), scene->broker);
    assert_int_equal(status, 0);
}

/* Sends the request, and returns whether the reply carried a descriptor. */
static bool ask(struct scene *scene, struct broker_request request)
{
    AUTO_CLOSE int fd = -1;

    assert_true(socket_send(scene->socket_fd, &request, sizeof(request), NULL, 0));
    assert_true(
        socket_receive_optional_fd(scene->socket_fd, &scene->reply, sizeof(scene->reply), &fd));
    return fd >= 0;
}

static bool gives(struct scene *scene, struct process_file file)
{
    return ask(scene,
               (struct broker_request){.verb = BROKER_OPEN_PROCESS_FILE, .process_file = file});
}

static bool ask_for_code(struct scene *scene, enum broker_verb verb, pid_t pid, const char *path)
{
    struct broker_request request = {.verb = verb, .code.pid = (uint32_t)pid};

    snprintf(request.code.path, sizeof(request.code.path), "%s", path);
    return ask(scene, request);
}

static pid_t start_idler(uid_t uid, uid_t saved_uid, bool is_dumpable)
{
    pid_t pid = fork();

    if (!pid) {
        if (setresgid(uid, uid, uid) == 0 && setresuid(uid, uid, saved_uid) == 0 &&
            prctl(PR_SET_DUMPABLE, is_dumpable) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
            raise(SIGSTOP);
        _exit(EXIT_FAILURE);
    }
    assert_int_equal(waitpid(pid, NULL, WUNTRACED), pid);
    return pid;
}

static void end_idler(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static void check_only_own_processes(enum client_trust trust)
{
    struct scene scene = start_broker(trust, false);
    pid_t own = start_idler(ALICE, ALICE, true);
    pid_t others[] = {start_idler(0, 0, true), start_idler(BOB, BOB, true),
                      start_idler(ALICE, ALICE, false), start_idler(ALICE, 0, true)};

    for (uint32_t kind = 0; kind < PROC_FILE_KINDS; kind++) {
        struct process_file file = {.kind = kind, .pid = (uint32_t)own};

        file.number = kind == PROC_FD_INFO ? STDERR_FILENO : file.pid;
        assert_int_equal(gives(&scene, file), kind != PROC_DORMANT_RING);
        for (size_t i = 0; i < ARRAY_LENGTH(others); i++) {
            file.pid = (uint32_t)others[i];
            file.number = kind == PROC_FD_INFO ? STDERR_FILENO : file.pid;
            assert_false(gives(&scene, file));
            assert_int_equal(scene.reply.errnum, EACCES);
        }
    }
    assert_false(ask(&scene, (struct broker_request){.verb = BROKER_LIST_PROCESSES}));
    end_idler(own);
    for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
        end_idler(others[i]);
    stop_broker(&scene);
}

static void a_user_gets_the_files_of_their_own_processes_alone(void **state)
{
    check_only_own_processes(CLIENT_UNTRUSTED);
    check_only_own_processes(CLIENT_SUDOER);
}

static void only_code_is_handed_out_and_to_a_user_only_what_they_may_read(void **state)
{
    struct scene roots = start_broker(CLIENT_TRUSTED, false);
    char path[] = "/tmp/test-broker-XXXXXX";
    AUTO_CLOSE int fd = mkstemp(path);
    Elf64_Ehdr header = {.e_ident = ELFMAG, .e_type = ET_CORE};

    assert_false(ask_for_code(&roots, BROKER_OPEN_CODE, 0, path));
    assert_int_equal(pwrite(fd, &header, sizeof(header), 0), sizeof(header));
    assert_false(ask_for_code(&roots, BROKER_OPEN_CODE, 0, path));
    assert_false(ask_for_code(&roots, BROKER_OPEN_CODE, 0, "/dev/null"));
    header.e_type = ET_DYN;
    assert_int_equal(pwrite(fd, &header, sizeof(header), 0), sizeof(header));
    assert_true(ask_for_code(&roots, BROKER_OPEN_CODE, 0, path));
    stop_broker(&roots);

    struct scene users = start_broker(CLIENT_UNTRUSTED, false);

    assert_false(ask_for_code(&users, BROKER_OPEN_CODE, 0, path));
    assert_false(ask_for_code(&users, BROKER_OPEN_CODE, getpid(), path));
    assert_int_equal(users.reply.errnum, EACCES);
    assert_int_equal(fchmod(fd, 0644), 0);
    assert_true(ask_for_code(&users, BROKER_OPEN_CODE, 0, path));
    stop_broker(&users);
    unlink(path);
}

static void no_shared_memory_but_an_agents_ring_is_opened_for_writing(void **state)
{
    struct scene scene = start_broker(CLIENT_TRUSTED, false);
    size_t size = (size_t)getpagesize();

    for (int is_ring = 0; is_ring < 2; is_ring++) {
        AUTO_CLOSE int fd = memfd_create(is_ring ? DORMANT_RING_NAME : "other", 0);
        void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        struct process_file file = {.kind = PROC_DORMANT_RING,
                                    .pid = (uint32_t)getpid(),
                                    .number = (uintptr_t)memory,
                                    .end = (uintptr_t)memory + size};

        assert_int_equal(gives(&scene, file), is_ring);
        munmap(memory, size);
    }
    stop_broker(&scene);
}

static void attach_all(struct scene *scene)
{
    for (uint32_t group = 0; group <= GROUPS; group++)
        ask(scene, (struct broker_request){.verb = BROKER_ATTACH, .uprobes.group = group});
}

static void uprobes_go_only_where_the_selected_file_has_a_frameworks_functions(void **state)
{
    struct scene scene = start_broker(CLIENT_UNTRUSTED, true);

    ask(&scene, (struct broker_request){.verb = BROKER_FIND_SITES, .framework = TORCH});
    assert_int_equal(scene.reply.errnum, EINVAL);
    for (uint32_t framework = 0; framework <= NO_FRAMEWORK; framework++) {
        ask_for_code(&scene, BROKER_SELECT_CODE, 0, "/bin/sh");
        assert_int_equal(scene.reply.errnum, 0);
        ask(&scene, (struct broker_request){.verb = BROKER_FIND_SITES, .framework = framework});
        assert_int_equal(strstr(scene.reply.failure, "file of your own") != NULL,
                         framework == NO_FRAMEWORK);
        attach_all(&scene);
        assert_int_equal(scene.reply.uprobe_count, 0);
    }

    /* The broker must answer random requests too, and then exit cleanly. */
    uint64_t seed = 1;

    for (int round = 0; round < 600; round++) {
        struct broker_request request;

        for (size_t i = 0; i < sizeof(request); i++)
            ((uint8_t *)&request)[i] = (uint8_t)draw(&seed);
        request.verb = (uint32_t)draw_below(&seed, BROKER_DETACH + 2);
        ask(&scene, request);
        assert_int_equal(scene.reply.uprobe_count, 0);
    }
    stop_broker(&scene);
}

RUN_TESTS(cmocka_unit_test(a_user_gets_the_files_of_their_own_processes_alone),
          cmocka_unit_test(only_code_is_handed_out_and_to_a_user_only_what_they_may_read),
          cmocka_unit_test(no_shared_memory_but_an_agents_ring_is_opened_for_writing),
          cmocka_unit_test(uprobes_go_only_where_the_selected_file_has_a_frameworks_functions))
