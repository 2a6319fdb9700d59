/*
 * Sends bytes on a new connection to the daemon, which runs in this process over idle_gpu.c.
 * Whatever comes back must be well-formed replies, and none of them `internal`.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "proto/message.h"
#include "proto/util/macros.h"
#include "proto/util/size.h"
#include "server/process/server.h"

enum {
    PATIENCE_MS = 200, /* Long work is no fault, but one long step is. */
    READ_BYTES = 1 << 16,
};

static struct sockaddr_un address = {AF_UNIX};
/* Registered as shared memory 1, so that an input of any shape has data. Nothing fills it. */
static int memory;

static void *serve(void *options)
{
    ENSURE(server_run(options) == EXIT_SUCCESS);
    _exit(EXIT_SUCCESS); /* It took a signal that was meant for the fuzzer. */
}

static int connect_to_daemon(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    while (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        usleep(1000);
    return fd;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is libFuzzer's. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    static struct options options;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", fuzz_socket_path());
    char *flags[] = {"tkd",
                     "--socket",
                     address.sun_path,
                     "--models=client/demo",
                     "--device-memory=4M",
                     "--request-memory=64M",
                     "--model-memory=16M",
                     "--shm-memory=1024G"};
    struct error error;
    ENSURE(options_parse(&options, COUNT_OF(flags), flags, &error));
    memory = memfd_create("fuzz", MFD_ALLOW_SEALING);
    ENSURE(ftruncate(memory, 8 * GIB) == 0 && fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    signal(SIGPIPE, SIG_IGN);
    setenv("CACHE_DIRECTORY", "/dev/null", 1); /* No input may tune the user's real daemon. */
    pthread_t thread;
    ENSURE(pthread_create(&thread, NULL, serve, &options) == 0);
    close(connect_to_daemon());
    return 0;
}

static void register_memory(int fd)
{
    static char request[] = "\x94\x00\x7f\xacshm.register\x91\x81\xa3shm\x01";
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){request, sizeof request - 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){CMSG_LEN(sizeof memory), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &memory, sizeof memory);
    ENSURE(sendmsg(fd, &message, 0) > 0);
}

static void check_replies(msgpack_unpacker *unpacker)
{
    msgpack_unpacked message = {0};
    msgpack_unpack_return result;
    while ((result = msgpack_unpacker_next(unpacker, &message)) == MSGPACK_UNPACK_SUCCESS) {
        struct reply_view reply;
        ENSURE(reply_decode(&message.data, &reply));
        if (reply.code == STATUS_INTERNAL)
            msgpack_object_print(stderr, message.data);
        ENSURE(reply.code != STATUS_INTERNAL);
    }
    ENSURE(result == MSGPACK_UNPACK_CONTINUE);
}

/* Returns whether the daemon finished before the patience did. */
static bool receive_replies(int fd, int patience_ms)
{
    msgpack_unpacker unpacker;
    ENSURE(msgpack_unpacker_init(&unpacker, 2 * READ_BYTES));
    ssize_t count = 1;
    while (count > 0 && poll(&(struct pollfd){fd, POLLIN}, 1, patience_ms) > 0) {
        ENSURE(msgpack_unpacker_reserve_buffer(&unpacker, READ_BYTES));
        count = read(fd, msgpack_unpacker_buffer(&unpacker), READ_BYTES);
        msgpack_unpacker_buffer_consumed(&unpacker, (size_t)MAX(count, 0));
        check_replies(&unpacker);
    }
    msgpack_unpacker_destroy(&unpacker);
    return count <= 0;
}

static bool converse(const void *data, size_t size, int patience_ms)
{
    int fd = connect_to_daemon();
    register_memory(fd);
    send(fd, data, size, 0); /* The daemon may hang up before the end. */
    shutdown(fd, SHUT_WR);
    bool finished = receive_replies(fd, patience_ms);
    close(fd);
    return finished;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char tiny_op[] = "\x94\x00\x00\xa2op\x91\x82\xa2op\xa3Neg\xa6inputs\x91\x83\xa5"
                                  "dtype\xa5int32\xa5shape\x90\xa3shm\x01";
    /* Waiting out the GPU thread's step lets libFuzzer's timeout blame the input that began it. */
    if (!converse(data, size, PATIENCE_MS))
        converse(tiny_op, sizeof tiny_op - 1, -1);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    return mutate_msgpack(data, size, most, seed);
}
