/* What the benchmarks share: calls through libtkclient, their timing, and the report's lines. */
#ifndef TKD_BENCH_MEASURE_H
#define TKD_BENCH_MEASURE_H

#include "support/daemon/tkd.h"
#include "support/tensors.h"
#include "tkclient.h"

void add_input(tk_request *request, const char *name, struct tensor tensor);
/* A copy in the client's shared memory. */
struct tensor in_shared_memory(tk_client *client, struct tensor tensor);
/* An output of a reply, which still owns the data. */
struct tensor output_of(const tk_reply *reply);

/* Ends the benchmark unless the reply is a success. */
tk_reply *succeeded(tk_reply *reply);
double ms_since(uint64_t start_ns);
/* From sending a request to having freed its reply. */
double call_ms(tk_client *client, const tk_request *request);
/* Of `runs` calls, after a tenth as many and one more to warm up. */
double median_call_ms(tk_client *client, const tk_request *request, size_t runs);
/* By nearest rank. Sorts the values. */
double percentile(double *values, size_t count, double percent);

/* Prints a figure beside its target. A miss is reported, and fails nothing. */
void report_at_least(const char *what, double figure, double target, const char *unit);
void report_at_most(const char *what, double figure, double target, const char *unit);

#endif
