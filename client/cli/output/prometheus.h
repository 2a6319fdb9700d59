/* The result of `stats` in Prometheus's text format. */
#ifndef TKCTL_PROMETHEUS_H
#define TKCTL_PROMETHEUS_H

#include "tkclient.h"

void prometheus_print(const tk_value *stats);

#endif
