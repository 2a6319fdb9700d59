/* A small graph that goes through each kind of kernel, and whose answers the host can work out. */
#ifndef TKD_ENGINE_KNOWN_ANSWERS_H
#define TKD_ENGINE_KNOWN_ANSWERS_H

#include "engine/engine.h"

/* The caller releases it. It holds the inputs of its tasks. */
struct graph *known_answers_graph(struct error *error);
struct task *known_answers_task(struct graph *graph, struct variants variants, struct error *error);
/* Whether a task that has ended gave them all. If not, the error names the first wrong one. */
bool known_answers_check(const struct task *task, struct error *error);

#endif
