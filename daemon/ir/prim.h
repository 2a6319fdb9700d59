/*
 * The four primitives that every op comes down to. Each is a nest of loops, in which operands are
 * strided views and small expressions say what is read and what is written.
 */
#ifndef TKD_IR_PRIM_H
#define TKD_IR_PRIM_H

#include "graph/graph.h"
#include "ir/element.h"

enum {
    MAX_DIMS = 12,   /* Of a loop nest, which may have more than a tensor. */
    MAX_EXPRS = 96,  /* In one primitive. */
    ACCESS_COST = 8, /* Of a load or a store, in additions. */
    NO_DIM = -1,
    NO_EXPR = -1,
};

enum source {
    SOURCE_COMPUTED, /* Written by primitives. */
    SOURCE_PORT,     /* The request brings it: an input, or what an earlier segment left. */
    SOURCE_HOST,     /* Known while planning: a weight, or the result of shape arithmetic. */
    SOURCE_INDEX,    /* Takes no memory: each element is its own index. */
    SOURCE_ENTROPY,  /* Two words for each `enum entropy`. */
    SOURCE_PEAKS,    /* Pairs of floats that start as 0, and that primitives raise: see `peaks`. */
};

/* What a key for random numbers follows from. */
enum entropy {
    ENTROPY_FRESH,   /* Nothing: it is the system's. */
    ENTROPY_RUN,     /* The request's number. */
    ENTROPY_SEGMENT, /* That, and how often it has paused, which it does in each turn of a loop. */
    ENTROPY_KINDS,
};

/* A flat run of elements. */
struct storage {
    enum source source;
    enum dtype dtype; /* Of its elements. Values may see it as a wider one. */
    int64_t count;
    int id;                           /* Counts up from 0 within a segment. */
    int packed_bits;                  /* See element.h. No primitive writes what is packed. */
    int port;                         /* SOURCE_PORT. */
    bool updated;                     /* A port that stands for its own copy. */
    const void *data;                 /* SOURCE_HOST. */
    const struct constant *constant;  /* Whose data that is, if the graph's. */
    const struct border_note *border; /* If it holds another value with a constant round it. */
    const struct concat_note *concat; /* The last concatenation that began with it. */
    const struct tied_table *table;   /* If a matmul holds all of it in panels. */
    bool decoded;                     /* Maps compute it from a packed weight. */
    struct storage *base; /* If this is another's memory, and its id, seen as other elements. */
    struct storage *next;
};

static inline struct storage *storage_base(struct storage *storage)
{
    return storage->base ? storage->base : storage;
}

static inline int storage_bits(const struct storage *storage)
{
    return stored_bits(storage->dtype, storage->packed_bits);
}

/* Whether a product can read it as it is. To unpack at each of its many reads would cost more. */
static inline bool storage_holds_words(const struct storage *storage)
{
    return storage->source != SOURCE_INDEX && !storage->packed_bits;
}

struct view {
    struct storage *storage;
    int64_t offset;
    int64_t strides[MAX_DIMS]; /* 0 along a dimension of size 1. */
    /* For a lookup or a scatter: an index in [0, span) moves the address by `step` each. */
    int64_t span, step;
};

struct expr {
    enum scalar_op op;
    enum dtype dtype;  /* Of its result. */
    int args[3];       /* Earlier expressions, or NO_EXPR. */
    int fault;         /* What it reports if it can fail, counted from 1; else 0. */
    struct view view;  /* If it reads. That of OP_PADDED may leave its storage. */
    union scalar fill; /* OP_PADDED. */
    const struct node *node;
};

enum prim_kind {
    PRIM_MAP,    /* out = RESULT, moved by PLACE if it has one */
    PRIM_REDUCE, /* out = RESULT(the fold of TERM over the serial dimensions) */
    PRIM_SCAN,   /* out = RESULT(the fold of SEED and TERM so far), anew where KEY changes */
    PRIM_MATMUL, /* out = RESULT(the sum of LEFT * RIGHT over the serial dimensions) */
    /* Fusion makes these two of the others. */
    PRIM_ROW, /* out = RESULT(the folds of PRIOR and then TERM), at each serial position too */
    PRIM_ATTENTION, /* out = RESULT(the sum of softmax(TERM(LEFT . KEYS)) * RIGHT) */
};

/* What attention makes of a row of scores whose softmax is NaN. */
enum undefined_rows {
    ROWS_STAY_NAN,
    ROWS_ZERO_IF_MASKED, /* Zeros if all its scores are -inf. */
    ROWS_ZERO,
};

enum root {
    ROOT_RESULT,
    ROOT_PLACE,
    ROOT_TERM,
    ROOT_SEED,
    ROOT_KEY,
    ROOT_PRIOR,
    ROOT_LEFT, /* These three, the factors, are loads, of which this may be padded. */
    ROOT_RIGHT,
    ROOT_KEYS,   /* Attention's LEFT and KEYS have their depth as their views' `span`. */
    ROOT_FILLED, /* How many of its keys count, if not all. The same for all rows of a matrix. */
    ROOT_COUNT,
};

/* A primitive's dimensions come in this order. */
enum role {
    ROLE_OUTER,  /* Independent of each other. */
    ROLE_ROW,    /* A matmul's RIGHT does not change along these, */
    ROLE_COLUMN, /* nor its LEFT along this one. */
    ROLE_SERIAL, /* One invocation walks them. */
    ROLE_COUNT,
};

struct dim {
    int64_t extent;
    enum role role;
};

