/* What llvmpipe cannot show by its answers: barriers, limits, fusion and the reuse of memory. */
#include <glob.h>

#include "engine/submit/slice.h"
#include "proto/util/size.h"
#include "support/onnx/loading.h"
#include "support/onnx/planning.h"

static struct plan *planned(struct graph *graph, int64_t size, enum test_device device)
{
    struct error error;
    struct plan *plan = plan_declared(graph, size, device, &error);
    ck_assert_msg(plan, "%s", error.message);
    return plan;
}

/* Nodes from an input x of this shape to an output y, with weights w [8, 8] and b [8]. */
static struct graph *model_of(const char *shape, const char *nodes)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, shape);
    model_add_weight(graph, "w", tensor_random(DTYPE_FLOAT32, SHAPE(8, 8), -1, 1));
    model_add_weight(graph, "b", tensor_random(DTYPE_FLOAT32, SHAPE(8), -1, 1));
    add_nodes(graph, GRAPH_NODE, nodes);
    model_add_output(graph, "y", DTYPE_FLOAT32, NULL);
    return load_ok(model_new(graph, 18));
}

static const char *kernels_of(const struct plan *plan)
{
    const char *names = "";
    for (const struct dispatch *at = plan->dispatches; at; at = at->next)
        names = test_format("%s%s%s", names, *names ? " " : "", at->shader->kernel);
    return names;
}

static const struct {
    const char *nodes, *kernels;
} fusions[] = {
    {"a = Exp(x); c = Neg(a); y = Add(c, b)", "map"},
    {"a = Add(x, b); c = Erf(a); d = Mul(a, c); y = Mul(d, a)", "map"},
    {"a = Transpose(x); c = Sin(a); d = Transpose(c); y = Sub(d, x)", "map"},
    {"a = Mul(x, x); c = ReduceSum(a); y = Sqrt(c)", "reduce"},
    {"a = MatMul(x, w); c = Add(a, b); d = Add(c, x); y = Relu(d)", "matmul"},
    {"a = Exp(w); c = MatMul(a, w); d = Transpose(c); y = MatMul(x, d)", "matmul"},
    {"a = Exp(x); unused = Cos(a); y = Neg(a)", "map"},
    {"a = Exp(x); c = ReduceSum(a); y = Div(a, c)", "row"},
    {"a = Exp(x); c = ReduceSum(a); y = Div(b, c)", "reduce map"},
};

START_TEST(fuses_and_folds)
{
    struct graph *graph = model_of("[12, 8]", fusions[_i].nodes);
    struct plan *plan = planned(graph, 0, DEVICE_LLVMPIPE);
    ck_assert_str_eq(kernels_of(plan), fusions[_i].kernels);
    plan_free(plan);
    graph_release(graph);
}
END_TEST

/* Of one half of a tensor [1, 8, 12, 12]: the elements that are read, and those written. */
static const struct {
    int axis;
    const char *call, *attributes;
    int elements;
} traffics[] = {
    {3, "y = Neg(half)", NULL, 576 + 576},
    {3, "y = MaxPool(half)", "{kernel_shape: [3, 3]}", 576 + 320},
    {1, "y = MaxPool(half)", "{kernel_shape: [2, 2], strides: [3, 3]}", 256 + 64},
};

START_TEST(traffic_counts_each_element_once)
{
    struct pb *nodes = pb_new();
    model_add_input(nodes, "x", DTYPE_FLOAT32, "[1, 8, 12, 12]");
    model_add_node(nodes, "rest, half = Split(x)", "{axis: %d}", traffics[_i].axis);
    model_add_node(nodes, traffics[_i].call, traffics[_i].attributes);
    model_add_output(nodes, "y", DTYPE_FLOAT32, NULL);
    struct graph *graph = load_ok(model_new(nodes, 13));
    struct plan *plan = planned(graph, 0, DEVICE_HARDWARE);
    ck_assert_ptr_null(plan->dispatches->next);
    ck_assert_uint_eq(plan->dispatches->bytes, traffics[_i].elements * sizeof(float));
    plan_free(plan);
    graph_release(graph);
}
END_TEST

START_TEST(costly_chains_are_no_single_kernel)
{
    const char *nodes = "v0 = MatMul(x, w)";
    for (int i = 0; i < 40; i++)
        nodes = test_format("%s; v%d = Tan(v%d)", nodes, i + 1, i);
    struct graph *graph = model_of("[12, 8]", test_format("%s; y = Neg(v40)", nodes));
    struct plan *plan = planned(graph, 0, (enum test_device)_i);
    uint64_t ten_tangents = UINT64_C(12) * 8 * 10 * (uint64_t)scalar_op_info(OP_TAN)->cost;
    for (const struct dispatch *at = plan->dispatches; at; at = at->next)
        ck_assert_uint_le(at->flops, ten_tangents);
    plan_free(plan);
    graph_release(graph);
}
END_TEST

