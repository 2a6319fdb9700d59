#include "plan/print.h"

#include <inttypes.h>
#include <limits.h>

static const char *op_name(enum scalar_op op)
{
    static const char *const unnamed[] = {
        [OP_FOLDED] = "folded", [OP_CAST] = "cast", [OP_BITCAST] = "bitcast"};
    return op < COUNT_OF(unnamed) && unnamed[op] ? unnamed[op] : scalar_op_info(op)->name;
}

static void print_storage(FILE *out, const struct storage *storage)
{
    static const char *const sources[] = {
        [SOURCE_COMPUTED] = "t",  [SOURCE_PORT] = "in",     [SOURCE_HOST] = "k",
        [SOURCE_INDEX] = "index", [SOURCE_ENTROPY] = "key", [SOURCE_PEAKS] = "peaks"};
    (void)fprintf(out, "%s%d", sources[storage->source], storage->id);
}

/* `depth` bounds the text of an expression whose parts are used many times. */
static void print_expr(FILE *out, const struct prim *prim, int number, int depth)
{
    const struct expr *expr = &prim->exprs[number];
    if (expr_reads(expr))
        print_storage(out, expr->view.storage);
    else
        (void)fputs(op_name(expr->op), out);
    if (expr->args[0] == NO_EXPR)
        return;
    (void)fputs(depth > 0 ? "(" : "(...", out);
    for (int i = 0; depth > 0 && i < 3 && expr->args[i] != NO_EXPR; i++) {
        (void)fputs(i ? ", " : "", out);
        print_expr(out, prim, expr->args[i], depth - 1);
    }
    (void)fputc(')', out);
}

static void print_prim(FILE *out, const struct prim *prim, const char *note)
{
    enum {
        DEEPEST = 6
    };
    static const char *const kinds[] = {"map", "reduce", "scan", "matmul", "row", "attend"};
    static const char *const roles[ROLE_COUNT] = {"", "r", "c", "s"};
    static const char *const roots[ROOT_COUNT] = {" =",     "; place", ";",      "; seed",
                                                  "; key",  "; prior", "; left", "; right",
                                                  "; keys", "; filled"};
    (void)fprintf(out, "  %-6s [", kinds[prim->kind]);
    for (int i = 0; i < prim->rank; i++)
        (void)fprintf(out, "%s%" PRId64 "%s", i ? " " : "", prim->dims[i].extent,
                      roles[prim->dims[i].role]);
    (void)fputs("] ", out);
    print_storage(out, prim->out.storage);
    for (int root = 0; root < ROOT_COUNT; root++) {
        if (prim->roots[root] == NO_EXPR)
            continue;
        (void)fprintf(out, "%s ", roots[root]);
        if (root == ROOT_TERM)
            (void)fprintf(out, "%s of ", op_name(prim->fold));
        print_expr(out, prim, prim->roots[root], DEEPEST);
    }
    (void)fprintf(out, "%s%s\n", prim->peaks.storage ? "; peaks" : "", note);
}

void print_lowered(FILE *out, const struct lowering *lowering)
{
    (void)fputs("Lowered\n", out);
    for (const struct prim *prim = lowering->first_prim; prim; prim = prim->next)
        print_prim(out, prim, "");
}

void print_fused(FILE *out, const struct dataflow *flow)
{
    (void)fputs("Fused\n", out);
    for (int place = 0; place < flow->prim_count; place++) {
        const struct prim *prim = flow->prims[place];
        if (prim)
            print_prim(out, prim, usage_of(flow, &prim->out)->constant ? "  (once)" : "");
    }
}

static void print_dispatch(FILE *out, const struct dispatch *dispatch)
{
    (void)fprintf(out,
                  "  %s%s-%016" PRIx64 ", %" PRId64 " x %d:", dispatch->barrier ? "barrier; " : "",
                  dispatch->shader->kernel, dispatch->shader->hash.low, dispatch->groups,
                  dispatch->group_size);
    for (int i = 0; i < dispatch->binding_count; i++)
        (void)fprintf(out, " %sr%d", dispatch->bindings[i].access == ACCESS_WRITE ? "-> " : "",
                      dispatch->bindings[i].region);
    (void)fprintf(out, "  (%s)\n", dispatch->nodes);
}

void print_plan(FILE *out, const struct plan *plan)
{
    static const char *const kinds[] = {"temporary", "input", "entropy", "zeros", "weight"};
    (void)fprintf(out, "Regions, in %zu bytes for each request\n", plan->request_bytes);
    for (int id = 0; id < plan->region_count; id++) {
        const struct region *region = &plan->regions[id];
        (void)fprintf(out, "  r%d %s, %zu bytes", id,
                      region->exported && region->kind == REGION_TEMPORARY ? "output"
                                                                           : kinds[region->kind],
                      region->bytes);
        if (region->kind != REGION_WEIGHT)
            (void)fprintf(out, " at %zu", region->offset);
        (void)fputs(region->computed ? ", computed once\n" : "\n", out);
    }
    (void)fputs("Dispatches\n", out);
    for (const struct dispatch *dispatch = plan->dispatches; dispatch; dispatch = dispatch->next)
        print_dispatch(out, dispatch);
    if (plan->checkpoint)
        (void)fputs("Planning pauses here, for a value that only a request can give.\n", out);
}

static bool save_shader(const char *folder, const struct shader *shader, const char *version)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s-%016" PRIx64 ".comp", folder, shader->kernel,
                   shader->hash.low);
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    bool written = fputs(version, file) >= 0;
    for (int i = 0; i < shader->part_count; i++)
        written &= fputs(shader->parts[i], file) >= 0;
    return fclose(file) == 0 && written;
}

static bool save_list(const char *folder, const struct dispatch *dispatch, const char *version)
{
    while (dispatch && save_shader(folder, dispatch->shader, version))
        dispatch = dispatch->next;
    return !dispatch;
}

bool save_shaders(const char *folder, const struct plan *plan, const char *version)
{
    for (int id = 0; id < plan->region_count; id++)
        if (!save_list(folder, plan->regions[id].computed, version))
            return false;
    return save_list(folder, plan->dispatches, version);
}
