/* The results that TensorFlow.js recorded in tfjs.jsonl, one test a line. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/daemon/expect.h"

#define VECTORS "tests/tfjs/tfjs.jsonl"

static json_t *cases;

/* The file writes floats that JSON lacks as strings. */
static bool is_non_finite(const char *text)
{
    return strcmp(text, "nan") == 0 || strcmp(text, "inf") == 0 || strcmp(text, "-inf") == 0;
}

static msgpack_object from_json(json_t *json);

static msgpack_object from_json_object(json_t *json)
{
    msgpack_object_map map = {0, test_alloc(json_object_size(json), sizeof *map.ptr)};
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
        map.ptr[map.size++] = (msgpack_object_kv){value_parse("%s", json_object_iter_key(at)),
                                                  from_json(json_object_iter_value(at))};
    return (msgpack_object){MSGPACK_OBJECT_MAP, {.map = map}};
}

static msgpack_object from_json(json_t *json)
{
    switch (json_typeof(json)) {
    case JSON_OBJECT:
        return from_json_object(json);
    case JSON_ARRAY: {
        msgpack_object *items = test_alloc(json_array_size(json), sizeof *items);
        for (size_t i = 0; i < json_array_size(json); i++)
            items[i] = from_json(json_array_get(json, i));
        return value_array(items, json_array_size(json));
    }
    case JSON_STRING: {
        const char *text = json_string_value(json);
        return is_non_finite(text) ? value_parse(text) : value_parse("%s", text);
    }
    case JSON_INTEGER:
        return value_parse("%l", (int64_t)json_integer_value(json));
    case JSON_REAL:
        return value_parse("%f", json_real_value(json));
    default:
        return value_parse(json_is_true(json) ? "true" : "false");
    }
}

static struct tensor listed_tensor(msgpack_object listed)
{
    struct tensor tensor = value_tensor_header(listed);
    tensor = tensor_filled(tensor.dtype, tensor.shape, 0);
    msgpack_object_array data = value_at(listed, "data").via.array;
    ck_assert_int_eq(data.size, shape_count(&tensor.shape));
    for (uint32_t i = 0; i < data.size; i++)
        tensor_set(&tensor, i, value_number(data.ptr[i], ""));
    return tensor;
}

/* Odd cases send their data as the flat arrays that the file holds, and even ones as bytes. */
START_TEST(matches_tensorflow_js)
{
    msgpack_object vector = from_json(json_array_get(cases, (size_t)_i));
    const char *name = value_string(vector, "name");
    msgpack_object inputs = value_at(vector, "inputs");
    for (uint32_t i = 0; _i % 2 == 0 && i < inputs.via.array.size; i++)
        inputs.via.array.ptr[i] = value_from_tensor(listed_tensor(inputs.via.array.ptr[i]));

    struct reply reply = wire_call(shared_wire, "op", "{op: %v, inputs: %v, attrs: %v}",
                                   value_at(vector, "op"), inputs, value_at(vector, "attrs"));
    const char *code = value_find(&vector, "error") ? "invalid_argument" : "ok";
    ck_assert_msg(strcmp(reply.code, code) == 0, "%s: expected %s, got %s: %s", name, code,
                  reply.code, reply.message);
    if (value_find(&vector, "output")) {
        const char *difference =
            op_difference(reply_output(reply, "0"), listed_tensor(value_at(vector, "output")));
        ck_assert_msg(!difference, "%s: %s", name, difference);
    }
}

static void read_cases(void)
{
    FILE *file = fopen(VECTORS, "re");
    if (!file) {
        perror(VECTORS);
        exit(EXIT_FAILURE);
    }
    cases = json_array();
    json_error_t error;
    for (json_t *line; (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, &error));)
        json_array_append_new(cases, line);
    if (json_error_code(&error) != json_error_premature_end_of_input)
        suite_fail(error.text);
    fclose(file);
}

static void add_tests(TCase *tcase)
{
    tcase_add_loop_test(tcase, matches_tensorflow_js, 0, (int)json_array_size(cases));
}

Suite *test_suite(void)
{
    read_cases();
    Suite *suite = suite_create("tfjs_vectors");
    suite_add_both_ways(suite, add_tests);
    return suite;
}
