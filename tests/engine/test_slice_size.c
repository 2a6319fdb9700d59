/* The sizing of slices, on pretend devices whose clock is a number. */
#include "engine/submit/slice_size.h"
#include "support/suite.h"

struct device {
    bool synchronous;
    double work_each_ns;
    uint64_t now, idle_at, longest_slice;
};

static void send_slice(struct device *device, int64_t work)
{
    uint64_t ns = (uint64_t)((double)work / device->work_each_ns);
    device->longest_slice = MAX(device->longest_slice, ns);
    device->idle_at = MAX(device->idle_at, device->now) + ns;
    device->now = device->synchronous ? device->idle_at : device->now + 1000;
}

static void run_batch(struct device *device, struct slice_sizer *sizer, uint64_t ms)
{
    int64_t left = (int64_t)((double)(ms * NS_PER_MS) * device->work_each_ns);
    while (left > sizer->slice_work) {
        uint64_t start = device->now, earlier_ends = device->idle_at;
        int64_t work = sizer->slice_work;
        send_slice(device, work);
        device->now = MAX(device->now, earlier_ends);
        sizer_slice_ended(sizer, work, device->now - start);
        left -= work;
    }
    send_slice(device, left);
    sizer->in_flight += left;
    uint64_t start = device->now;
    device->now = MAX(device->now, device->idle_at);
    sizer_drained(sizer, device->now - start);
}

static const struct device devices[] = {
    {false, 1}, {false, 100}, {false, 10000}, {true, 1}, {true, 100},
};

START_TEST(slices_settle_and_stay_short_as_batches_grow)
{
    struct device device = devices[_i];
    struct slice_sizer sizer = {FIRST_SLICE_WORK};
    run_batch(&device, &sizer, 1000);
    device.longest_slice = 0;
    for (uint64_t ms = 4; ms < 5000; ms += ms / 2)
        for (int repeat = 0; repeat < 3; repeat++)
            run_batch(&device, &sizer, ms);
    ck_assert_uint_le(device.longest_slice, 2 * SLICE_NS);
    ck_assert_uint_ge(device.longest_slice, SLICE_NS / 2);
}
END_TEST

START_TEST(a_batch_that_took_long_in_one_slice_shortens_the_next)
{
    struct device device = {false, 0.1};
    struct slice_sizer sizer = {FIRST_SLICE_WORK};
    run_batch(&device, &sizer, 400);
    device.longest_slice = 0;
    run_batch(&device, &sizer, 400);
    ck_assert_uint_le(device.longest_slice, 2 * SLICE_NS);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("slice_size");
    TCase *tcase = suite_add_case(suite, "slices");
    tcase_add_loop_test(tcase, slices_settle_and_stay_short_as_batches_grow, 0, COUNT_OF(devices));
    tcase_add_test(tcase, a_batch_that_took_long_in_one_slice_shortens_the_next);
    return suite;
}
