/* How much memory the daemon may use before the kernel steps in. */
#ifndef TKD_SERVER_PROCESS_MACHINE_H
#define TKD_SERVER_PROCESS_MACHINE_H

#include <stdint.h>

/*
 * The least of RAM and the limits on this process's cgroup and those above it, in version 1 or 2.
 * /proc and /sys are looked for under `root`, which is "" except in tests.
 */
uint64_t machine_memory(const char *root);

#endif
