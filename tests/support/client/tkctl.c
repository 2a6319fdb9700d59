#include "support/client/tkctl.h"

#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

void tkctl_setup(const char *socket_path)
{
    char demo[PATH_MAX];
    ck_assert_ptr_nonnull(realpath("client/demo", demo));
    setenv("DEMO", demo, 1);
    setenv("PATH", test_format("%s:%s:%s", built_path(""), built_path("examples"), getenv("PATH")),
           1);
    setenv("TKD_SOCKET", socket_path, 1);
    unsetenv("TKD_PRIORITY");
    ck_assert_int_eq(chdir(temporary_folder()), 0);
}

void tkctl_save_model(const char *path, struct pb *graph)
{
    struct bytes file = model_encode(graph, 17);
    write_file(path, file.data, file.size);
}

const char *tkctl_output(const char *line)
{
    struct outcome outcome = run_command("%s", line);
    ck_assert_msg(outcome.status == 0 && !*outcome.err, "%s: status %d: %.4000s%.4000s", line,
                  outcome.status, outcome.out, outcome.err);
    return outcome.out;
}

static msgpack_object from_json(json_t *json)
{
    if (json_is_string(json))
        return value_parse("%s", test_format("%s", json_string_value(json)));
    if (json_is_array(json)) {
        msgpack_object *items = test_alloc(json_array_size(json), sizeof *items);
        for (size_t i = 0; i < json_array_size(json); i++)
            items[i] = from_json(json_array_get(json, i));
        return value_array(items, json_array_size(json));
    }
    if (json_is_object(json)) {
        msgpack_object_map map = {0, test_alloc(json_object_size(json), sizeof *map.ptr)};
        for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
            map.ptr[map.size++] =
                (msgpack_object_kv){value_parse("%s", test_format("%s", json_object_iter_key(at))),
                                    from_json(json_object_iter_value(at))};
        return (msgpack_object){MSGPACK_OBJECT_MAP, {.map = map}};
    }
    if (json_is_integer(json))
        return value_parse("%l", (int64_t)json_integer_value(json));
    if (json_is_real(json))
        return value_parse("%f", json_real_value(json));
    if (json_is_boolean(json))
        return value_parse(json_is_true(json) ? "true" : "false");
    return value_parse("nil");
}

msgpack_object parse_json(const char *text)
{
    json_error_t error;
    json_auto_t *json = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    ck_assert_msg(json, "%s in %.2000s", error.text, text);
    return from_json(json);
}

msgpack_object tkctl_json(const char *line)
{
    return parse_json(tkctl_output(line));
}

void assert_line_fails(struct failing_line failing)
{
    struct outcome outcome = run_command("%s", failing.line);
    ck_assert_msg(outcome.status == failing.status && strstr(outcome.err, failing.message) &&
                      !strstr(outcome.err, "Sanitizer"),
                  "%s: status %d: %.4000s", failing.line, outcome.status, outcome.err);
}
