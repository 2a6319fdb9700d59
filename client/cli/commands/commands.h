/* The commands, each defined in the file of its name or family. */
#ifndef TKCTL_COMMANDS_H
#define TKCTL_COMMANDS_H

#include "client/cli/core/options.h"

extern const struct command info_command;
extern const struct command op_command, infer_command;
extern const struct command load_command, unload_command, models_command, reload_command;
extern const struct command check_command;
extern const struct command stats_command, top_command;
extern const struct command profile_command, bench_command, tune_command;

#endif
