/* The structure that the loader makes of a file: order, scopes, declarations and functions. */
#include "support/onnx/loading.h"

enum {
    OPSET = 18
};

static struct graph *load_graph(struct pb *graph)
{
    return load_ok(model_new(graph, OPSET));
}

#define ASSERT_NODES(graph, text) ck_assert_str_eq(block_text(graph, &(graph)->main), text)

static const struct {
    const char *file, *graph;
} orders[] = {
    {"b = B(x); a = A(x); y = C(a, b)", "b = B(x); a = A(x); y = C(a, b)"},
    {"y = C(b); b = B(a); a = A(x)", "a = A(x); b = B(a); y = C(b)"},
    {"a = A(x); b = B(a); y = C(x)", "y = C(x)"},
    {"a = A(b); b = B(a); y = C(x)", "y = C(x)"},
    {"a, , y = A(x, , x); , b = B(a)", "a, , y = A(x, , x)"},
};

START_TEST(sorts_and_drops_nodes)
{
    const struct graph *graph = load_graph(sample_graph(orders[_i].file));
    ASSERT_NODES(graph, orders[_i].graph);
}

static const struct {
    const char *file, *message;
} faults[] = {
    {"a = A(y); y = B(a)", "cycle"},
    {"y = A(y)", "cycle: \"y\""},
    {"y = A(z)", "A node: no input, initializer or node gives \"z\""},
    {"a = A(x)", "output 0: no input, initializer or node gives \"y\""},
    {"y = A(x); y = B(x)", "\"y\" is defined twice"},
    {"x = A(); y = B(x)", "\"x\" is defined twice"},
    {"y = Constant()", "a Constant takes"},
};

START_TEST(refuses_bad_wiring)
{
    ASSERT_REFUSED(model_new(sample_graph(faults[_i].file), OPSET), "invalid_argument",
                   faults[_i].message);
}

START_TEST(sorts_a_long_reversed_chain)
{
    const int length = 100000;
    struct pb *source = sample_graph("y = Relu(v0)");
    for (int i = 0; i < length; i++)
        add_nodes(source, GRAPH_NODE, test_format("v%d = Relu(v%d)", i, i + 1));
    add_nodes(source, GRAPH_NODE, test_format("v%d = Relu(x)", length));
    const struct graph *graph = load_graph(source);
    ck_assert_int_eq(graph->main.node_count, length + 2);
    int in_order = 0;
    for (int i = 1; i < graph->main.node_count; i++)
        in_order += graph->main.nodes[i].inputs[0] == graph->main.nodes[i - 1].outputs[0];
    ck_assert_int_eq(in_order, length + 1);
}

START_TEST(subgraphs_read_outer_values)
{
    struct pb *source = sample_graph("");
    struct pb *node = model_add_node(source, "y = If(x)", NULL);
    model_add_subgraph(node, "then_branch", sample_branch("dead = D(c); t = T(a)", "t"));
    model_add_subgraph(node, "else_branch", sample_branch("", "b"));
    add_nodes(source, GRAPH_NODE, "a = A(x); b = B(a); c = C(x)");
    const struct graph *graph = load_graph(source);
    ASSERT_NODES(graph, "a = A(x); b = B(a); y = If(x) {t = T(a)} {}");
    const struct slot *a = &graph->slots[graph->main.nodes[0].outputs[0]];
    ck_assert_ptr_eq(a->block, &graph->main);
    ck_assert_int_eq(a->last_use, 2);
}

START_TEST(inner_names_hide_outer_ones)
{
    struct pb *source = sample_graph(""), *body = sample_branch("y = Neg(x)", "y");
    model_add_input(body, "x", DTYPE_FLOAT32, NULL);
    model_add_subgraph(model_add_node(source, "y = Scan(x)", NULL), "body", body);
    const struct graph *graph = load_graph(source);
    const struct block *block = graph->main.nodes[0].attributes[0].block;
    ck_assert_int_eq(block->nodes[0].inputs[0], block->inputs[0]);
    ck_assert_int_ne(block->inputs[0], graph->main.inputs[0]);
    ck_assert_int_ne(block->outputs[0], graph->main.outputs[0]);
}

START_TEST(inner_names_stay_inside)
{
    struct pb *source = sample_graph("y = Add(a, t)");
    model_add_subgraph(model_add_node(source, "a = If(x)", NULL), "then_branch",
                       sample_branch("t = T(x)", "t"));
    ASSERT_REFUSED(model_new(source, OPSET), "invalid_argument", "gives \"t\"");
}

START_TEST(finds_a_cycle_through_a_subgraph)
{
    struct pb *source = sample_graph("y = A(a)");
    model_add_subgraph(model_add_node(source, "a = If(x)", NULL), "then_branch",
                       sample_branch("t = T(y)", "t"));
    ASSERT_REFUSED(model_new(source, OPSET), "invalid_argument", "cycle");
}

