// The one choice of a product's step: the library, or a kernel in which each thread or task sums one small tile.
#include "lower/rewrite/product.h"
#include "base/arithmetic.h"
#include "lower/schedule/schedule.h"

enum { TILE_ROWS = 4, GPU_TILE_COLUMNS = 4, GPU_THREADS = 128, MULTIPLICATIONS_FOR_A_THREAD = 1 << 16 };

static cinn_buffer *buffer_of(const cinn_body *body, int side) {
  const cinn_node *node = body->group->leader;
  cinn_buffer *buffer = body->lowering->info[(side < node->operand_count ? node->operands[side] : node)->id].buffer;
  CINN_ENSURE(body->lowering->context, !buffer->strides);
  return buffer;
}

static void add_slot(cinn_scheduler *scheduler, cinn_dim value) {
  CINN_PUSH(scheduler->lowering->context, scheduler->signature->sizes, (cinn_size_slot){value, true});
}

// The slots are the cinn_product_call of runtime/abi.h.
static void schedule_call(cinn_scheduler *scheduler, const cinn_product *product, cinn_recipe recipe) {
  cinn_context *context = scheduler->lowering->context;
  for (int side = 0; side < CINN_PRODUCT_SIDES; side++)
    CINN_PUSH(context, scheduler->signature->buffers, buffer_of(scheduler->body, side));
  add_slot(scheduler, product->rows);
  add_slot(scheduler, product->columns);
  add_slot(scheduler, product->depth);
  int levels = product->batch.rank;
  for (int level = 0; level < CINN_PRODUCT_LEVELS; level++)
    add_slot(scheduler, level < levels ? product->batch.dims[level] : cinn_number(scheduler, 1));
  for (const cinn_matrix_layout *layout = product->layouts; layout < product->layouts + CINN_PRODUCT_SIDES; layout++) {
    add_slot(scheduler, layout->offset);
    add_slot(scheduler, layout->row_stride);
    add_slot(scheduler, layout->column_stride);
    for (int level = 0; level < CINN_PRODUCT_LEVELS; level++)
      add_slot(scheduler, level < levels ? layout->batch_strides[level] : cinn_number(scheduler, 0));
  }
  scheduler->step->largest_index = cinn_number(scheduler, 0);
  bool on_gpu = cinn_is_for_gpu(scheduler->body);
  cinn_add_choice(scheduler,
                  cinn_format(context, "matrix product by %s%s%s", on_gpu ? "cuBLAS" : "oneDNN",
                              product->weights ? ", packed weights" : "", product->has_bias ? ", bias" : ""));
  cinn_plan *plan = scheduler->lowering->plan;
  int first = plan->variants.count;
  cinn_add_launch(scheduler, recipe, (cinn_launch){0});
  plan->variants.count = first + 1; // it needs no twin
  scheduler->step->choices.items[0].launches.items[0].wide_variant = first;
  plan->variants.items[first].library_call = product;
  plan->variants.items[first].name = on_gpu ? "cublas_gemm" : "dnnl_matmul";
}

// What the kernel needs of its schedule.
typedef struct tiling {
  int columns;
  cinn_dim across, down, count; // of tiles
} tiling;

typedef struct tile {
  cinn_site site;
  cinn_ref row, column, starts[CINN_PRODUCT_SIDES];
} tile;

// Takes the fastest-moving digit off `place`.
static cinn_ref take_digit(const cinn_site *site, cinn_ref *place, cinn_dim base) {
  cinn_ref whole = *place;
  *place = cinn_site_divide(site, whole, base);
  return cinn_index_sub(site->builder, whole, cinn_index_mul(site->builder, *place, cinn_site_first(site, base)));
}

static cinn_ref advance(const cinn_site *site, cinn_ref offset, cinn_ref steps, cinn_dim stride) {
  return cinn_index_add(site->builder, offset, cinn_index_mul(site->builder, steps, cinn_site_first(site, stride)));
}

// The tile's part of one row of b or of the result.
static cinn_access row_access(const tile *self, const cinn_product *product, int side, cinn_ref row, int lanes) {
  const cinn_site *site = &self->site;
  cinn_builder *b = site->builder;
  const cinn_matrix_layout *layout = &product->layouts[side];
  cinn_ref offset = advance(site, self->starts[side], self->column, layout->column_stride);
  if (!cinn_dim_is(layout->column_stride, 1))
    offset = advance(site, offset, cinn_do_lane(b, lanes), layout->column_stride);
  return (cinn_access){.memory = cinn_site_buffer(site, buffer_of(site->body, side)),
                       .offset = advance(site, offset, row, layout->row_stride),
                       .end = cinn_index_sub(b, cinn_site_first(site, product->columns), self->column),
                       .lanes = lanes};
}