/* A storage of the host that is a matrix, each of whose rows a matmul has as one of its columns. */
struct tied_table {
    struct storage *storage;
    int64_t rows, length;
    int bits;
    bool transposed;      /* It lies as [length, rows]. */
    struct value *panels; /* The matmul's words, as [panel, word of a row, row in the panel]. */
};

enum {
    FIELD_CODES,
    FIELD_SCALES,
    FIELD_ZEROS,
    FIELD_COUNT,
};

/* Some rows of words, in which each column's elements are packed in order. */
struct coded_field {
    enum dtype dtype;
    int bits;
    int64_t row, rows;        /* None if the field is absent. */
    struct tied_table *table; /* That it is made of, if any. */
};

/*
 * How a matmul's RIGHT holds weights that are (code - zero) * scale. It is then a matrix of uint32
 * with a column for each of the product's. Its view's `span` counts the rows, and its strides along
 * the serial dimensions are 0.
 */
struct coding {
    struct coded_field fields[FIELD_COUNT];
    int64_t block;      /* The steps of depth that share a scale and a zero, in fours; 0 for all. */
    union scalar zero;  /* Of all, if there is no field of zeros. */
    enum dtype rounded; /* To which each weight is. */
};

struct prim {
    enum prim_kind kind;
    int rank;
    struct dim dims[MAX_DIMS];
    struct view out;
    /* If it has a storage: a pair there is raised to the most of -RESULT, and of RESULT. A map
     * that has this as its `out` too stores nothing. */
    struct view peaks;
    int roots[ROOT_COUNT];
    int expr_count, expr_capacity;
    struct expr *exprs;

    enum scalar_op fold; /* OP_ADD, OP_MUL, OP_MIN or OP_MAX. */
    enum scalar_op prior_fold;
    enum dtype fold_dtype;
    bool exclusive; /* A scan that leaves out the element itself. */
    bool convolves; /* A matmul whose rows are windows. */
    bool packs;     /* A map that lays out an operand for a kernel. */
    enum undefined_rows undefined_rows;
    struct long_fold *long_fold; /* A reduction that must yet be put in stages. */

    const struct coding *coding; /* If RIGHT has one, */
    int64_t first_step;          /* and then where in its depth this product starts. */

    /* Set once a kernel has had the operands laid out for itself. */
    const struct kernel *kernel;
    int64_t panel; /* RIGHT is then [column / panel][depth][panel]. */

    const struct node *node;
    struct prim *next;
};

/* What a failed check on the device tells the client: `before`, a value and `after`. */
struct fault {
    const char *before, *after;
    bool wants_plain; /* No failure: the segment must run again, without shortcuts. */
};

static inline bool expr_reads(const struct expr *expr)
{
    return expr->op == OP_LOAD || expr->op == OP_LOOKUP || expr->op == OP_PADDED;
}

static inline bool prim_is_factor(const struct prim *prim, int expr)
{
    return expr == prim->roots[ROOT_LEFT] || expr == prim->roots[ROOT_RIGHT] ||
           expr == prim->roots[ROOT_KEYS];
}

/* Whether it stores a result at each serial position, and not one for them all. */
static inline bool prim_stores_throughout(const struct prim *prim)
{
    return prim->kind == PRIM_SCAN || prim->kind == PRIM_ROW;
}

static inline bool prim_only_finds_peaks(const struct prim *prim)
{
    return prim->out.storage == prim->peaks.storage;
}

/* 1 for NO_DIM. */
static inline int64_t dim_extent(const struct prim *prim, int dim)
{
    return dim == NO_DIM ? 1 : prim->dims[dim].extent;
}

/* The product of the extents in one role, and of all. */
int64_t prim_extent(const struct prim *prim, enum role role);
int64_t prim_size(const struct prim *prim);
/* The last dimension in a role, or NO_DIM. */
int prim_last_dim(const struct prim *prim, enum role role);
/* Sets `reached` for the expressions that `root` depends on, and clears it for the others. */
void prim_reach(const struct prim *prim, int root, bool *reached);

/* Drops the expressions that no root depends on. */
void prim_prune(struct prim *prim);
/* Drops dimensions of size 1, and joins neighbours that every view walks as one. */
void prim_simplify(struct prim *prim);
/* Makes two dimensions of one, the second of extent `inner`. There must be room. */
void prim_split_dim(struct prim *prim, int dim, int64_t inner);
/* Dimension i becomes what dimension order[i] was. */
void prim_permute(struct prim *prim, const int *order);
/* Keeps `extent` positions of a dimension, from `start`. */
void prim_narrow(struct prim *prim, int dim, int64_t start, int64_t extent);

/* The lowest and highest element that a view of `prim` touches. */
struct range {
    int64_t first, last;
};
struct range view_range(const struct prim *prim, const struct view *view);
/* How many different elements it touches; too many only if its strides interleave irregularly. */
int64_t view_footprint(const struct prim *prim, const struct view *view);
/* Roughly, in additions. */
int expr_cost(const struct prim *prim, const struct expr *expr);
/* Whether a load gives one host element throughout, which a kernel takes as a uniform. */
bool expr_is_uniform(const struct prim *prim, const struct expr *expr);
/* Whether it is the same at all serial positions. */
bool expr_is_same_along_row(const struct prim *prim, int number);
bool expr_needs_binding(const struct prim *prim, const struct expr *expr);

bool prim_has_faults(const struct prim *prim);
/* Whether one of its expressions does. */
bool prim_loops(const struct prim *prim);
int prim_bindings(const struct prim *prim);
/* Of one evaluation of a root's arithmetic. */
int root_cost(const struct prim *prim, enum root root);

#endif
