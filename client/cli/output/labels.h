/* Files of class names: a name a line, numbered or not, a table, or a list or map in JSON or
 * Python. */
#ifndef TKCTL_LABELS_H
#define TKCTL_LABELS_H

#include "client/cli/output/label_table.h"

/* It may change the text, and point into it. */
bool labels_parse(struct cli *cli, char *text, struct class_labels *labels);

#endif