static struct pb *nested_model(int depth)
{
    struct pb *graph = sample_branch("", "y");
    model_add_node(graph, "y = Constant()", "{value: %t}", tensor_literal("1"));
    for (int level = 2; level <= depth; level++) {
        struct pb *inner = graph;
        graph = level == depth ? sample_graph("") : sample_branch("", "y");
        model_add_subgraph(model_add_node(graph, "y = If(x)", NULL), "then_branch", inner);
    }
    return model_new(graph, OPSET);
}

START_TEST(limits_nesting)
{
    ck_assert_int_eq(load_ok(nested_model(MAX_BLOCK_DEPTH))->main.node_count, 1);
    ASSERT_REFUSED(nested_model(MAX_BLOCK_DEPTH + 1), "too_large", "limit of 16 levels");
    ASSERT_REFUSED(nested_model(1000), "too_large", "limit of 16 levels");
}

START_TEST(reads_attributes)
{
    struct pb *source = sample_graph("");
    struct pb *proto =
        model_add_node(source, "y = A(x)",
                       "{i: -3, is: [1, %l], f: 0.5, fs: [1.5], s: up, ss: [a, ''], t: %t, e: []}",
                       INT64_MAX, tensor_literal("int8 [-1, 2]"));
    struct pb *untyped = pb_child(proto, NODE_ATTRIBUTE, pb_new());
    pb_string(untyped, ATTR_NAME, "old");
    pb_float(untyped, ATTR_FLOAT, 2);

    const struct node *node = load_graph(source)->main.nodes;
    const struct attribute *a = node->attributes;
    ck_assert_int_eq(node->attribute_count, 9);
    ck_assert(a[0].kind == ATTRIBUTE_INT && !a[0].is_list && a[0].count == 1 && *a[0].ints == -3);
    ck_assert(a[1].is_list && a[1].count == 2 && a[1].ints[1] == INT64_MAX);
    ck_assert(a[2].kind == ATTRIBUTE_FLOAT && !a[2].is_list && *a[2].floats == 0.5);
    ck_assert(a[3].is_list && a[3].count == 1 && *a[3].floats == 1.5);
    ck_assert_str_eq(*a[4].strings, "up");
    ck_assert(a[5].kind == ATTRIBUTE_STRING && a[5].count == 2 && !*a[5].strings[1]);
    ASSERT_TENSOR_EQ(*a[6].tensor, tensor_literal("int8 [-1, 2]"));
    ck_assert(a[7].is_list && a[7].count == 0);
    ck_assert_double_eq(*node_attribute(node, "old")->floats, 2);
}

START_TEST(refuses_a_repeated_attribute)
{
    struct pb *source = sample_graph("");
    pb_string(model_add_node(source, "y = A(x)", "{axis: 0, axis: 1}"), NODE_NAME, "first");
    ASSERT_REFUSED(model_new(source, OPSET), "invalid_argument",
                   "node \"first\" (A): attribute \"axis\" is given twice");
}

START_TEST(gives_each_domain_its_opset)
{
    struct pb *model = pb_new();
    pb_child(model, MODEL_GRAPH,
             sample_graph("a = ai.onnx.A(x); b = com.microsoft.B(a); c = other.C(b); y = D(c)"));
    pb_child(model, MODEL_OPSET, model_opset("unused", 7));
    pb_child(model, MODEL_OPSET, model_opset("ai.onnx", 13));
    pb_child(model, MODEL_OPSET, model_opset("com.microsoft", 2));
    const struct node *nodes = load_ok(model)->main.nodes;
    ck_assert_str_eq(nodes[0].domain, "");
    ck_assert_str_eq(nodes[1].domain, "com.microsoft");
    ck_assert(nodes[0].opset == 13 && nodes[1].opset == 2 && nodes[2].opset == 1);
    ck_assert_int_eq(nodes[3].opset, 13);
}

