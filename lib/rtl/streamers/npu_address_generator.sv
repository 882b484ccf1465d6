// Walks one stream's loop nest, and gives each beat as accesses for `Rows` rows of up to `Columns`
// elements: one if a row's elements touch, else one for each element.
//
// The counters nest. A step of the loop nest is cut into pieces (one, unless `Serial`), a piece is
// repeated as so many beats, and a beat takes one access or one for each element. Each counter
// keeps an offset, so an address is the pointer plus five offsets and no index is multiplied. The
// level that is spread over the rows has an offset of its own, because a fold may make it skip.
// All offsets are 0 between jobs.
//
// For example, 2 x 4 lanes walk 4 x 8 bytes of a matrix whose rows are 16 bytes apart. Level 0 is
// on the columns, and level 1 on the rows:
//
//   step   offsets_q[0]   row_q.offset   addresses_o - pointer   then
//   0      0              0              0, 16                   level 0 advances by 4 columns
//   1      4              0              4, 20                   level 1 advances, level 0 restarts
//   2      0              32             32, 48                  level 0 advances, the rows stay
//   3      4              32             36, 52                  the job ends
module npu_address_generator
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  bit          Matrix       = 1'b0,  // The stream belongs to the matrix engine.
  parameter  int unsigned ElementBytes = 1,
  parameter  int unsigned Rows         = 1,
  parameter  int unsigned Columns      = 1,
  parameter  int unsigned RowAxis      = AxisRow,
  parameter  int unsigned ColumnAxis   = AxisColumn,
  parameter  bit          Serial       = 1'b0,  // A block may take several beats.
  parameter  bit          Reads        = 1'b1,
  parameter  bit          Transposes   = 1'b0,
  parameter  bit          SharesRows   = 1'b0,  // A block whose rows are equal takes one beat.
  localparam int unsigned BlockBits    = $clog2(block_bytes(Columns * ElementBytes))
) (
  input  logic                 clk_i,
  input  logic                 rst_ni,

  input  shape_t               shape_i,
  input  stream_t              stream_i,

  input  logic                 step_i,
  output addr_t                addresses_o[Rows],
  output logic [BlockBits:0]   counts_o   [Rows],  // Each row's access has so many bytes.
  output logic [BlockBits-1:0] first_o,  // An access starts at this byte of the beat's row.
  output layout_t              layout_o,
  output logic                 same_o,  // The beat equals the one before, so it needs no access.
  output logic                 starts_beat_o,
  output logic                 ends_beat_o,
  output logic                 ends_job_o
);

  localparam int unsigned PieceColumns = Matrix || !Serial ? Columns : HandoverColumns;
  localparam bit Folds = RowAxis == AxisRow;
  localparam bit CutsRows = !Matrix && Serial && PieceColumns < BlockColumns;

  // The strides decide how the stream lies on the two axes. It is `flat` if one level spans both,
  // and `transposed` if memory holds it column by column. All rows of a `uniform`
  // stream are equal, and all columns of a `broadcast` one. A `whole` row takes one access.
  shape_t shape;
  size_t size;
  addr_t element, row_stride, column_stride;
  level_t row_level;
  logic folds, flat, transposed, uniform, broadcast, whole;

  // This one-hot multiplexer gives 0 for "no level".
  function automatic addr_t entry(addr_t [Levels-1:0] entries, level_t level);
    addr_t found = '0;
    for (int l = 0; l < Levels; l++) found |= entries[l] & {AddrBits{level == level_t'(l)}};
    return found;
  endfunction

  always_comb begin
    shape        = shape_i;
    shape.blocks = Matrix || Serial && shape_i.blocks;
    if (!Matrix) {shape.levels, shape.bounds} = {stream_i.levels, stream_i.bounds};
  end

  always_comb begin
    size          = stream_i.size & {ElementBytes > 2, ElementBytes > 1};
    element       = addr_t'(1) << size;
    folds         = Folds && stream_i.fold_count != '0;
    row_level     = shape.spread[RowAxis];
    row_stride    = entry(stream_i.strides, row_level);
    column_stride = entry(stream_i.strides, shape.spread[ColumnAxis]);
    flat          = is_flat(shape.blocks, row_level, shape.spread[ColumnAxis]);
    transposed    = Transposes && !folds && (row_stride == element || row_stride == '0) &&
                    column_stride != element && column_stride != '0;
    if (transposed) begin
      row_level = shape.spread[ColumnAxis];
      {row_stride, column_stride} = {column_stride, row_stride};
    end
    if (flat) row_stride = column_stride * addr_t'(Columns);
    uniform   = SharesRows && !folds && row_stride == '0;
    broadcast = Reads && column_stride == '0;
    whole     = Columns == 1 || broadcast || column_stride == element;
  end

  assign layout_o = '{size: size, broadcast: broadcast, transposed: transposed, uniform: uniform};

  // Each counter advances when the one inside it ends: element, repeat, piece, step of the nest.
  bound_t repeats_q, repeats_d;
  logic last_repeat, ends_row, last_piece, next_beat, next_piece, next_step;
  position_t position;
  count_t column_q, column_d, rows, columns, counts[Rows], piece_row, piece_column;

  assign starts_beat_o = column_q == '0;
  assign ends_beat_o   = whole || same_o || column_q + 1'b1 == counts[0];
  assign last_repeat   = Matrix || !Reads || repeats_q == stream_i.repeat_less_one;
  assign next_beat     = step_i && ends_beat_o;
  assign next_piece    = next_beat && last_repeat;
  assign next_step     = next_piece && last_piece;
  assign ends_job_o    = ends_beat_o && last_repeat && last_piece && position.ends_job;

  npu_loop_nest u_nest (
    .clk_i,
    .rst_ni,
    .shape_i   (shape),
    .step_i    (next_step),
    .position_o(position)
  );

  assign rows    = transposed ? position.counts[ColumnAxis] : position.counts[RowAxis];
  assign columns = transposed ? position.counts[RowAxis] : position.counts[ColumnAxis];

  npu_pieces #(
    .Rows        (Rows),
    .Columns     (Columns),
    .PieceColumns(PieceColumns),
    .Serial      (Serial)
  ) u_pieces (
    .clk_i,
    .rst_ni,
    .blocks_i  (shape.blocks),
    .flat_i    (flat),
    .rows_i    (uniform ? count_t'(1) : rows),
    .columns_i (columns),
    .step_i    (next_piece),
    .row_o     (piece_row),
    .column_o  (piece_column),
    .counts_o  (counts),
    .ends_row_o(ends_row),
    .last_o    (last_piece)
  );

  assign first_o = BlockBits'(column_q) << size;

  for (genvar r = 0; r < Rows; r++) begin : gen_count
    assign counts_o[r] =
        (BlockBits + 1)'(whole && !broadcast ? counts[r] : count_t'(counts[r] > column_q)) << size;
  end

  // A beat's first row lies at this place. Each further row is a stride on, or more at a fold.
  typedef struct packed {
    bound_t phase;  // So many rows have passed since the last fold.
    addr_t  offset;
  } row_place_t;

  addr_t [Levels-1:0] offsets_q, offsets_d;  // Entry l sums the offsets of levels l and above.
  addr_t inner_offset_q, inner_offset_d;  // This counts from the first interleaved step.
  addr_t piece_offset_q, piece_offset_d, element_offset_q, element_offset_d, origin, next_offset;
  row_place_t row_q, row_d, next_row;
  row_place_t group_row_q, group_row_d;  // This keeps `row_q` of the first interleaved step.
  bound_t next_phase;
  logic [Rows-1:0] wraps;

  npu_fold #(
    .Rows(Rows)
  ) u_fold (
    .count_i(Folds ? stream_i.fold_count : '0),
    .phase_i(Folds ? row_q.phase : '0),
    .wraps_o(wraps),
    .phase_o(next_phase)
  );

  assign origin = stream_i.pointer + offsets_q[0] + inner_offset_q + piece_offset_q +
                  element_offset_q;

  always_comb begin
    automatic addr_t address = origin + row_q.offset;
    automatic addr_t skipping = row_stride + stream_i.fold_skip;
    for (int r = 0; r < Rows; r++) begin
      addresses_o[r] = address;
      address += wraps[r] ? skipping : row_stride;
    end
    next_offset = Rows == 1 ? row_q.offset + (wraps[0] ? skipping : row_stride) : address - origin;
  end

  assign next_row = '{phase: next_phase, offset: next_offset};

  // Within a step of the nest, each counter either advances or returns to 0.
  always_comb begin
    {column_d, element_offset_d} = {column_q + 1'b1, element_offset_q + column_stride};
    if (ends_beat_o) {column_d, element_offset_d} = '0;

    {repeats_d, piece_offset_d} = {repeats_q, piece_offset_q};
    if (next_beat) repeats_d = last_repeat ? '0 : repeats_q + 1'b1;
    if (next_piece) piece_offset_d = piece_offset_q + column_stride * addr_t'(PieceColumns);
    if (next_piece && (ends_row || !CutsRows)) piece_offset_d = '0;
  end

  // At the next step, `position.level` moves on by `advance`, unless `row_q` does that for it.
  logic on_rows;
  addr_t stride, advance, group_offset, level_offset;

  assign on_rows      = position.level == row_level && !position.ends_job;
  assign stride       = entry(stream_i.strides, position.level);
  assign advance      = on_rows ? '0 : stride * addr_t'(position.width);
  assign group_offset = advance + (position.level == shape.interleave_level ? inner_offset_q : '0);
  assign level_offset = position.ends_job ? '0 : group_offset + entry(offsets_q, position.level);

  always_comb begin
    {offsets_d, inner_offset_d} = {offsets_q, inner_offset_q};
    if (next_step && position.inner) begin
      // The next step is interleaved with this one, so the levels keep the group's start.
      inner_offset_d = group_offset;
    end else if (next_step) begin
      // A level advances, and the levels inside it start again from its new offset.
      inner_offset_d = '0;
      for (int l = 0; l < Levels; l++) begin
        if (level_t'(l) <= position.level) offsets_d[l] = level_offset;
      end
    end
  end

  always_comb begin
    {row_d, group_row_d} = {next_piece && ends_row ? next_row : row_q, group_row_q};
    if (next_step && on_rows) begin
      // The rows' level advances: the rows go on from where the last piece ended.
      if (!position.inner) group_row_d = next_row;
    end else if (next_step && !position.inner && position.level >= row_level) begin
      // A level outside the rows advances, or the job ends: the rows start again.
      {row_d, group_row_d} = '0;
    end else if (next_step) begin
      // A level inside the rows advances: the same rows are walked once more.
      row_d = group_row_q;
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {column_q, repeats_q, row_q, group_row_q} <= '0;
      {offsets_q, inner_offset_q, piece_offset_q, element_offset_q} <= '0;
    end else if (step_i) begin
      {column_q, repeats_q, row_q, group_row_q} <= {column_d, repeats_d, row_d, group_row_d};
      {offsets_q, inner_offset_q} <= {offsets_d, inner_offset_d};
      {piece_offset_q, element_offset_q} <= {piece_offset_d, element_offset_d};
    end
  end

  // These fields fix every address and count of a beat, so a beat that repeats them needs no read.
  typedef struct packed {
    count_t rows;
    count_t columns;
    bound_t phase;
    addr_t  address;
  } signature_t;

  function automatic count_t at_most(count_t count, int unsigned limit);
    return 32'(count) < limit ? count : count_t'(limit);
  endfunction

  signature_t signature, previous_q;
  logic has_previous_q;

  assign signature = '{
    rows: at_most(rows - piece_row, Rows),
    columns: at_most(columns - piece_column, Rows * Columns),
    phase: Rows > 1 && Folds ? row_q.phase : '0,
    address: addresses_o[0]
  };
  assign same_o = Reads && starts_beat_o && has_previous_q && signature == previous_q;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) has_previous_q <= 1'b0;
    else if (step_i) has_previous_q <= !ends_job_o;
  end

  always_ff @(posedge clk_i) if (step_i && starts_beat_o) previous_q <= signature;

  logic unused;
  assign unused = ^{stream_i, position};

endmodule
