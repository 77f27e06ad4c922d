#include "lower/generate/mask.h"

enum { WARP = 32 };

static cinn_ref truth(cinn_builder *b, bool value) { return cinn_do_number(b, CINN_TYPE_BOOL, value); }
static cinn_ref either(cinn_builder *b, cinn_ref x, cinn_ref y) { return x ? cinn_do_op(b, CINN_OP_OR, x, y) : y; }

// `is_hidden` is NULL if no gate has bounds.
static cinn_verdict judge_by_bounds(const cinn_chain *chain, cinn_tile_bounds *tile) {
  cinn_builder *b = tile->site.builder;
  cinn_verdict verdict = {0};
  bool has_gaps = false;
  for (int i = 0; i < chain->gates.count; i++) {
    const cinn_gate *gate = &chain->gates.items[i];
    tile->steps = 0;
    tile->has_gaps = false;
    cinn_bounds bounds = cinn_bounds_of(tile, gate->condition);
    has_gaps |= tile->has_gaps;
    if (!bounds.low) continue;
    verdict.is_hidden = either(b, verdict.is_hidden, gate->hides ? bounds.low : cinn_do_not(b, bounds.high));
    if (gate->is_inferred || tile->has_gaps) continue;
    verdict.is_clear = cinn_do_both(b, verdict.is_clear, gate->hides ? cinn_do_not(b, bounds.high) : bounds.low);
    verdict.cleared |= 1U << i;
  }
  tile->has_gaps = has_gaps;
  return verdict;
}

// Barriers may depend on it, so it must be seen to be the same in all threads.
static cinn_ref agreed(const cinn_mask *mask, const cinn_tile_bounds *tile, cinn_ref is_hidden) {
  cinn_builder *b = tile->site.builder;
  if (tile->has_read && cinn_is_for_gpu(tile->site.body)) is_hidden = cinn_do_vote(b, is_hidden);
  return cinn_do_both(b, is_hidden, mask->may_hide);
}

static cinn_tile_bounds tile_of(const cinn_mask *mask, cinn_span keys, bool reads_along) {
  cinn_tile_bounds tile = mask->bounds;
  tile.site = cinn_site_enter(&tile.site);
  tile.fixed =
      cinn_copy(tile.site.builder->context, tile.fixed, (size_t)tile.site.body->values.count, sizeof *tile.fixed);
  tile.spans[CINN_LOOP_INNER] = keys;
  tile.reads_along = reads_along;
  return tile;
}

cinn_mask cinn_mask_open(cinn_builder *b, const cinn_lanes *lanes, cinn_ref batch, cinn_span rows, cinn_ref may_hide) {
  const cinn_body *body = lanes->body;
  cinn_mask mask = {
      body->chain, {.site = cinn_site_open(b, cinn_one_lane(body, CINN_LOOP_INNER))}, may_hide, .lanes = lanes};
  mask.bounds.site.indices[CINN_LOOP_BATCH] = batch;
  mask.bounds.spans[CINN_LOOP_OUTER] = rows;
  mask.bounds.spans[CINN_LOOP_INNER] = (cinn_span){cinn_index_number(b, 0), cinn_index_number(b, 1)};
  mask.bounds.fixed = CINN_ARRAY(b->context, cinn_bounds, (size_t)body->values.count);
  mask.has_bounds = judge_by_bounds(mask.chain, &mask.bounds).is_hidden != NULL; // which bounds all that does not move
  return mask;
}

// By bisection, how many of the units at one end are hidden. Only what has been tested counts, so the mask may have any
// shape.
static cinn_ref count_hidden(const cinn_mask *mask, cinn_span keys, int unit, cinn_ref units, bool from_end) {
  cinn_builder *b = mask->bounds.site.builder;
  cinn_ref zero = cinn_index_number(b, 0);
  cinn_ref least = cinn_do_start(b, "hidden", zero), most = cinn_do_start(b, "most_hidden", units);
  cinn_ref stride = cinn_do_start(b, "stride", zero);
  cinn_do_set(b, stride, NULL, cinn_index_offset(b, cinn_begin_for(b, "settled", zero, units, stride), 1));
  cinn_ref low = cinn_do_get(b, least, NULL), high = cinn_do_get(b, most, NULL);
  cinn_begin_if(b, cinn_index_less(b, low, high));
  cinn_ref middle = cinn_index_shrink(b, cinn_index_offset(b, cinn_index_add(b, low, high), 1), 2);
  cinn_ref edge =
      cinn_index_add(b, keys.begin, cinn_index_scale(b, from_end ? cinn_index_sub(b, units, middle) : middle, unit));
  cinn_tile_bounds tile = tile_of(
      mask, from_end ? (cinn_span){edge, keys.end} : (cinn_span){keys.begin, cinn_index_min(b, edge, keys.end)}, false);
  cinn_ref is_hidden = judge_by_bounds(mask->chain, &tile).is_hidden;
  is_hidden = agreed(mask, &tile, is_hidden);
  cinn_do_set(b, least, NULL, cinn_do_select(b, is_hidden, middle, low));
  cinn_do_set(b, most, NULL, cinn_do_select(b, is_hidden, high, cinn_index_offset(b, middle, -1)));
  cinn_end(b);
  cinn_end(b);
  return cinn_do_get(b, least, NULL);
}

