/* For tests of tkctl. */
#ifndef TKD_TESTS_TKCTL_H
#define TKD_TESTS_TKCTL_H

#include "support/onnx/model.h"
#include "support/process.h"
#include "support/suite.h"
#include "support/value.h"

/*
 * Readies this test's process for shell lines as a user would type them: tkctl and the examples are
 * on the path and talk to `socket_path`, the folder is a new one, and $DEMO is client/demo.
 */
void tkctl_setup(const char *socket_path);

void tkctl_save_model(const char *path, struct pb *graph);

/* What a line that must succeed printed. */
const char *tkctl_output(const char *line);
/* Likewise, as JSON. */
msgpack_object tkctl_json(const char *line);
/* Text that must be JSON, as a value. */
msgpack_object parse_json(const char *text);

struct failing_line {
    const char *line;
    int status;
    const char *message; /* Part of what goes to standard error. */
};
void assert_line_fails(struct failing_line failing);

#endif
