/* The op families, as one table. */
#include <string.h>

#include "ops/ops.h"

/* The families. Each ends with a row of zeros. */
extern const struct op tfjs_ops[];
extern const struct op pointwise_ops[], activation_ops[], cast_ops[], container_ops[];
extern const struct op shape_ops[], movement_ops[], pattern_ops[], indexing_ops[];
extern const struct op control_ops[], selection_ops[], suppression_ops[], recurrent_ops[];
extern const struct op attention_ops[], transformer_ops[], random_ops[], signal_ops[];
extern const struct op multi_head_ops[], fused_norm_ops[], state_ops[], block_ops[];
extern const struct op linear_ops[], einsum_ops[], reduce_ops[], norm_ops[], conv_ops[], pool_ops[];
extern const struct op resize_ops[], sample_ops[], quantize_ops[], qlinear_ops[], detection_ops[];

static const struct op *const families[] = {
    activation_ops,  attention_ops, block_ops,      cast_ops,      container_ops,   control_ops,
    conv_ops,        einsum_ops,    fused_norm_ops, indexing_ops,  linear_ops,      movement_ops,
    multi_head_ops,  norm_ops,      pattern_ops,    pointwise_ops, pool_ops,        qlinear_ops,
    quantize_ops,    random_ops,    recurrent_ops,  reduce_ops,    resize_ops,      sample_ops,
    selection_ops,   shape_ops,     signal_ops,     state_ops,     suppression_ops, tfjs_ops,
    transformer_ops, detection_ops,
};

static bool is_named(const struct op *op, const struct node *node)
{
    const char *name = op->name;
    size_t length = strlen(node->domain);
    if (length > 0 && (strncmp(name, node->domain, length) != 0 || name[length] != '.'))
        return false;
    return strcmp(length > 0 ? name + length + 1 : name, node->op) == 0;
}

const struct op *ops_find(const struct node *node)
{
    if (node->opset > NEWEST_OPSET && !node->domain[0])
        return NULL;
    /* Every `op` request comes here, and this spares it nearly all comparisons. */
    const char *start = node->domain[0] ? node->domain : node->op;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct op *op = families[i]; op->name; op++)
            if (op->name[0] == start[0] && is_named(op, node) &&
                op->since <= MAX(node->opset, OLDEST_OPSET))
                return op;
    return NULL;
}

const char *ops_name(size_t index)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct op *op = families[i]; op->name; op++)
            if (index-- == 0)
                return op->name;
    return NULL;
}