cinn_span cinn_mask_narrow(const cinn_mask *mask, cinn_span keys, int unit) {
  if (!mask->has_bounds) return keys;
  cinn_builder *b = mask->bounds.site.builder;
  cinn_ref units =
      cinn_do_op(b, CINN_OP_TRUNC_DIV, cinn_index_offset(b, cinn_index_sub(b, keys.end, keys.begin), unit - 1),
                 cinn_index_number(b, unit));
  cinn_ref before = count_hidden(mask, keys, unit, units, false);
  cinn_ref kept = cinn_index_sub(b, units, count_hidden(mask, keys, unit, units, true));
  return (cinn_span){
      cinn_named(cinn_index_add(b, keys.begin, cinn_index_scale(b, before, unit)), "first_key"),
      cinn_named(cinn_index_min(b, cinn_index_add(b, keys.begin, cinn_index_scale(b, kept, unit)), keys.end),
                 "end_of_keys")};
}

static cinn_ref hides_pairs(cinn_site *site) {
  cinn_builder *b = site->builder;
  cinn_ref hides = NULL;
  CINN_EACH (gate, site->body->chain->gates) {
    cinn_ref x = cinn_site_value(site, gate->condition);
    hides = either(b, hides, gate->hides ? x : cinn_do_not(b, x));
  }
  if (!hides || hides->lanes == 1) return hides;
  hides = either(b, site->end ? cinn_do_not(b, cinn_site_mask(site)) : NULL, hides);
  return cinn_do_fold(b, CINN_OP_MIN, truth(b, true), hides);
}

// One pair is tested first, which settles most of the tiles that are not hidden. Each warp then takes some of the rows.
static cinn_ref test_each_pair(const cinn_mask *mask, cinn_span keys, cinn_ref is_settled) {
  cinn_site site = cinn_site_enter(&mask->bounds.site);
  cinn_builder *b = site.builder;
  cinn_span rows = mask->bounds.spans[CINN_LOOP_OUTER];
  bool on_gpu = cinn_is_for_gpu(site.body);
  site.indices[CINN_LOOP_OUTER] = cinn_index_offset(b, rows.end, -1);
  site.indices[CINN_LOOP_INNER] = keys.begin;
  cinn_ref may_be_hidden = cinn_do_both(b, hides_pairs(&site), mask->may_hide);
  cinn_ref answer = cinn_do_start(b, "is_hidden", is_settled ? is_settled : truth(b, false));
  cinn_begin_if(b, cinn_do_both(b, may_be_hidden, is_settled ? cinn_do_not(b, is_settled) : NULL));
  cinn_ref so_far = cinn_do_start(b, "hidden_so_far", truth(b, true));
  cinn_ref thread = on_gpu ? cinn_do_coordinate(b, CINN_THREAD_X) : cinn_index_number(b, 0);
  site = cinn_site_enter(&mask->bounds.site);
  site.lanes = mask->lanes;
  site.indices[CINN_LOOP_OUTER] =
      cinn_begin_for(b, "row", cinn_index_add(b, rows.begin, cinn_index_shrink(b, thread, WARP)), rows.end,
                     cinn_index_number(b, on_gpu ? b->kernel->most_threads / WARP : 1));
  cinn_begin_if(b, cinn_do_get(b, so_far, NULL));
  cinn_ref key = cinn_begin_for(b, "key", cinn_index_add(b, keys.begin, cinn_index_wrap(b, thread, WARP)), keys.end,
                                cinn_index_number(b, on_gpu ? WARP : site.lanes->count));
  site.indices[CINN_LOOP_INNER] = key;
  if (site.lanes->count > 1) site.end = cinn_index_sub(b, keys.end, key);
  cinn_ref hides = hides_pairs(&site);
  cinn_do_set(b, so_far, NULL, cinn_do_both(b, cinn_do_get(b, so_far, NULL), hides));
  for (int i = 0; i < 3; i++) cinn_end(b);
  cinn_ref all = cinn_do_get(b, so_far, NULL);
  cinn_do_set(b, answer, NULL, on_gpu ? cinn_do_vote(b, all) : all);
  cinn_end(b);
  return cinn_do_get(b, answer, NULL);
}

cinn_verdict cinn_mask_judge(const cinn_mask *mask, cinn_span keys) {
  cinn_builder *b = mask->bounds.site.builder;
  cinn_tile_bounds tile = tile_of(mask, keys, true);
  cinn_verdict verdict = judge_by_bounds(mask->chain, &tile);
  if (verdict.is_hidden) verdict.is_hidden = agreed(mask, &tile, verdict.is_hidden);
  if (tile.has_gaps) verdict.is_hidden = test_each_pair(mask, keys, verdict.is_hidden);
  if (!verdict.is_hidden) verdict.is_hidden = truth(b, false);
  return verdict;
}

void cinn_mask_clear(cinn_site *site, unsigned cleared) {
  const cinn_chain *chain = site->body->chain;
  for (int i = 0; i < chain->gates.count; i++)
    if (cleared >> i & 1)
      site->values[chain->gates.items[i].condition->id] = truth(site->builder, !chain->gates.items[i].hides);
}
