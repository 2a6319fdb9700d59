#include "server/wire/input.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/message.h"
#include "proto/util/clock.h"
#include "proto/util/size.h"
#include "server/wire/errand.h"
#include "server/wire/request.h"

#define CHUNK_BYTES (64 * KIB)

enum {
    READS_AT_ONCE = 8, /* Of one large message, before other clients have a turn. */
    /* A claimed length is believed only as far as this many times what has come. */
    LARGEST_GROWTH = 8,
    /* A spare this many times too large is still taken: more tensors often follow the first. */
    LARGEST_SPARE = 16,
    MOST_DESCRIPTORS = 253, /* In one sendmsg(): Linux's SCM_MAX_FD. */
};

static char *bytes_of(const struct input *input)
{
    return input->large.bytes ? input->large.bytes : input->chunk;
}

/* What the connection's whole requests and its replies take, which will shrink by itself. */
static uint64_t held_bytes(const struct connection *connection)
{
    return connection->account.used[BUDGET_REQUESTS] - connection->input.large.capacity;
}

static bool is_saturated(const struct connection *connection)
{
    const struct connection_limits *limits = &connection->set->limits;
    uint64_t held = held_bytes(connection), waits_below = connection->input.waits_below;
    return HASH_COUNT(connection->in_flight) >= limits->max_in_flight ||
           held >= (waits_below ? waits_below : limits->max_backlog) ||
           (held > 0 && budget_exceeded(&connection->account, BUDGET_REQUESTS));
}

bool input_is_wanted(const struct connection *connection)
{
    return connection->state == CONNECTION_OPEN && connection->errands == 0 &&
           !connection_is_throttled(connection) && !is_saturated(connection);
}

/* Answers the message that is arriving, if its id has come. */
static bool refuse(struct connection *connection, const struct error *error)
{
    const struct input *input = &connection->input;
    uint32_t id;
    if (input->skipping ||
        !frame_request_id(bytes_of(input) + input->start, input->end - input->start, &id))
        return false;
    struct packer packer = {0};
    pack_error_reply(&packer, id, error->code, error->message);
    connection_reply(connection, &packer, (struct reply_owner){0});
    return true;
}

/* The requests before it are still answered, and then the connection closes. */
static void stop_reading(struct connection *connection)
{
    connection->state = MAX(connection->state, CONNECTION_HALF_CLOSED);
    input_free(connection);
    connection_flush(connection); /* So that the reason is there when the client's write fails. */
    shutdown(connection->fd, SHUT_RD);
    connection_mark_dirty(connection);
}

static void cut_off(struct connection *connection, const struct error *error)
{
    refuse(connection, error);
    stop_reading(connection);
}

static void refuse_frame(struct connection *connection, enum frame_result result)
{
    struct error error;
    if (result == FRAME_TOO_MANY_BYTES)
        error_set(&error, STATUS_TOO_LARGE,
                  "the message has at least %" PRIu64 " bytes, and the limit is %" PRIu64,
                  connection->input.frame.size, connection->set->limits.max_message);
    else if (result == FRAME_TOO_MANY_ELEMENTS)
        error_set(&error, STATUS_TOO_LARGE,
                  "the message has at least %" PRIu64 " elements, and the limit is %" PRIu64
                  "; send large tensors as bin",
                  connection->input.frame.elements, MAX_MESSAGE_ELEMENTS);
    else if (result == FRAME_TOO_DEEP)
        error_set(&error, STATUS_TOO_LARGE, "the message is nested more than %d deep",
                  FRAME_MAX_DEPTH);
    else
        error_set(&error, STATUS_INVALID_ARGUMENT, "the message is not valid MessagePack");
    cut_off(connection, &error);
}

/* Moves the unread bytes, which fit the chunk, back into it, and hands over the large buffer. */
static struct message_buffer leave_large(struct connection *connection)
{
    struct input *input = &connection->input;
    struct message_buffer large = input->large;
    if (!large.bytes)
        return large;
    input->end -= input->start;
    memcpy(input->chunk, large.bytes + input->start, input->end);
    input->start = 0;
    input->large = (struct message_buffer){0};
    budget_refund(&connection->account, BUDGET_REQUESTS, large.capacity);
    return large;
}

