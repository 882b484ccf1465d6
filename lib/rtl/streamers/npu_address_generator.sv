// Walks one stream's loop nest, and gives each beat as accesses for `Rows` rows of up to `Columns`
// elements: one if a row's elements touch, else one for each element.
//
// An address is the pointer plus an offset for the levels, one for the interleaved step, one for
// the piece's column, one for the element and one for the row. The level on the rows is kept apart
// from the others because it may fold. All offsets are 0 between jobs.
module npu_address_generator
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  bit          Matrix       = 1'b0,  // it serves the matrix engine
  parameter  int unsigned ElementBytes = 1,
  parameter  int unsigned Rows         = 1,
  parameter  int unsigned Columns      = 1,
  parameter  int unsigned RowAxis      = AxisRow,
  parameter  int unsigned ColumnAxis   = AxisColumn,
  parameter  bit          Serial       = 1'b0,  // a block may take several beats
  parameter  bit          Reads        = 1'b1,
  parameter  bit          Transposes   = 1'b0,
  parameter  bit          SharesRows   = 1'b0,  // a block whose rows are equal takes one beat
  localparam int unsigned BlockBits    = $clog2(block_bytes(Columns * ElementBytes))
) (
  input  logic                 clk_i,
  input  logic                 rst_ni,

  input  shape_t               shape_i,
  input  stream_t              stream_i,

  input  logic                 step_i,
  output addr_t                addresses_o[Rows],
  output logic [BlockBits:0]   counts_o   [Rows],  // of bytes
  output logic [BlockBits-1:0] first_o,  // the byte of the row that they start at
  output layout_t              layout_o,
  output logic                 same_o,  // the beat equals the one before it, and needs no access
  output logic                 starts_beat_o,
  output logic                 ends_beat_o,
  output logic                 ends_job_o
);

  localparam int unsigned PieceColumns = Matrix || !Serial ? Columns : HandoverColumns;
  localparam bit Folds = RowAxis == AxisRow;
  localparam bit CutsRows = !Matrix && Serial && PieceColumns < BlockColumns;

  // How the stream lies along the two axes.
  shape_t shape;
  size_t size;
  addr_t element, row_stride, column_stride;
  level_t row_level;
  logic folds, flat, transposed, uniform, broadcast, whole;

  function automatic addr_t stride_of(level_t level);
    addr_t stride = '0;
    for (int l = 0; l < Levels; l++) begin
      stride |= stream_i.strides[l] & {AddrBits{level == level_t'(l)}};
    end
    return stride;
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
    row_stride    = stride_of(row_level);
    column_stride = stride_of(shape.spread[ColumnAxis]);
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

  // Elements within repeats within pieces within the nest.
  bound_t repeats_q;
  logic last_repeat, ends_row, last_piece, next_beat, next_piece, next_step;
  position_t position;
  count_t column_q, rows, columns, counts[Rows], piece_row, piece_column;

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

  // The beat's rows.
  typedef struct packed {
    bound_t phase;  // rows since the last fold
    addr_t  offset;
  } row_place_t;

  addr_t [Levels-1:0] offsets_q;  // entry l: of levels l and above
  addr_t inner_offset_q, piece_offset_q, element_offset_q, origin, next_offset;
  row_place_t row_q, group_row_q, next_row;  // `group`: of the first interleaved step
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

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {column_q, repeats_q, row_q, group_row_q} <= '0;
      {offsets_q, inner_offset_q, piece_offset_q, element_offset_q} <= '0;
    end else if (step_i) begin
      column_q         <= ends_beat_o ? '0 : column_q + 1'b1;
      element_offset_q <= ends_beat_o ? '0 : element_offset_q + column_stride;

      if (next_beat) repeats_q <= last_repeat ? '0 : repeats_q + 1'b1;

      if (next_piece) begin
        piece_offset_q <= piece_offset_q + column_stride * addr_t'(PieceColumns);
        if (ends_row || !CutsRows) piece_offset_q <= '0;
        if (ends_row) row_q <= next_row;
      end

      if (next_step) begin
        automatic logic on_rows = position.level == row_level && !position.ends_job;
        automatic addr_t moved = on_rows ? '0 : stride_of(position.level) * addr_t'(position.width);
        automatic addr_t outer = '0;

        if (position.level == shape.interleave_level) moved += inner_offset_q;
        inner_offset_q <= position.inner ? moved : '0;
        if (!position.inner) begin
          for (int l = 0; l < Levels; l++) begin
            outer |= offsets_q[l] & {AddrBits{position.level == level_t'(l)}};
          end
          moved = position.ends_job ? '0 : moved + outer;
          for (int l = 0; l < Levels; l++) if (level_t'(l) <= position.level) offsets_q[l] <= moved;
        end

        if (on_rows) begin
          if (!position.inner) group_row_q <= next_row;
        end else if (!position.inner && position.level >= row_level) begin
          {row_q, group_row_q} <= '0;
        end else begin
          row_q <= group_row_q;
        end
      end
    end
  end

  // These fields fix every address and count of a beat.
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
