#include "support/suite.h"

#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/util/arena.h"
#include "support/random.h"

/* Only there to end a hang: a loaded machine under a sanitizer must not reach it. */
#define TIMEOUT_SECONDS "300"

static bool failed;
static struct arena arena;
static pthread_mutex_t arena_lock = PTHREAD_MUTEX_INITIALIZER;
/* Not under $TMPDIR, which may be too long for a socket's path. */
static char root_folder[] = "/tmp/tkd-test-XXXXXX";

TCase *suite_add_case(Suite *suite, const char *name)
{
    TCase *tcase = tcase_create(name);
    suite_add_tcase(suite, tcase);
    return tcase;
}

void suite_fail(const char *message)
{
    printf("%s\n", message);
    failed = true;
}

void assert_contains(const char *text, const char *part, const char *file, int line)
{
    ck_assert_msg(text && strstr(text, part), "%s:%d: \"%s\" is not in \"%.2000s\"", file, line,
                  part, text ? text : "(null)");
}

void *test_alloc(size_t count, size_t size)
{
    pthread_mutex_lock(&arena_lock);
    void *memory = arena_alloc(&arena, count, size);
    pthread_mutex_unlock(&arena_lock);
    if (!memory)
        abort();
    return memory;
}

char *test_vformat(const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    char *text = test_alloc(size, 1);
    vsnprintf(text, size, format, again);
    va_end(again);
    return text;
}

char *test_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = test_vformat(format, arguments);
    va_end(arguments);
    return text;
}

const char *built_path(const char *name)
{
    char *program = test_alloc(PATH_MAX, 1);
    ck_assert_ptr_nonnull(realpath("/proc/self/exe", program));
    return test_format("%s/%s", dirname(dirname(program)), name);
}

const char *temporary_folder(void)
{
    char *path = test_format("%s/XXXXXX", root_folder);
    ck_assert_msg(mkdtemp(path), "%s: %s", path, strerror(errno));
    return path;
}

void write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wbe");
    ck_assert_msg(file, "%s: %s", path, strerror(errno));
    ck_assert_uint_eq(fwrite(data, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
}

char *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rbe");
    ck_assert_msg(file, "%s: %s", path, strerror(errno));
    struct stat status;
    ck_assert_int_eq(fstat(fileno(file), &status), 0);
    char *data = test_alloc((size_t)status.st_size + 1, 1);
    size_t length = fread(data, 1, (size_t)status.st_size, file);
    fclose(file);
    if (size)
        *size = length;
    return data;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int main(void)
{
    if (!mkdtemp(root_folder)) {
        perror(root_folder);
        return EXIT_FAILURE;
    }
    setlinebuf(stdout);
    setenv("CK_DEFAULT_TIMEOUT", TIMEOUT_SECONDS, 0);
    check_set_max_msg_size(1 << 16); /* Room for a sanitizer's report. */
    uint64_t seed = random_start();

    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    failed |= srunner_ntests_run(runner) == 0 || srunner_ntests_failed(runner) > 0;
    srunner_free(runner);
    if (failed)
        printf("To repeat this run, set TKD_TEST_SEED=%llu\n", (unsigned long long)seed);

    nftw(root_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
