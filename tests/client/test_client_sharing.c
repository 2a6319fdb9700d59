/* libtkclient's shared memory, as a mock daemon sees it. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "support/client/calls.h"
#include "support/client/mock.h"
#include "support/random.h"

enum {
    LARGE = 100000
};

static struct mock *mock;
static tk_client *client;
static struct tensor large;
static char *shared; /* The mock's view of the memory last registered. */

static void start(void)
{
    mock = mock_start(NULL);
    client = tk_open(mock->path);
    large = tensor_random(DTYPE_UINT8, SHAPE(LARGE), 0, 255);
}

static void stop(void)
{
    tk_close(client);
}

/* A first call, which offers memory and, not waiting for the answer, goes through the socket. */
static void offer_memory(struct tensor input, bool accepted)
{
    tk_reply *reply = submit_once(client, op_on("a", input));
    msgpack_object offer = mock_expect(mock, "shm.register", reply);
    ck_assert(fcntl(mock->descriptor, F_GET_SEALS) & F_SEAL_SHRINK);
    struct stat file;
    ck_assert_int_eq(fstat(mock->descriptor, &file), 0);
    shared =
        mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, mock->descriptor, 0);
    msgpack_object request = mock_expect(mock, "op", reply);
    ASSERT_TENSOR_EQ(value_tensor(request, "3.0.inputs.0"), input);
    if (accepted)
        mock_answer(mock, offer, "{}");
    else
        mock_refuse(mock, offer, "overloaded", "no more shared memory");
    mock_answer(mock, request, "{outputs: [%t]}", input);
    ASSERT_GIVES(reply, input);
}

static size_t number(msgpack_object request, const char *path)
{
    return (size_t)value_number(request, path);
}

static void answer_in_room(msgpack_object request, size_t shift, int count)
{
    mock_answer(mock, request, "{outputs: [{dtype: uint8, shape: [%d], shm: %v, offset: %l}]}",
                count, value_at(request, "3.0.room.shm"),
                (int64_t)(number(request, "3.0.room.offset") + shift));
}

/* Plays an op that gives back its input, which must be in shared memory. */
static msgpack_object echo(void)
{
    msgpack_object request = mock_expect(mock, "op", NULL);
    memcpy(shared + number(request, "3.0.room.offset"),
           shared + number(request, "3.0.inputs.0.offset"), LARGE);
    answer_in_room(request, 0, LARGE);
    return request;
}

START_TEST(reuses_the_same_memory_for_every_call)
{
    offer_memory(large, true);
    for (int i = 0; i < 20; i++) {
        struct tensor x = tensor_random(DTYPE_UINT8, SHAPE(LARGE), 0, 255);
        tk_reply *reply = submit_once(client, op_on("a", x));
        msgpack_object request = echo();
        ASSERT_GIVES(reply, x);
        ck_assert_uint_eq(number(request, "3.0.inputs.0.offset"), 0);
        ck_assert_uint_eq(number(request, "3.0.room.offset"), (LARGE + 63) / 64 * 64);
    }
    ck_assert(mock_is_quiet(mock));
}
END_TEST

START_TEST(passes_an_output_on_without_copying)
{
    offer_memory(large, true);
    tk_reply *first = submit_once(client, op_on("a", large));
    size_t room = number(echo(), "3.0.room.offset");
    tk_wait(first, -1);
    tk_request *request = tk_op("a");
    tk_input_from(request, NULL, tk_output(first, 0));
    tk_reply *second = submit_once(client, request);
    tk_reply_free(first);
    tk_reply *third = submit_once(client, op_on("a", tensor_filled(DTYPE_UINT8, large.shape, 1)));
    ck_assert_uint_eq(number(echo(), "3.0.inputs.0.offset"), room);
    ASSERT_GIVES(second, large);
    tk_reply_free(third);
}
END_TEST

START_TEST(allocated_memory_is_read_in_place_and_kept_until_the_reply)
{
    char *memory = tk_alloc(client, 2 * LARGE);
    ck_assert_uint_eq((uintptr_t)memory % 64, 0);
    struct tensor within = large;
    within.data = memcpy(memory + 12, large.data, LARGE);
    offer_memory(within, true);
    mock_hang_up(mock);
    offer_memory(within, true);

    tk_reply *reply = submit_once(client, op_on("a", within));
    tk_free(client, memory);
    memset(tk_alloc(client, 2 * LARGE), 0, 2 * LARGE);
    ck_assert_uint_eq(number(echo(), "3.0.inputs.0.offset"), 12);
    ASSERT_GIVES(reply, large);
    ck_assert_ptr_eq(tk_alloc(client, 2 * LARGE), memory);
}
END_TEST

