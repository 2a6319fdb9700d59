/* The defaults that `tkd --help` states are those in force. */
#include <stdlib.h>
#include <string.h>

#include "proto/util/macros.h"
#include "server/process/options.h"
#include "support/suite.h"

#define FIELD(name) offsetof(struct options, name)

static const struct {
    const char *flag;
    size_t field;
} constants[] = {
    {"--batch-delay", FIELD(batch_delay_ns)},         {"--max-message", FIELD(max_message)},
    {"--max-in-flight", FIELD(max_in_flight)},        {"--max-connections", FIELD(max_connections)},
    {"--receive-timeout", FIELD(receive_timeout_ns)}, {"--drain-timeout", FIELD(drain_timeout_ns)},
    {"--hang-timeout", FIELD(hang_timeout_ns)},
};

/* The options of a daemon that is given the first figure in the brackets on the flag's line. */
static struct options as_stated(const char *flag)
{
    char *help = NULL;
    size_t size;
    FILE *stream = open_memstream(&help, &size);
    options_print_help(stream);
    ck_assert_int_eq(fclose(stream), 0);
    const char *line = strstr(help, test_format("\n  %s ", flag));
    ck_assert_ptr_nonnull(line);
    const char *figure = strpbrk(strchr(line, '('), "0123456789");
    char *arguments[] = {"tkd",
                         (char *)test_format("%s=%.*s", flag, (int)strcspn(figure, ",)"), figure)};
    free(help);
    struct options options;
    struct error error;
    ck_assert_msg(options_parse(&options, COUNT_OF(arguments), arguments, &error), "%s",
                  error.message);
    return options;
}

START_TEST(a_flag_set_to_its_stated_default_changes_nothing)
{
    struct options usual, stated = as_stated(constants[_i].flag);
    struct error error;
    ck_assert(options_parse(&usual, 1, (char *[]){"tkd", NULL}, &error));
    size_t field = constants[_i].field;
    ck_assert_mem_eq((char *)&stated + field, (char *)&usual + field, sizeof(uint64_t));
}
END_TEST

START_TEST(the_stated_ceilings_are_the_real_ones)
{
    ck_assert_uint_eq(as_stated("--max-batch").max_batch, DEFAULT_MAX_BATCH);
    ck_assert_uint_eq(as_stated("--max-backlog").max_backlog, DEFAULT_MAX_BACKLOG);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("options");
    TCase *help = suite_add_case(suite, "help");
    ADD_TABLE_TEST(help, a_flag_set_to_its_stated_default_changes_nothing, constants);
    tcase_add_test(help, the_stated_ceilings_are_the_real_ones);
    return suite;
}