START_TEST(accepts_loose_declarations)
{
    struct pb *source = pb_new();
    model_add_input(source, "w", DTYPE_FLOAT32, "[1]");
    model_add_input(source, "x", DTYPE_UINT8, "[-1, 3, ?, nil]");
    model_add_input(source, "unused", DTYPE_BOOL, "[]");
    model_add_weight(source, "w", tensor_literal("[2]"));
    add_nodes(source, GRAPH_NODE, "y = Mul(x, w)");
    model_add_output(source, "y", DTYPE_INT64, NULL);
    model_add_output(source, "y", DTYPE_INT64, NULL);
    pb_string(pb_child(source, GRAPH_OUTPUT, pb_new()), INFO_NAME, "x");

    const struct graph *graph = load_graph(source);
    const struct declaration *x = &graph->inputs[0];
    ck_assert(graph->is_model && graph->main.input_count == 2 && graph->main.output_count == 2);
    ck_assert_str_eq(x->name, "x");
    ck_assert(x->dtype == DTYPE_UINT8 && shape_equal(&x->shape, &SHAPE(-1, 3, -1, -1)));
    ck_assert(!x->dim_names[0] && !x->dim_names[1] && !x->dim_names[3]);
    ck_assert_str_eq(x->dim_names[2], "?");
    ck_assert(graph->inputs[1].has_shape && graph->inputs[1].shape.rank == 0);
    ck_assert(graph->outputs[0].dtype == DTYPE_INT64 && !graph->outputs[0].has_shape);
    ck_assert_int_eq(graph->main.outputs[1], graph->main.inputs[0]);
}

START_TEST(reads_metadata)
{
    struct pb *model = model_new(sample_graph("y = A(x)"), OPSET);
    struct pb *entry = pb_child(model, MODEL_METADATA, pb_new());
    pb_string(entry, ENTRY_KEY, "character");
    pb_string(entry, ENTRY_VALUE, "a\n\xc3\xa9");
    const struct graph *graph = load_ok(model);
    ck_assert_int_eq(graph->property_count, 1);
    ck_assert_str_eq(graph->properties->key, "character");
    ck_assert_str_eq(graph->properties->value, "a\n\xc3\xa9");
}

static const struct {
    int element_type, container;
    const char *message;
} foreign_types[] = {
    {8, 0, "input \"z\": element type string"},
    {14, 0, "complex64"},
    {99, 0, "element type 99"},
    {0, TYPE_SEQUENCE, "input \"z\": sequences"},
    {0, TYPE_MAP, "maps"},
    {0, TYPE_OPTIONAL, "optionals"},
};

START_TEST(names_unsupported_types)
{
    struct pb *source = sample_graph("y = A(x)");
    struct pb *info = model_value_info("z", foreign_types[_i].element_type, NULL);
    if (foreign_types[_i].container) {
        info = pb_new();
        pb_string(info, INFO_NAME, "z");
        pb_child(pb_child(info, INFO_TYPE, pb_new()), foreign_types[_i].container, pb_new());
    }
    pb_child(source, GRAPH_INPUT, info);
    ASSERT_REFUSED(model_new(source, OPSET), "unsupported", foreign_types[_i].message);
}

/* A function of domain "f" from `a` and `b` to `r`. */
static struct pb *add_function(struct pb *model, const char *name, const char *nodes)
{
    struct pb *function = pb_child(model, MODEL_FUNCTION, pb_new());
    pb_string(function, FUNCTION_DOMAIN, "f");
    pb_string(function, FUNCTION_NAME, name);
    pb_string(function, FUNCTION_INPUT, "a");
    pb_string(function, FUNCTION_INPUT, "b");
    pb_string(function, FUNCTION_OUTPUT, "r");
    add_nodes(function, FUNCTION_NODE, nodes);
    return function;
}

static void add_referring_node(struct pb *function, const char *call, const char *attribute,
                               const char *reference)
{
    struct pb *node = pb_child(function, FUNCTION_NODE, model_node(call, value_parse("{}")));
    struct pb *proto = pb_child(node, NODE_ATTRIBUTE, pb_new());
    pb_string(proto, ATTR_NAME, attribute);
    pb_string(proto, ATTR_REFERENCE, reference);
}

START_TEST(inlines_functions)
{
    struct pb *model = model_new(sample_graph("t = f.Outer(x, x); y = f.Inner(t)"), OPSET);
    add_function(model, "Outer", "t = Neg(a); r = f.Inner(t, b)");
    pb_child(add_function(model, "Inner", "r = Clip(a, b)"), FUNCTION_OPSET, model_opset("", 13));
    const struct graph *graph = load_ok(model);
    ASSERT_NODES(graph, "t = Neg(x); r = Clip(t, x); r = Identity(r); t = Identity(r); "
                        "r = Clip(t, ); y = Identity(r)");
    const struct node *nodes = graph->main.nodes;
    ck_assert(nodes[0].opset == OPSET && nodes[1].opset == 13);
    ck_assert_int_eq(nodes[1].inputs[0], nodes[0].outputs[0]);
    ck_assert_int_eq(nodes[4].inputs[0], nodes[3].outputs[0]);
}

START_TEST(picks_the_overload)
{
    struct pb *source = sample_graph(""), *model = model_new(source, OPSET);
    pb_string(model_add_node(source, "y = f.F(x)", NULL), NODE_OVERLOAD, "second");
    add_function(model, "F", "r = A(a)");
    pb_string(add_function(model, "F", "r = B(a)"), FUNCTION_OVERLOAD, "second");
    const struct graph *graph = load_ok(model);
    ASSERT_NODES(graph, "r = B(x); y = Identity(r)");
}