static void drop_scanned(struct connection *connection)
{
    struct input *input = &connection->input;
    size_t count = MIN(input->frame.size - input->frame.dropped, input->end - input->start);
    input->frame.dropped += count;
    input->start += count;
    struct message_buffer large = leave_large(connection);
    message_buffer_free(&large);
}

/* A short request, such as `stats`, may have a long reply, and others wait while it is written. */
static void count_answer(struct connection *connection, size_t bytes)
{
    connection->input.answered += bytes;
    if (connection->input.answered < CHUNK_BYTES)
        return;
    connection->input.answered = 0;
    connection_throttle(connection);
}

static void deliver(struct connection *connection)
{
    struct input *input = &connection->input;
    struct incoming message = {bytes_of(input) + input->start, input->frame.size,
                               input->frame.elements};
    bool skipped = input->skipping;
    input->start += input->frame.size - input->frame.dropped;
    input->frame = (struct frame){0};
    input->skipping = false;
    input->waits_below = 0;
    message.buffer = leave_large(connection);
    size_t unsent = connection->output.bytes;
    if (skipped || connection->set->on_message(connection, &message))
        count_answer(connection, connection->output.bytes - unsent);
    else
        stop_reading(connection);
}

static void close_descriptors(struct connection *connection)
{
    struct input *input = &connection->input;
    errand_close(connection, input->descriptors, input->descriptor_count);
    input->descriptor_count = 0;
}

bool input_deliver(struct connection *connection)
{
    struct input *input = &connection->input;
    struct frame_limits limits = {connection->set->limits.max_message, MAX_MESSAGE_ELEMENTS};
    bool delivered = false;
    while (input->start < input->end && input_is_wanted(connection)) {
        enum frame_result result = frame_scan(&input->frame, bytes_of(input) + input->start,
                                              input->end - input->start, &limits);
        if (result == FRAME_INCOMPLETE) {
            if (input->skipping)
                drop_scanned(connection);
            break;
        }
        if (result == FRAME_COMPLETE)
            deliver(connection);
        else
            refuse_frame(connection, result);
        delivered = true;
    }
    if (input->start == input->end) {
        /* Their requests have been and gone, and a later one must not take them for its own. */
        close_descriptors(connection);
        free(input->chunk);
        input->chunk = NULL;
        input->start = input->end = input->answered = 0;
    }
    return delivered;
}

static bool resize_large(struct connection *connection, size_t capacity, struct error *error)
{
    struct input *input = &connection->input;
    struct account *account = &connection->account;
    bool is_new = !input->large.bytes;
    budget_refund(account, BUDGET_REQUESTS, input->large.capacity);
    bool fits = budget_check(account, BUDGET_REQUESTS, MAX(capacity, input->frame.size), error);
    if (fits && is_new) {
        input->large = message_pool_take(&connection->set->buffers,
                                         LARGEST_SPARE * MAX(input->frame.size, capacity));
        if (!budget_check(account, BUDGET_REQUESTS, input->large.capacity, error))
            message_buffer_free(&input->large);
    }
    fits = fits && (message_buffer_grow(&input->large, capacity) || error_no_memory(error));
    if (is_new && input->large.bytes) {
        memcpy(input->large.bytes, input->chunk, input->end);
        input->large_since_ns = clock_ns();
    }
    budget_charge(account, BUDGET_REQUESTS, input->large.capacity);
    return fits;
}

/* Makes room for a message that fills its buffer; or has it wait, or refuses it. */
static bool grow(struct connection *connection)
{
    struct input *input = &connection->input;
    size_t wanted = MAX(input->frame.size + CHUNK_BYTES, input->end + input->end / 8);
    struct error error;
    if (resize_large(connection, MIN(wanted, LARGEST_GROWTH * input->end), &error))
        return true;
    if (error.code == STATUS_OVERLOADED && held_bytes(connection) > 0) {
        input->waits_below = held_bytes(connection);
    } else if (refuse(connection, &error)) {
        input->skipping = true;
        drop_scanned(connection);
    } else {
        cut_off(connection, &error);
    }
    return false;
}

