/*
 * What makes a file a suite. It defines test_suite(), and support/suite.c supplies main():
 *
 *     Suite *test_suite(void)
 *     {
 *         Suite *suite = suite_create("pad");
 *         TCase *edges = suite_add_case(suite, "edges");
 *         tcase_add_test(edges, pads_an_empty_tensor);
 *         ADD_TABLE_TEST(edges, refuses_bad_paddings, bad_paddings);
 *         return suite;
 *     }
 *
 * Suites run from the top of the source tree.
 */
#ifndef TKD_TESTS_SUITE_H
#define TKD_TESTS_SUITE_H

#include <check.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include "proto/util/macros.h"

Suite *test_suite(void);
TCase *suite_add_case(Suite *suite, const char *name);
/* For an unchecked teardown, whose failed assertions Check does not report. */
void suite_fail(const char *message);

/* Runs a test once for each row of an array, whose index it finds in `_i`. */
#define ADD_TABLE_TEST(tcase, test, rows) tcase_add_loop_test(tcase, test, 0, (int)COUNT_OF(rows))

#define ASSERT_CONTAINS(text, part) assert_contains(text, part, __FILE__, __LINE__)
void assert_contains(const char *text, const char *part, const char *file, int line);

/* Zeroed memory that lasts as long as the test. Every helper allocates here. */
void *test_alloc(size_t count, size_t size);
char *test_format(const char *format, ...) PRINTF_LIKE(1, 2);
char *test_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* The path of something that make built beside this suite, such as "tkctl". */
const char *built_path(const char *name);

/* A new, empty folder, which goes when the suite ends. */
const char *temporary_folder(void);
void write_file(const char *path, const void *data, size_t size);
/* The file's bytes and then a zero. `size` may be NULL. */
char *read_file(const char *path, size_t *size);

#endif
