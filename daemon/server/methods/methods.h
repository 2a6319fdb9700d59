/*
 * The RPC methods. Each answers its request, or defers it, and returns true; or returns false with
 * the error to answer. `arguments` is a map with known keys only, and lasts only for the call.
 */
#ifndef TKD_SERVER_METHODS_METHODS_H
#define TKD_SERVER_METHODS_METHODS_H

#include "server/session/session.h"
#include "server/wire/arguments.h"
#include "server/wire/request.h"

typedef bool method_fn(struct request *request, const msgpack_object *arguments,
                       struct error *error);

method_fn method_info, method_stats;                                 /* report.c */
method_fn method_op;                                                 /* op.c */
method_fn method_infer;                                              /* infer.c */
method_fn method_model_load, method_model_unload, method_model_list; /* models.c */
method_fn method_model_check;                                        /* check.c */
method_fn method_reload;                                             /* reload.c */
method_fn method_tune;                                               /* tune.c */
method_fn method_shm_register, method_shm_unregister;                /* shm.c */
method_fn method_file_register, method_file_unregister;              /* files.c */
method_fn method_tensor_free;                                        /* tensor_free.c */

#endif