// Moves a chain into its total, and starts the next with what that addition has lost (Dekker, 1971).
static void carry_over(cinn_builder *b, cinn_ref total, cinn_ref chain) {
  cinn_ref before = cinn_do_get(b, total, NULL), x = cinn_do_get(b, chain, NULL),
           after = cinn_do_op(b, CINN_OP_ADD, before, x);
  cinn_do_set(b, total, NULL, after);
  cinn_ref lost = cinn_do_op(b, CINN_OP_ADD, cinn_do_op(b, CINN_OP_SUB, before, after), x),
           none = cinn_do_number(b, x->type, 0);
  cinn_ref infinity = cinn_do_constant(b, x->type, cinn_scalar_highest(x->type));
  cinn_ref is_finite = cinn_do_op(b, CINN_OP_LESS, cinn_do_op(b, CINN_OP_ABS, after, NULL), infinity);
  cinn_do_set(b, chain, NULL, cinn_do_select(b, is_finite, lost, none));
}

static void generate_tile(const tile *self, const cinn_product *product, int lanes) {
  const cinn_site *site = &self->site;
  cinn_builder *b = site->builder;
  cinn_type type = product->type, wide = cinn_compute_type(type);
  const cinn_matrix_layout *a = &product->layouts[CINN_PRODUCT_A];
  int count = cinn_dim_is_constant(product->rows) ? (int)cinn_min(TILE_ROWS, product->rows->constant) : TILE_ROWS;
  cinn_ref height = cinn_site_first(site, product->rows), one = cinn_index_number(b, 1);
  cinn_ref sums[TILE_ROWS], totals[TILE_ROWS], rows[TILE_ROWS],
      zero = cinn_do_spread(b, cinn_do_number(b, wide, 0), lanes);
  for (int i = 0; i < count; i++) {
    // Rows past the end repeat the last, and store what it does.
    rows[i] = cinn_index_min(b, cinn_index_offset(b, self->row, i), cinn_index_sub(b, height, one));
    sums[i] = cinn_do_start(b, "sum", zero);
    totals[i] = cinn_do_start(b, "total", zero);
  }
  cinn_ref depth = cinn_site_first(site, product->depth), span = cinn_index_number(b, CINN_LONGEST_CHAIN);
  cinn_ref begin = cinn_begin_for(b, "chain", cinn_index_number(b, 0), depth, span),
           end = cinn_index_add(b, begin, span);
  cinn_ref k = cinn_begin_for(b, "k", begin, cinn_index_min(b, end, depth), one);
  cinn_ref right = cinn_do_cast(b, cinn_do_load(b, row_access(self, product, CINN_PRODUCT_B, k, lanes), type), wide);
  for (int i = 0; i < count; i++) {
    cinn_ref start = advance(site, self->starts[CINN_PRODUCT_A], rows[i], a->row_stride);
    cinn_access access = {.memory = cinn_site_buffer(site, buffer_of(site->body, CINN_PRODUCT_A)),
                          .offset = advance(site, start, k, a->column_stride),
                          .lanes = 1};
    cinn_ref term = (site->body->lowering->plan->options.exact ? cinn_do_op : cinn_do_approximate)(
        b, CINN_OP_MUL, cinn_do_cast(b, cinn_do_load(b, access, type), wide), right);
    cinn_do_set(b, sums[i], NULL, cinn_do_op(b, CINN_OP_ADD, cinn_do_get(b, sums[i], NULL), term));
  }
  cinn_end(b);
  cinn_begin_if(b, cinn_index_less(b, end, depth));
  for (int i = 0; i < count && cinn_is_float(wide); i++) carry_over(b, totals[i], sums[i]);
  cinn_end(b);
  cinn_end(b);
  for (int i = 0; i < count; i++) {
    cinn_ref total = cinn_do_get(b, totals[i], NULL);
    total = cinn_do_op(b, CINN_OP_ADD, total, cinn_do_get(b, sums[i], NULL));
    cinn_do_store(b, row_access(self, product, CINN_PRODUCT_RESULT, rows[i], lanes), product->result_type, total);
  }
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const tiling *tiles = recipe->detail;
  tile self = {.site = cinn_site_open(b, recipe->lanes)};
  const cinn_site *site = &self.site;
  const cinn_product *product = site->body->group->leader->product;
  cinn_ref place = cinn_do_coordinate(b, CINN_BLOCK_X);
  if (cinn_is_for_gpu(site->body))
    place = cinn_index_add(b, cinn_index_scale(b, place, GPU_THREADS), cinn_do_coordinate(b, CINN_THREAD_X));
  cinn_begin_if(b, cinn_index_less(b, place, cinn_site_first(site, tiles->count)));
  self.column = cinn_named(cinn_index_scale(b, take_digit(site, &place, tiles->across), tiles->columns), "column");
  self.row = cinn_named(cinn_index_scale(b, take_digit(site, &place, tiles->down), TILE_ROWS), "row");
  for (int side = 0; side < CINN_PRODUCT_SIDES; side++)
    self.starts[side] = cinn_site_first(site, product->layouts[side].offset);
  for (int level = product->batch.rank - 1; level >= 0; level--) {
    cinn_ref matrix = level ? take_digit(site, &place, product->batch.dims[level]) : place;
    for (int side = 0; side < CINN_PRODUCT_SIDES; side++)
      self.starts[side] = advance(site, self.starts[side], matrix, product->layouts[side].batch_strides[level]);
  }
  generate_tile(&self, product, tiles->columns);
  cinn_end(b);
}