START_TEST(learns_that_a_small_input_has_a_large_output)
{
    offer_memory(large, true);
    struct tensor small = tensor_literal("uint8 1");
    tk_reply *reply = submit_once(client, op_on("grow", small));
    msgpack_object request = mock_expect(mock, "op", NULL);
    ASSERT_VALUE(request, "3.0", "{op: grow, inputs: [%t]}", small);
    mock_answer(mock, request, "{outputs: [%t]}", large);
    ASSERT_GIVES(reply, large);

    reply = submit_once(client, op_on("grow", small));
    ck_assert_uint_ge(number(mock_expect(mock, "op", NULL), "3.0.room.size"), LARGE);
    tk_reply_free(reply);
}
END_TEST

static void assert_goes_through_the_socket(void)
{
    tk_reply *reply = submit_once(client, op_on("a", large));
    msgpack_object request = mock_expect(mock, NULL, reply);
    if (strcmp(value_string(request, "2"), "shm.register") == 0) /* Offered again, in time. */
        request = mock_expect(mock, "op", reply);
    ASSERT_VALUE(request, "3.0", "{op: a, inputs: [%t]}", large);
    tk_reply_free(reply);
}

START_TEST(does_without_when_refused)
{
    offer_memory(large, false);
    assert_goes_through_the_socket();
}
END_TEST

START_TEST(does_without_when_switched_off)
{
    offer_memory(large, true);
    tk_set_shared_memory(client, false);
    assert_goes_through_the_socket();
}
END_TEST

/* Making a memfd larger than the limit would raise SIGXFSZ. */
START_TEST(does_without_under_a_file_size_limit)
{
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}), 0);
    ck_assert_ptr_null(tk_alloc(client, LARGE));
    assert_goes_through_the_socket();
}
END_TEST

static const char *const early_endings[] = {"cancelled", "deadline_exceeded", "unavailable"};

START_TEST(gives_up_a_room_that_may_still_be_written)
{
    offer_memory(large, true);
    tk_reply *reply = submit_once(client, op_on("a", large));
    msgpack_object request = mock_expect(mock, "op", NULL);
    mock_refuse(mock, request, early_endings[_i], "");
    ck_assert_str_eq(tk_status_name(tk_wait(reply, -1)), early_endings[_i]);
    tk_reply_free(reply);
    ASSERT_VALUE(mock_expect(mock, "shm.unregister", NULL), "3.0.shm", "%v",
                 value_at(request, "3.0.room.shm"));
    offer_memory(large, true);
}
END_TEST

static const struct {
    size_t shift;
    int count;
} strays[] = {{0, 2 * LARGE}, {128, LARGE}, {1, 1}, {(size_t)-64, 1}, {(size_t)1 << 30, 0}};

START_TEST(refuses_an_output_outside_the_room)
{
    offer_memory(large, true);
    tk_reply *reply = submit_once(client, op_on("a", large));
    answer_in_room(mock_expect(mock, "op", NULL), strays[_i].shift, strays[_i].count);
    ASSERT_ENDS(reply, TK_BAD_REPLY, "outside the shared memory that was offered");
}
END_TEST

START_TEST(blocks_never_overlap_and_descriptors_stay_few)
{
    enum {
        SLOTS = 200
    };
    int descriptors = open_descriptor_count();
    char *memory[SLOTS] = {0};
    size_t sizes[SLOTS] = {0};
    for (int round = 0; round < 3000; round++) {
        int64_t slot = random_int(0, SLOTS - 1);
        tk_free(client, memory[slot]);
        sizes[slot] = (size_t)random_int(1, INT64_C(1) << random_int(1, 25));
        memory[slot] = tk_alloc(client, sizes[slot]);
        bool apart = memory[slot] != NULL;
        for (int64_t other = 0; other < SLOTS; other++) {
            uintptr_t a = (uintptr_t)memory[slot], b = (uintptr_t)memory[other];
            apart &= other == slot || a + sizes[slot] <= b || b + sizes[other] <= a;
        }
        ck_assert(apart);
        memory[slot][sizes[slot] - 1] = 1;
    }
    ck_assert_int_lt(open_descriptor_count() - descriptors, 32);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("client_sharing");
    TCase *all = suite_add_case(suite, "mock");
    tcase_add_checked_fixture(all, start, stop);
    tcase_add_test(all, reuses_the_same_memory_for_every_call);
    tcase_add_test(all, passes_an_output_on_without_copying);
    tcase_add_test(all, allocated_memory_is_read_in_place_and_kept_until_the_reply);
    tcase_add_test(all, learns_that_a_small_input_has_a_large_output);
    tcase_add_test(all, does_without_when_refused);
    tcase_add_test(all, does_without_when_switched_off);
    tcase_add_test(all, does_without_under_a_file_size_limit);
    ADD_TABLE_TEST(all, gives_up_a_room_that_may_still_be_written, early_endings);
    ADD_TABLE_TEST(all, refuses_an_output_outside_the_room, strays);
    tcase_add_test(all, blocks_never_overlap_and_descriptors_stay_few);
    return suite;
}
