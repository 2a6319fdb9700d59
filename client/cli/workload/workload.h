/* An op or a model with its inputs, as op, infer, check, profile and bench all take them. */
#ifndef TKCTL_WORKLOAD_H
#define TKCTL_WORKLOAD_H

#include "client/cli/core/options.h"
#include "client/cli/workload/source.h"

extern const struct option run_options[], op_options[], model_options[], target_options[];

#define MODEL_HELP                                                                          \
    "MODEL is the name of a loaded model, or a .onnx file to load just for this command.\n" \
    "An INPUT is NAME=TENSOR, or a TENSOR alone for the model's next input.\n"
#define GENERATED_HELP "Inputs that are left out are random, with 1 for each free dimension.\n"

struct workload {
    const char *op;              /* NULL for a model. */
    const tk_value *description; /* Of the model. */
    tk_reply *description_holder;
    tk_request *load; /* If the model is a file. */
    struct array *inputs;
    size_t input_count;
    size_t generated_count; /* Of the inputs, those that were left out. */
};

#define AUTO_WORKLOAD __attribute__((cleanup(workload_free))) struct workload
void workload_free(struct workload *workload);

/* An op on the operands from `first` on. */
bool workload_of_op(struct cli *cli, const char *op, size_t first, struct workload *workload);
/* The loaded model of this name, or with `is_file` the file. */
bool workload_of_model(struct cli *cli, const char *model, bool is_file, struct workload *workload);
bool workload_read_inputs(struct cli *cli, const char **operands, size_t count,
                          bool generate_missing, struct workload *workload);
/* For commands with `target_options`: the op of --op, or else a model with generated inputs. */
bool workload_of_target(struct cli *cli, struct workload *workload);

/* A request for this client, which is given its own copy of a model from a file. */
tk_request *workload_request(struct cli *cli, const struct workload *workload, tk_client *client);

#endif