/* Returns how many bytes may be read to the end of the buffer. */
static size_t make_room(struct connection *connection)
{
    struct input *input = &connection->input;
    if (!input->chunk)
        input->chunk = malloc(CHUNK_BYTES);
    if (!input->chunk) {
        connection_break(connection);
        return 0;
    }
    if (input->start > 0) {
        input->end -= input->start;
        memmove(input->chunk, input->chunk + input->start, input->end);
        input->start = 0;
    }
    if (input->end == MAX(input->large.capacity, CHUNK_BYTES) && !grow(connection))
        return 0;
    if (!input->large.bytes)
        return CHUNK_BYTES - input->end;
    /* Whatever comes of the next message must fit the chunk. */
    return MIN(input->large.capacity, input->frame.size + CHUNK_BYTES) - input->end;
}

static void keep_descriptors(struct connection *connection, struct msghdr *message)
{
    struct input *input = &connection->input;
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);
    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
        return;
    int fds[MOST_DESCRIPTORS];
    size_t count = (control->cmsg_len - CMSG_LEN(0)) / sizeof *fds;
    size_t kept = MIN(count, COUNT_OF(input->descriptors) - input->descriptor_count);
    memcpy(fds, CMSG_DATA(control), count * sizeof *fds);
    memcpy(input->descriptors + input->descriptor_count, fds, kept * sizeof *fds);
    input->descriptor_count += kept;
    errand_close(connection, fds + kept, count - kept);
}

static bool read_some(struct connection *connection)
{
    struct input *input = &connection->input;
    size_t room = make_room(connection);
    if (room == 0)
        return false;
    /* The kernel would close on this thread any that there was no space for. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
    struct msghdr message = {
        .msg_iov = &(struct iovec){bytes_of(input) + input->end, room},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_LEN(MOST_DESCRIPTORS * sizeof(int)),
    };
    ssize_t count = recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC);
    if (count > 0) {
        input->end += (size_t)count;
        keep_descriptors(connection, &message);
    } else if (count == 0) {
        connection->state = CONNECTION_HALF_CLOSED;
    } else if (errno != EAGAIN) {
        connection_break(connection);
    }
    return count > 0;
}

void input_receive(struct connection *connection)
{
    /* Reading relies on there being no whole message left in the buffer. */
    input_deliver(connection);
    for (int i = 0; i < READS_AT_ONCE && input_is_wanted(connection); i++)
        if (!read_some(connection) || input_deliver(connection))
            break;
    connection_mark_dirty(connection);
}

void input_check_timeout(struct connection *connection)
{
    struct input *input = &connection->input;
    uint64_t now = clock_ns(), limit = connection->set->limits.receive_timeout_ns;
    if (!input_is_wanted(connection))
        input->large_since_ns = now; /* The wait is not the client's doing. */
    if (!input->large.bytes || limit == 0 || now - input->large_since_ns <= limit)
        return;
    struct error error;
    error_set(&error, STATUS_DEADLINE_EXCEEDED,
              "only %zu bytes of the message came within %" PRIu64 " ms (--receive-timeout)",
              input->end, limit / NS_PER_MS);
    cut_off(connection, &error);
}

int input_claim_descriptor(struct input *input)
{
    if (input->descriptor_count == 0)
        return -1;
    int fd = input->descriptors[0];
    memmove(input->descriptors, input->descriptors + 1, --input->descriptor_count * sizeof fd);
    return fd;
}

void input_free(struct connection *connection)
{
    struct input *input = &connection->input;
    close_descriptors(connection);
    budget_refund(&connection->account, BUDGET_REQUESTS, input->large.capacity);
    message_buffer_free(&input->large);
    free(input->chunk);
    *input = (struct input){0};
}