static void describe_kernel(cinn_scheduler *scheduler, const cinn_product *product, const tiling *tiles) {
  cinn_dims *dims = scheduler->dims;
  cinn_signature *signature = scheduler->signature;
  const cinn_dim sizes[] = {product->rows, product->columns, product->depth};
  for (int i = 0; i < CINN_COUNT(sizes); i++) cinn_signature_add_dim(dims, signature, sizes[i]);
  cinn_signature_add_divisor(dims, signature, tiles->across);
  cinn_signature_add_divisor(dims, signature, tiles->down);
  cinn_signature_add_dim(dims, signature, tiles->count);
  for (int level = 1; level < product->batch.rank; level++)
    cinn_signature_add_divisor(dims, signature, product->batch.dims[level]);
  for (int side = 0; side < CINN_PRODUCT_SIDES; side++) {
    const cinn_matrix_layout *layout = &product->layouts[side];
    cinn_signature_add_buffer(dims->context, signature, buffer_of(scheduler->body, side));
    cinn_signature_add_dim(dims, signature, layout->offset);
    cinn_signature_add_dim(dims, signature, layout->row_stride);
    cinn_signature_add_dim(dims, signature, layout->column_stride);
    for (int level = 0; level < product->batch.rank; level++)
      cinn_signature_add_dim(dims, signature, layout->batch_strides[level]);
  }
}

static void schedule_kernel(cinn_scheduler *scheduler, const cinn_product *product, cinn_recipe recipe) {
  cinn_context *context = scheduler->lowering->context;
  cinn_dims *dims = scheduler->dims;
  bool on_gpu = cinn_is_for_gpu(scheduler->body);
  tiling *tiles = CINN_NEW(context, tiling);
  int element_bytes = (int)cinn_max(cinn_type_bytes(product->type), 4);
  tiles->columns = on_gpu ? GPU_TILE_COLUMNS : 2 * cinn_target_of(scheduler->body)->vector_bytes / element_bytes;
  tiles->across = cinn_parts(scheduler, product->columns, tiles->columns);
  tiles->down = cinn_parts(scheduler, product->rows, TILE_ROWS);
  tiles->count =
      cinn_dim_mul(dims, cinn_dim_mul(dims, tiles->across, tiles->down), cinn_shape_elements(dims, &product->batch));
  describe_kernel(scheduler, product, tiles);
  cinn_add_choice(scheduler, cinn_format(context, "matrix product in tiles of %d x %d", TILE_ROWS, tiles->columns));
  recipe.generate = generate;
  recipe.detail = tiles;

  cinn_launch launch = {.grid = {tiles->count}};
  if (on_gpu) {
    recipe.most_threads = GPU_THREADS;
    launch.grid[0] = cinn_parts(scheduler, tiles->count, GPU_THREADS);
    launch.block[0] = cinn_number(scheduler, GPU_THREADS);
  } else {
    cinn_dim tile_work = cinn_dim_offset(dims, cinn_dim_scale(dims, product->depth, TILE_ROWS), 1);
    cinn_dim tiles_for_a_thread =
        cinn_dim_ceil_div(dims, cinn_number(scheduler, MULTIPLICATIONS_FOR_A_THREAD / tiles->columns), tile_work);
    launch.block[0] = cinn_dim_ceil_div(dims, tiles->count, tiles_for_a_thread);
  }
  cinn_add_launch(scheduler, recipe, launch);
}

void cinn_schedule_product(cinn_scheduler *scheduler) {
  const cinn_product *product = scheduler->body->group->leader->product;
  cinn_recipe recipe = {.name = "product", .lanes = cinn_one_lane(scheduler->body, CINN_LOOP_INNER)};
  scheduler->signature = CINN_NEW(scheduler->lowering->context, cinn_signature);
  (product->by_library ? schedule_call : schedule_kernel)(scheduler, product, recipe);
}
