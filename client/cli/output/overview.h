/* The result of `stats` for people: the screen of tkctl stats and tkctl top. */
#ifndef TKCTL_OVERVIEW_H
#define TKCTL_OVERVIEW_H

#include "tkclient.h"

/*
 * With `earlier` stats, requests and GPU time are shown as rates since then. Each table has its
 * `most_rows` busiest rows.
 */
void overview_print(const tk_value *stats, const tk_value *earlier, size_t most_rows);

#endif