START_TEST(a_chain_takes_turns_in_two_regions)
{
    struct graph *graph = model_of(
        "[1024, 8]", "a = MatMul(x, w); c = MatMul(a, w); d = MatMul(c, w); y = MatMul(d, w)");
    struct plan *plan = planned(graph, 0, (enum test_device)_i);
    ck_assert_uint_eq(plan->request_bytes, 2 * sizeof(float[1024][8]));
    plan_free(plan);
    graph_release(graph);
}
END_TEST

START_TEST(sizes_are_no_part_of_a_shader)
{
    struct graph *graph = model_of("[n, 8]", "a = MatMul(x, w); c = Softmax(a); y = Add(c, x)");
    struct plan *small = planned(graph, 101, (enum test_device)_i);
    struct plan *large = planned(graph, 7777, (enum test_device)_i);
    ck_assert_str_eq(kernels_of(small), kernels_of(large));
    const struct dispatch *other = large->dispatches;
    for (const struct dispatch *at = small->dispatches; at; at = at->next, other = other->next)
        ck_assert(hash_equal(at->shader->hash, other->shader->hash));
    plan_free(small);
    plan_free(large);
    graph_release(graph);
}
END_TEST

START_TEST(independent_dispatches_share_a_barrier)
{
    struct graph *graph =
        model_of("[64, 8]", "a = ReduceMax(x); c = ReduceMin(x); d = Sub(b, a); y = Div(d, c)");
    struct plan *plan = planned(graph, 0, DEVICE_HARDWARE);
    ck_assert_str_eq(kernels_of(plan), "reduce reduce map");
    ck_assert(!plan->dispatches->next->barrier);
    ck_assert(plan->dispatches->next->next->barrier);
    plan_free(plan);
    graph_release(graph);
}
END_TEST

/* A model of the memory of one request, in units of the alignment. */
struct cell {
    int region;              /* Whose data it holds, plus 1. */
    int read_in, written_in; /* The last stretches between barriers that touched it. */
};

static void check_binding(const struct plan *plan, const struct binding *binding, size_t unit,
                          struct cell *cells, int stretch, bool scatters)
{
    const struct region *region = &plan->regions[binding->region];
    bool right = true, ordered = true;
    for (size_t at = 0; region->kind != REGION_WEIGHT && at < region->bytes; at += unit) {
        struct cell *cell = &cells[(region->offset + at) / unit];
        if (binding->access == ACCESS_WRITE) {
            bool another_part = cell->region == binding->region + 1 && !scatters;
            ordered &= cell->read_in < stretch && (cell->written_in < stretch || another_part);
            *cell = (struct cell){binding->region + 1, cell->read_in, stretch};
            continue;
        }
        right &= cell->region == binding->region + 1;
        ordered &= cell->written_in < stretch;
        cell->read_in = binding->access == ACCESS_REPORT ? cell->read_in : stretch;
    }
    ck_assert_msg(right, "a dispatch reads a region that was never written, or overwritten");
    ck_assert_msg(ordered, "two dispatches conflict in memory with no barrier between them");
}

static void check_plan(const struct plan *plan, const struct device_limits *limits)
{
    ck_assert(plan_keeps_limits(plan, limits));
    size_t unit = limits->alignment;
    struct cell *cells = test_alloc(plan->request_bytes / unit + 1, sizeof *cells);
    int stretch = 1;
    for (int id = 0; id < plan->region_count; id++)
        if (plan->regions[id].kind != REGION_TEMPORARY)
            check_binding(plan, &(struct binding){ACCESS_WRITE, id}, unit, cells, stretch, false);
    stretch++;
    for (const struct dispatch *at = plan->dispatches; at; at = at->next) {
        stretch += at->barrier;
        for (int i = 0; i < at->binding_count; i++)
            check_binding(plan, &at->bindings[i], unit, cells, stretch, at->scatters);
    }
    for (int id = 0; id < plan->region_count; id++)
        if (plan->regions[id].exported)
            check_binding(plan, &(struct binding){ACCESS_READ, id}, unit, cells, stretch + 1,
                          false);
}

