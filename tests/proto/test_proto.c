/* Framing and the codec, without a socket. */
#include <math.h>

#include "proto/frame.h"
#include "proto/message.h"
#include "proto/tensor.h"
#include "support/suite.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static const struct frame_limits limits = {1000, 100};

static const struct sample {
    const char *bytes;
    size_t size;
} messages[] = {
    {BYTES("\x00")},
    {BYTES("\x90")},
    {BYTES("\x94\x00\x01\xa4ping\x90")},
    {BYTES("\x95\xc0\xc2\xc3\xe0\x7f")},
    {BYTES("\x94\xcc.\xcd..\xce....\xcf........")},
    {BYTES("\x94\xd0.\xd1..\xd2....\xd3........")},
    {BYTES("\x92\xca....\xcb........")},
    {BYTES("\x93\xc4\x01\xc1\xc5\x00\x02\xc1\xc1\xc6\x00\x00\x00\x03\xc1\xc1\xc1")},
    {BYTES("\x93\xd9\x01.\xda\x00\x02..\xdb\x00\x00\x00\x00")},
    {BYTES("\x93\xc7\x01T.\xc8\x00\x02T..\xc9\x00\x00\x00\x01T.")},
    {BYTES("\x95\xd4T.\xd5T..\xd6T....\xd7T........\xd8T................")},
    {BYTES("\xdc\x00\x02\xdd\x00\x00\x00\x01\x80\xde\x00\x01\x01\xdf\x00\x00\x00\x01\x02\x91\x90")},
};

/* Copies, so that AddressSanitizer sees a read past what has come. */
static enum frame_result scan_prefix(struct frame *frame, const char *bytes, size_t available)
{
    char *copy = test_alloc(available, 1);
    memcpy(copy, bytes, available);
    uint32_t id;
    frame_request_id(copy, available, &id);
    return frame_scan(frame, copy, available, &limits);
}

START_TEST(finds_the_end_wherever_the_message_is_split)
{
    struct sample message = messages[_i];
    char *followed = test_alloc(message.size + 1, 1);
    memcpy(followed, message.bytes, message.size);
    followed[message.size] = '\xc1';
    struct frame dripped = {0};
    for (size_t split = 0; split < message.size; split++) {
        struct frame frame = {0};
        ck_assert_int_eq(scan_prefix(&dripped, followed, split), FRAME_INCOMPLETE);
        ck_assert_int_eq(scan_prefix(&frame, followed, split), FRAME_INCOMPLETE);
        ck_assert_int_eq(scan_prefix(&frame, followed, message.size + 1), FRAME_COMPLETE);
        ck_assert_uint_eq(frame.size, message.size);
    }
    ck_assert_int_eq(scan_prefix(&dripped, followed, message.size), FRAME_COMPLETE);
    msgpack_unpacked unpacked;
    ck_assert(value_unpack(message.bytes, message.size, &unpacked));
    msgpack_unpacked_destroy(&unpacked);
}
END_TEST

START_TEST(finds_the_end_of_a_message_that_is_dropped_as_it_comes)
{
    struct sample message = messages[_i];
    struct frame frame = {0};
    for (size_t come = 1; come <= message.size; come++) {
        ck_assert_int_eq(scan_prefix(&frame, message.bytes + frame.dropped, come - frame.dropped),
                         come < message.size ? FRAME_INCOMPLETE : FRAME_COMPLETE);
        frame.dropped = MIN(frame.size, come);
    }
}
END_TEST

static const struct {
    const char *bytes;
    size_t size;
    enum frame_result result;
} claims[] = {
    {BYTES("\x91\xc1"), FRAME_MALFORMED},
    {BYTES("\xc5\x03\xe5"), FRAME_INCOMPLETE},
    {BYTES("\xc5\x03\xe6"), FRAME_TOO_MANY_BYTES},
    {BYTES("\xdb\xff\xff\xff\xff"), FRAME_TOO_MANY_BYTES},
    {BYTES("\xdc\x00\x64"), FRAME_INCOMPLETE},
    {BYTES("\xdc\x00\x64\x91"), FRAME_TOO_MANY_ELEMENTS},
    {BYTES("\xde\x00\x33"), FRAME_TOO_MANY_ELEMENTS},
    {BYTES("\xdf\x80\x00\x00\x00"), FRAME_TOO_MANY_ELEMENTS},
    {BYTES("\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x00"), FRAME_COMPLETE},
    {BYTES("\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91"), FRAME_TOO_DEEP},
};

