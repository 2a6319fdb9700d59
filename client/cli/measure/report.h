/* What tkctl bench measured, as a table, CSV or JSON. */
#ifndef TKCTL_REPORT_H
#define TKCTL_REPORT_H

#include "client/cli/measure/traffic.h"

void report_print(const struct measurement *steps, size_t count);
void report_write_csv(FILE *stream, const struct measurement *steps, size_t count);
void report_print_json(const struct measurement *steps, size_t count);

#endif
