#include "air/checkpoint/token_rows.h"

namespace air::checkpoint {
namespace {

using decoding::PLACE_FIELD;
constexpr int64_t PLACE_FIELD_COUNT = std::ssize(decoding::PLACE_FIELDS);

SCALAR Place_field(BODY_BUILDER& body, NODE_PTR place, EXPR run, EXPR field, const EXPRS& guard = {}) {
  return Cast(body.Load(place, {run * PLACE_FIELD_COUNT + field}, guard), DTYPE::I64);
}

EXPR Number_of(PLACE_FIELD field, EXPR like) { return like.Lift(static_cast<int64_t>(field)); }

}  // namespace

// Each dimension is made with the first input that has it.
PHASE_INPUTS::PHASE_INPUTS(MODULE_BUILDER& build, const DECODER_INFO& info, bool has_prefill, bool has_decode)
    : _build(build), _runs(info.Runs()) {
  GLOB_SCOPE& glob = build.Glob();
  std::map<const decoding::DIM*, EXPR> sizes = {{nullptr, glob.Int(PLACE_FIELD_COUNT * _runs)}};
  for (const decoding::TENSOR* input : decoding::INPUTS) {
    if (!(input->phase == decoding::PREFILL ? has_prefill : has_decode)) continue;
    EXPR& rows = sizes[input->rows];
    if (!rows) rows = glob.New_dim({std::string(input->rows->name), 0, info.Limits().*input->rows->size});
    _inputs[input] = build.Input(std::string(input->name), {rows});
  }
  if (!info.tables.empty()) _pages = build.Input(std::string(decoding::PAGES), glob.Ints(info.Pages_shape()));
}

TOKEN_ROWS PHASE_INPUTS::Rows(std::string_view phase) const {
  TOKEN_ROWS rows = phase == decoding::PREFILL ? Prefill_rows() : Decode_rows();
  rows.pages = _pages;
  if (_pages.node) rows.places.push_back(_pages);
  return rows;
}

// i32[field, row]. With the rows last, SP does not cut it, so no rank has to ask another for it.
VALUE PHASE_INPUTS::Places_of_rows() const {
  const VALUE& place = _inputs.at(&decoding::PREFILL_PLACE);
  const EXPR count = Count(decoding::PREFILL);
  const EXPR runs = count.Lift(_runs);
  const auto first_row = [&](BODY_BUILDER& body, const EXPRS& at) {
    const auto size = [&](EXPR run, const EXPRS& guard) {
      return Place_field(body, place.node, run, Number_of(PLACE_FIELD::LENGTH, run), guard) -
             Place_field(body, place.node, run, Number_of(PLACE_FIELD::POSITION, run), guard);
    };
    const EXPR has_more = body.Checked(Cast(size(runs.Lift(0), {}) < Value_of(body, count), DTYPE::I64), runs.Lift(2));
    return body.Fold(OPCODE::SUM, EXPRS{runs},
                     [&](const EXPRS& run) { return size(run[0], run[0] < at[0] && run[0] <= has_more * _runs); });
  };
  return _build.Operation(_build.Root(), "Places", {place}, [&] {
    const NODE_PTR starts = _build.Compute({runs}, first_row);
    const NODE_PTR own_runs = _build.Compute({runs.Lift(1), count}, [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Fold(OPCODE::SUM, EXPRS{runs - 1}, [&](const EXPRS& run) {
        return Cast(body.Load(starts, {run[0] + 1}) <= Value_of(body, at[1]), DTYPE::I64);
      });
    });
    return _build.Compute({runs.Lift(PLACE_FIELD_COUNT), count}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const EXPR run = body.Checked(body.Load(own_runs, {runs.Lift(0), at[1]}), runs);
      const SCALAR field = Place_field(body, place.node, run, at[0]);
      const SCALAR is_position = Within_guard(body, Equal(at[0], Number_of(PLACE_FIELD::POSITION, run)));
      return Cast(Select(is_position, field + Value_of(body, at[1]) - body.Load(starts, {run}), field), DTYPE::I32);
    });
  });
}

TOKEN_ROWS PHASE_INPUTS::Prefill_rows() const {
  const bool have_runs = _runs > 1;
  const VALUE place = have_runs ? Places_of_rows() : _inputs.at(&decoding::PREFILL_PLACE);
  const auto entry = [have_runs, node = place.node](PLACE_FIELD field) {
    return [=](BODY_BUILDER& body, EXPR row) {
      if (have_runs) return Cast(body.Load(node, {Number_of(field, row), row}), DTYPE::I64);
      const SCALAR first = Place_field(body, node, row.Lift(0), Number_of(field, row));
      return field == PLACE_FIELD::POSITION ? first + Value_of(body, row) : first;
    };
  };
  return {.count = Count(decoding::PREFILL),
          .tokens = Tokens(decoding::PREFILL),
          .places = {place},
          .sequence = entry(PLACE_FIELD::SEQUENCE),
          .position = entry(PLACE_FIELD::POSITION),
          .length = entry(PLACE_FIELD::LENGTH),
          .out = _inputs.at(&decoding::PREFILL_ROWS),
          .have_runs = have_runs};
}

TOKEN_ROWS PHASE_INPUTS::Decode_rows() const {
  const VALUE& sequences = _inputs.at(&decoding::DECODE_SEQUENCES);
  const VALUE& positions = _inputs.at(&decoding::DECODE_POSITIONS);
  const auto entry = [](const VALUE& list) {
    return [node = list.node](BODY_BUILDER& body, EXPR row) { return Cast(body.Load(node, {row}), DTYPE::I64); };
  };
  return {.count = Count(decoding::DECODE),
          .tokens = Tokens(decoding::DECODE),
          .places = {sequences, positions},
          .sequence = entry(sequences),
          .position = entry(positions),
          .length = [position = entry(positions)](BODY_BUILDER& body, EXPR row) { return position(body, row) + 1; },
          .out = {}};
}

}  // namespace air::checkpoint