START_TEST(judges_a_claim_from_its_header)
{
    ck_assert_int_eq(scan_prefix(&(struct frame){0}, claims[_i].bytes, claims[_i].size),
                     claims[_i].result);
}
END_TEST

static const struct {
    const char *bytes;
    size_t size;
    int64_t id;
} starts[] = {
    {BYTES("\x94\x00\x07"), 7},
    {BYTES("\x94\x00\xce\xff\xff\xff\xff"), UINT32_MAX},
    {BYTES("\xdc\x00\x04\xd0\x00\xd2\x00\x00\x01\x00"), 256},
    {BYTES("\x94\x00\xce\xff"), -1},
    {BYTES("\x94\x00\xd0\xff"), -1},
    {BYTES("\x94\x00\xcf\x00\x00\x00\x01\x00\x00\x00\x00"), -1},
    {BYTES("\x94\x01\x07"), -1},
    {BYTES("\x91\x00\x07"), -1},
    {BYTES("\x82\x00\x07"), -1},
};

START_TEST(reads_the_id_from_the_start_of_a_request)
{
    uint32_t id;
    bool found = frame_request_id(starts[_i].bytes, starts[_i].size, &id);
    ck_assert_int_eq(found ? (int64_t)id : -1, starts[_i].id);
}
END_TEST

/* What follows the first `skip` bytes, gathered one piece at a time. */
static char *gather(const struct packer *packer, size_t skip)
{
    char *bytes = test_alloc(packer_size(packer), 1);
    size_t size = 0;
    for (struct iovec piece; packer_pieces(packer, skip + size, &piece, 1); size += piece.iov_len)
        memcpy(bytes + size, piece.iov_base, piece.iov_len);
    ck_assert_uint_eq(skip + size, packer_size(packer));
    return bytes;
}

START_TEST(borrowed_payloads_read_as_copied_ones_from_any_offset)
{
    static char payload[5000];
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (char)(i % 127);
    struct packer copying = {0}, borrowing = {0};
    for (int i = 0; i < 2; i++) {
        pack_bin(&copying, payload, sizeof payload);
        pack_borrowed_bin(&borrowing, payload, sizeof payload);
    }
    ck_assert_uint_eq(borrowing.size, 6);
    for (size_t skip = 0; skip < copying.size; skip += skip % 5003 < 5 ? 1 : 4998)
        ck_assert_mem_eq(gather(&borrowing, skip), copying.bytes + skip, copying.size - skip);
    packer_free(&copying);
    packer_free(&borrowing);
}
END_TEST

static const char *const texts[][2] = {
    {"na\xc3\xafve \xe2\x82\xac \xf0\x9f\x98\x80", "na\xc3\xafve \xe2\x82\xac \xf0\x9f\x98\x80"},
    {"cut \xe2\x82", "cut ??"},
    {"\xff\x80z", "??z"},
    {"\xc0\x80 \xed\xa0\x80 \xf4\x90\x80\x80", "?? ??? ????"},
};

START_TEST(an_error_reply_is_always_utf8)
{
    struct packer packer = {0};
    pack_error_reply(&packer, 9, STATUS_NOT_FOUND, texts[_i][0]);
    msgpack_unpacked unpacked;
    struct reply_view reply;
    ck_assert(value_unpack(packer.bytes, packer.size, &unpacked));
    ck_assert(reply_decode(&unpacked.data, &reply));
    ck_assert(reply.id == 9 && reply.code == STATUS_NOT_FOUND);
    ck_assert_str_eq(test_format("%.*s", (int)reply.message.size, reply.message.ptr), texts[_i][1]);
    msgpack_unpacked_destroy(&unpacked);
    packer_free(&packer);
}
END_TEST

#define UNSIGNED(n)                      \
    {                                    \
        MSGPACK_OBJECT_POSITIVE_INTEGER, \
        {                                \
            .u64 = (n)                   \
        }                                \
    }