START_TEST(plans_of_the_onnx_cases_are_sound)
{
    glob_t models;
    ck_assert_int_eq(glob("/usr/share/libonnx-testdata/data/*/*/model.onnx", 0, NULL, &models), 0);
    int checked = 0;
    for (size_t i = 0; i < models.gl_pathc; i++) {
        struct error error;
        struct graph *graph = onnx_load_path(models.gl_pathv[i], &error);
        struct plan *plan = graph ? plan_declared(graph, 1, (enum test_device)_i, &error) : NULL;
        if (plan)
            check_plan(plan, test_limits((enum test_device)_i));
        checked += plan != NULL;
        plan_free(plan);
        graph_release(graph);
    }
    globfree(&models);
    ck_assert_int_gt(checked, 900);
}
END_TEST

START_TEST(oversize_tensors_are_cut_to_bindings)
{
    struct graph *graph = model_of("[n, 8]", "a = MatMul(x, w); c = Transpose(a); d = Softmax(c); "
                                             "e = Transpose(d); y = Add(e, x)");
    struct plan *plan = planned(graph, 9000001, (enum test_device)_i);
    check_plan(plan, test_limits((enum test_device)_i));
    plan_free(plan);
    graph_release(graph);
}
END_TEST

static const int64_t products[][3] = {
    {8, 3072, 768},   {1, 4096, 4096},   {49, 4608, 512}, {100, 2304, 64},   {6400, 144, 16},
    {16, 65536, 16},  {1, 65536, 160},   {128, 384, 384}, {512, 65536, 512}, {4096, 4096, 4096},
    {3, 40000, 4000}, {9000, 30000, 12}, {40000, 16, 16},
};

START_TEST(products_fill_a_gpu_in_short_groups)
{
    const int64_t *size = products[_i];
    struct pb *parts = pb_new();
    model_add_input(parts, "a", DTYPE_FLOAT32, test_format("[%d, %d]", (int)size[0], (int)size[1]));
    model_add_input(parts, "b", DTYPE_FLOAT32, test_format("[%d, %d]", (int)size[1], (int)size[2]));
    add_nodes(parts, GRAPH_NODE, "y = MatMul(a, b)");
    model_add_output(parts, "y", DTYPE_FLOAT32, NULL);
    struct graph *graph = load_ok(model_new(parts, 18));
    struct plan *plan = planned(graph, 0, DEVICE_HARDWARE);
    for (const struct dispatch *at = plan->dispatches; at; at = at->next) {
        ck_assert(at->flops < 20000000 || at->groups * at->group_size >= 8192);
        ck_assert_int_le(at->flops / (uint64_t)at->groups, 11000000);
        ck_assert_int_ge(at->groups * at->group_work, at->flops);
    }
    ck_assert(plan_keeps_limits(plan, test_limits(DEVICE_HARDWARE)));
    plan_free(plan);
    graph_release(graph);
}
END_TEST

START_TEST(launches_cover_a_dispatch_exactly)
{
    bool exact = true;
    for (int64_t groups = 1; groups < 300000; groups += 1 + groups / 50) {
        for (int64_t work = 0; work < 1000000; work += 1 + work / 8) {
            struct dispatch dispatch = {.groups = groups, .group_work = 3};
            int64_t done = 0;
            for (int64_t launch; done < groups; done += launch) {
                launch = groups_in_launch(&(struct gpu){.cpu_cores = (int)(groups % 4)}, &dispatch,
                                          done, work);
                exact &= launch > 0 && launch <= MAX_GROUPS;
            }
            exact &= done == groups;
        }
    }
    ck_assert(exact);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("plan");
    TCase *shape = suite_add_case(suite, "shape");
    ADD_TABLE_TEST(shape, fuses_and_folds, fusions);
    ADD_TABLE_TEST(shape, traffic_counts_each_element_once, traffics);
    tcase_add_loop_test(shape, costly_chains_are_no_single_kernel, 0, DEVICE_COUNT);
    tcase_add_loop_test(shape, a_chain_takes_turns_in_two_regions, 0, DEVICE_COUNT);
    tcase_add_loop_test(shape, sizes_are_no_part_of_a_shader, 0, DEVICE_COUNT);
    tcase_add_test(shape, independent_dispatches_share_a_barrier);
    ADD_TABLE_TEST(shape, products_fill_a_gpu_in_short_groups, products);
    TCase *sound = suite_add_case(suite, "soundness");
    tcase_add_loop_test(sound, plans_of_the_onnx_cases_are_sound, 0, DEVICE_COUNT);
    tcase_add_loop_test(sound, oversize_tensors_are_cut_to_bindings, 0, DEVICE_COUNT);
    tcase_add_test(sound, launches_cover_a_dispatch_exactly);
    return suite;
}
