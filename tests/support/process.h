/* Programs that a test runs. Each is killed if the thread that started it ends first. */
#ifndef TKD_TESTS_PROCESS_H
#define TKD_TESTS_PROCESS_H

#include <sys/types.h>

#include "proto/util/macros.h"

struct process {
    pid_t pid;
    const char *out_path, *err_path;
};

struct outcome {
    int status; /* The exit status, or 128 plus the signal. */
    const char *out, *err;
};

/* Starts a line of sh. With `exec` in front, `pid` is that of the program itself. */
struct process process_start(const char *command);
struct outcome process_wait(struct process process);
struct outcome run_command(const char *format, ...) PRINTF_LIKE(1, 2);
/* A figure from /proc/PID/status that is given in kB, such as "VmRSS", in bytes. */
size_t process_memory(pid_t pid, const char *field);
/* The CPU time that all its threads have used. Other programs disturb it less than the clock. */
double process_cpu_ms(pid_t pid);

#endif