#define NEGATIVE(n)                      \
    {                                    \
        MSGPACK_OBJECT_NEGATIVE_INTEGER, \
        {                                \
            .i64 = (n)                   \
        }                                \
    }
#define REAL(n)                 \
    {                           \
        MSGPACK_OBJECT_FLOAT64, \
        {                       \
            .f64 = (n)          \
        }                       \
    }

static const struct {
    enum dtype dtype;
    msgpack_object value;
    bool fits;
    uint64_t bits;
} listed[] = {
    {DTYPE_INT8, NEGATIVE(-128), true, 0x80},
    {DTYPE_INT8, NEGATIVE(-129)},
    {DTYPE_INT8, UNSIGNED(127), true, 0x7f},
    {DTYPE_INT8, UNSIGNED(128)},
    {DTYPE_UINT16, UNSIGNED(65535), true, 0xffff},
    {DTYPE_UINT16, UNSIGNED(65536)},
    {DTYPE_UINT64, UNSIGNED(UINT64_MAX), true, UINT64_MAX},
    {DTYPE_UINT64, NEGATIVE(-1)},
    {DTYPE_INT64, NEGATIVE(INT64_MIN), true, UINT64_C(1) << 63U},
    {DTYPE_INT64, UNSIGNED(UINT64_C(1) << 63U)},
    {DTYPE_INT32, REAL(-2.0), true, 0xfffffffe},
    {DTYPE_INT32, REAL(1.5)},
    {DTYPE_INT32, REAL(NAN)},
    {DTYPE_BOOL, UNSIGNED(1), true, 1},
    {DTYPE_BOOL, {MSGPACK_OBJECT_BOOLEAN, {.boolean = true}}, true, 1},
    {DTYPE_BOOL, UNSIGNED(2)},
    {DTYPE_FLOAT32, UNSIGNED(2), true, 0x40000000},
    {DTYPE_FLOAT32, REAL(-INFINITY), true, 0xff800000},
    {DTYPE_FLOAT32, REAL(1e39)},
    {DTYPE_FLOAT32, {MSGPACK_OBJECT_NIL}},
    {DTYPE_FLOAT16, REAL(65504), true, 0x7bff},
    {DTYPE_FLOAT16, REAL(70000)},
    {DTYPE_BFLOAT16, REAL(-1), true, 0xbf80},
    {DTYPE_FLOAT8E4M3FN, REAL(500)},
    {DTYPE_INT4, REAL(-8), true, 0x8},
    {DTYPE_INT4, REAL(8)},
    {DTYPE_FLOAT64, REAL(1), true, 0x3ff0000000000000},
};

START_TEST(a_listed_value_must_fit_its_dtype)
{
    enum dtype dtype = listed[_i].dtype;
    struct wire_tensor tensor = {dtype, .size = dtype_size(dtype), .values = &listed[_i].value};
    struct tensor_fault fault;
    uint64_t bits = 0;
    ck_assert_int_eq(tensor_convert_values(&tensor, &bits, &fault), listed[_i].fits);
    if (listed[_i].fits)
        ck_assert_uint_eq(bits, listed[_i].bits);
    else
        ASSERT_CONTAINS(fault.message, dtype_name(dtype));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("proto");
    TCase *framing = suite_add_case(suite, "framing");
    ADD_TABLE_TEST(framing, finds_the_end_wherever_the_message_is_split, messages);
    ADD_TABLE_TEST(framing, finds_the_end_of_a_message_that_is_dropped_as_it_comes, messages);
    ADD_TABLE_TEST(framing, judges_a_claim_from_its_header, claims);
    ADD_TABLE_TEST(framing, reads_the_id_from_the_start_of_a_request, starts);
    TCase *codec = suite_add_case(suite, "codec");
    tcase_add_test(codec, borrowed_payloads_read_as_copied_ones_from_any_offset);
    ADD_TABLE_TEST(codec, an_error_reply_is_always_utf8, texts);
    ADD_TABLE_TEST(codec, a_listed_value_must_fit_its_dtype, listed);
    return suite;
}
