/* The sizing of slices, for pretend programs whose time is a number. */
#include "engine/submit/slice_size.h"
#include "proto/util/macros.h"
#include "support/suite.h"

struct pretend_program {
    double true_rate, rate;
};

/* Gives each program an equal part of a slice, and returns what they took together. */
static uint64_t run_slice(struct pretend_program *programs, int count)
{
    struct time_forecast forecast = {0};
    double ns = 0;
    for (struct pretend_program *program = programs; program < programs + count; program++) {
        int64_t work = work_within(program->rate, (double)SLICE_NS / count);
        forecast_add_launch(&forecast, &program->rate, work);
        ns += (double)work * program->true_rate;
    }
    forecast_learn(&forecast, (uint64_t)ns);
    return (uint64_t)ns;
}

static void assert_fits(uint64_t ns)
{
    ck_assert_uint_le(ns, 2 * SLICE_NS);
    ck_assert_uint_ge(ns, SLICE_NS / 2);
}

static const double true_rates[] = {1e-5, 0.01, 1, 50};

START_TEST(slices_settle_and_never_overshoot)
{
    struct pretend_program program = {true_rates[_i]};
    uint64_t first = run_slice(&program, 1);
    for (int i = 0; i < 10; i++)
        ck_assert_uint_le(run_slice(&program, 1), MAX(first, 2 * SLICE_NS));
    assert_fits(run_slice(&program, 1));
}
END_TEST

START_TEST(a_cheap_program_does_not_lengthen_a_dear_ones_slices)
{
    struct pretend_program cheap = {0.001}, dear = {1};
    for (int i = 0; i < 10; i++) {
        run_slice(&cheap, 1);
        assert_fits(run_slice(&dear, 1));
    }
    assert_fits(run_slice(&cheap, 1));
}
END_TEST

START_TEST(a_mixture_settles_even_past_the_terms_of_a_forecast)
{
    struct pretend_program programs[MAX_FORECAST_TERMS + 8];
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        programs[i] = (struct pretend_program){0.001 * (double)(1 + i % 7)};
    for (int i = 0; i < 10; i++)
        run_slice(programs, COUNT_OF(programs));
    assert_fits(run_slice(programs, COUNT_OF(programs)));
}
END_TEST

START_TEST(slices_in_flight_together_correct_a_rate_once)
{
    double rate = 0.5;
    struct time_forecast forecasts[2] = {0};
    for (int i = 0; i < 2; i++)
        forecast_add_launch(&forecasts[i], &rate, work_within(rate, SLICE_NS));
    for (int i = 0; i < 2; i++)
        forecast_learn(&forecasts[i], SLICE_NS / 2);
    ck_assert_double_eq_tol(rate, 0.25, 0.01);
}
END_TEST

START_TEST(the_cost_of_launching_is_not_taken_for_work)
{
    double rate = 0.01;
    struct time_forecast forecast = {0};
    for (int i = 0; i < 500; i++)
        forecast_add_launch(&forecast, &rate, 100);
    forecast_learn(&forecast, 3 * SLICE_NS);
    ck_assert_double_eq_tol(rate, 0.01, 0.001);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("slice_size");
    TCase *tcase = suite_add_case(suite, "slices");
    tcase_add_loop_test(tcase, slices_settle_and_never_overshoot, 0, COUNT_OF(true_rates));
    tcase_add_test(tcase, a_cheap_program_does_not_lengthen_a_dear_ones_slices);
    tcase_add_test(tcase, a_mixture_settles_even_past_the_terms_of_a_forecast);
    tcase_add_test(tcase, slices_in_flight_together_correct_a_rate_once);
    tcase_add_test(tcase, the_cost_of_launching_is_not_taken_for_work);
    return suite;
}