START_TEST(passes_attributes_to_functions)
{
    struct pb *source = sample_graph(""), *model = model_new(source, OPSET);
    model_add_node(source, "t = f.Outer(x)", "{slope: 0.25}");
    add_nodes(source, GRAPH_NODE, "u = f.Outer(t); y = f.Bare(u)");
    add_referring_node(add_function(model, "Outer", ""), "r = f.Inner(a)", "k", "slope");
    struct pb *inner = add_function(model, "Inner", "");
    add_referring_node(inner, "r = Elu(a)", "alpha", "k");
    pb_child(inner, FUNCTION_DEFAULT, model_attribute("k", value_parse("2.0")));
    add_referring_node(add_function(model, "Bare", ""), "r = Elu(a)", "alpha", "k");

    const struct node *nodes = load_ok(model)->main.nodes;
    ck_assert_double_eq(*node_attribute(&nodes[0], "alpha")->floats, 0.25);
    ck_assert_double_eq(*node_attribute(&nodes[3], "alpha")->floats, 2);
    ck_assert_str_eq(nodes[6].op, "Elu");
    ck_assert_int_eq(nodes[6].attribute_count, 0);
}

START_TEST(a_graph_argument_reads_the_callers_names)
{
    struct pb *source = sample_graph("a = A(x)"), *model = model_new(source, OPSET);
    model_add_subgraph(model_add_node(source, "y = f.F(x)", NULL), "g",
                       sample_branch("t = T(a)", "t"));
    add_referring_node(add_function(model, "F", ""), "r = If(a)", "then_branch", "g");
    const struct graph *graph = load_ok(model);
    ASSERT_NODES(graph, "a = A(x); r = If(x) {t = T(a)}; y = Identity(r)");
}

START_TEST(a_function_cannot_read_the_callers_names)
{
    struct pb *model = model_new(sample_graph("y = f.F(x)"), OPSET);
    add_function(model, "F", "r = A(x)");
    ASSERT_REFUSED(model, "invalid_argument", "F node: A node: no input");
}

START_TEST(refuses_recursion)
{
    struct pb *model = model_new(sample_graph("y = f.F(x)"), OPSET);
    add_function(model, "F", "r = f.F(a)");
    ASSERT_REFUSED(model, "too_large", "32 nested function calls");
}

START_TEST(refuses_exponential_expansion)
{
    struct pb *model = model_new(sample_graph("y = f.F30(x)"), OPSET);
    add_function(model, "F0", "r = Neg(a)");
    for (int i = 1; i <= 30; i++)
        add_function(model, test_format("F%d", i),
                     test_format("t = f.F%d(a); r = f.F%d(t)", i - 1, i - 1));
    ASSERT_REFUSED(model, "too_large", "past the limit");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("onnx_graph");
    TCase *nodes = suite_add_case(suite, "nodes");
    ADD_TABLE_TEST(nodes, sorts_and_drops_nodes, orders);
    ADD_TABLE_TEST(nodes, refuses_bad_wiring, faults);
    tcase_add_test(nodes, sorts_a_long_reversed_chain);
    tcase_add_test(nodes, reads_attributes);
    tcase_add_test(nodes, refuses_a_repeated_attribute);
    tcase_add_test(nodes, gives_each_domain_its_opset);

    TCase *subgraphs = suite_add_case(suite, "subgraphs");
    tcase_add_test(subgraphs, subgraphs_read_outer_values);
    tcase_add_test(subgraphs, inner_names_hide_outer_ones);
    tcase_add_test(subgraphs, inner_names_stay_inside);
    tcase_add_test(subgraphs, finds_a_cycle_through_a_subgraph);
    tcase_add_test(subgraphs, limits_nesting);

    TCase *declarations = suite_add_case(suite, "declarations");
    tcase_add_test(declarations, accepts_loose_declarations);
    tcase_add_test(declarations, reads_metadata);
    ADD_TABLE_TEST(declarations, names_unsupported_types, foreign_types);

    TCase *functions = suite_add_case(suite, "functions");
    tcase_add_test(functions, inlines_functions);
    tcase_add_test(functions, picks_the_overload);
    tcase_add_test(functions, passes_attributes_to_functions);
    tcase_add_test(functions, a_graph_argument_reads_the_callers_names);
    tcase_add_test(functions, a_function_cannot_read_the_callers_names);
    tcase_add_test(functions, refuses_recursion);
    tcase_add_test(functions, refuses_exponential_expansion);
    return suite;
}
