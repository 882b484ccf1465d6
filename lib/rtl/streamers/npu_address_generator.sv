// Walks one stream's loop nest, and gives each beat as accesses for `Rows` rows of up to `Columns`
// elements: one if a row's elements touch, else one for each element.
//
// It is a pipeline, which fills while a job still waits for its flags:
//
//   count   The loop nest finds the next step. A job's first step also decodes its stream.
//   cut     The step is cut into pieces (one, unless `Serial`), a piece is repeated as so many
//           beats, and a beat takes one access or one for each element. Each of these counters
//           keeps an offset, and their sum is the first row's address.
//   spread  Every other row has its address by now, and the rows between follow from those.
//
// For example, 2 x 4 lanes walk 4 x 8 bytes of a matrix whose rows are 16 bytes apart. Level 0 is
// on the columns, and level 1 on the rows:
//
//   step   addresses_o - pointer   then
//   0      0, 16                   level 0 advances by 4 columns
//   1      4, 20                   level 1 advances by 2 rows, and level 0 restarts
//   2      32, 48                  level 0 advances
//   3      36, 52                  the job ends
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

  // These ports follow the job that is being counted.
  input  cursor_t              job_i,
  input  logic                 armed_i,  // Its stream has steps left.
  input  logic                 released_i,
  input  shape_t               shape_i,
  input  stream_t              stream_i,  // This holds still from the job's start until `copied_o`.
  output logic                 copied_o,
  output logic                 counted_o,

  output logic                 valid_o,
  input  logic                 ready_i,
  output addr_t                addresses_o[Rows],
  output logic [BlockBits:0]   counts_o   [Rows],  // Each row's access has so many bytes.
  output logic [BlockBits-1:0] first_o,  // An access starts at this byte of the beat's row.
  output beat_info_t           info_o
);

  localparam int unsigned PieceColumns = Matrix || !Serial ? Columns : HandoverColumns;
  localparam bit CutsRows = !Matrix && Serial && PieceColumns < BlockColumns;
  localparam bit Spreads = Pipelined != 0 && (Rows > 1 || !Reads);

  ///////////
  // Count //
  ///////////

  shape_t shape;
  position_t position;
  spacing_t spacing;
  bound_t [Levels-1:0] bounds_q;
  level_t levels_q;
  levels_t on_rows, on_columns;
  logic count, cutting_q, next_step, between_jobs;

  assign count     = armed_i && (!cutting_q || next_step);
  assign copied_o  = count && between_jobs;
  assign counted_o = count && position.ends_job;

  // The bounds follow the staging registers between jobs, so they are ready for the first step.
  always_ff @(posedge clk_i) begin
    if (!armed_i || counted_o) {levels_q, bounds_q} <= {stream_i.levels, stream_i.bounds};
  end

  always_comb begin
    shape        = shape_i;
    shape.blocks = Matrix || Serial && shape_i.blocks;
    if (!Matrix) {shape.levels, shape.bounds} = {levels_q, bounds_q};
  end

  assign on_rows    = level_mask(shape.spread[RowAxis]);
  assign on_columns = level_mask(shape.spread[ColumnAxis]);

  npu_loop_nest u_nest (
    .clk_i,
    .rst_ni,
    .shape_i   (shape),
    .step_i    (count),
    .position_o(position)
  );

  npu_stream_layout #(
    .ElementBytes(ElementBytes),
    .Columns     (Columns),
    .Reads       (Reads),
    .Transposes  (Transposes),
    .SharesRows  (SharesRows)
  ) u_layout (
    .stream_i,
    .blocks_i      (shape.blocks),
    .row_level_i   (shape.spread[RowAxis]),
    .column_level_i(shape.spread[ColumnAxis]),
    .spacing_o     (spacing)
  );

  // Synthesis drops the fields of these registers that a streamer does not use.
  cursor_t job_q;
  stream_t stream_q;
  spacing_t spacing_q;
  position_t position_q;
  logic on_rows_q, past_rows_q, interleaved_q, moves_rows_q, moves_columns_q, odd_q, released_q;

  always_ff @(posedge clk_i) begin
    if (copied_o) {job_q, stream_q, spacing_q} <= {job_i, stream_i, spacing};
    if (count) begin
      position_q      <= position;
      on_rows_q       <= (position.advances & on_rows) != '0;
      past_rows_q     <= !position.inner && position.advances >> shape.spread[RowAxis] != '0;
      interleaved_q   <= (position.advances & level_mask(shape.interleave_level)) != '0;
      moves_rows_q    <= (position.moves & on_rows) != '0;
      moves_columns_q <= (position.moves & on_columns) != '0;
      if (between_jobs || position_q.moves[0]) begin
        odd_q <= !between_jobs && position_q.advances[0] && !odd_q;
      end
    end
    released_q <= released_i || released_q && !copied_o;
  end

  /////////
  // Cut //
  /////////

  // Each counter advances when the one inside it ends: element, repeat, piece, step of the nest.
  layout_t layout;
  bound_t repeats_q;
  count_t column_q, rows, columns, counts[Rows], piece_row, piece_column;
  logic same_q, same, cut, ends_beat, last_repeat, ends_row, last_piece, next_beat, next_piece;

  assign layout       = spacing_q.layout;
  assign between_jobs = !cutting_q || position_q.ends_job;
  assign ends_beat    = spacing_q.whole || same_q || column_q + 1'b1 == counts[0];
  assign last_repeat  = Matrix || !Reads || repeats_q == stream_q.repeat_less_one;
  assign next_beat    = cut && ends_beat;
  assign next_piece   = next_beat && last_repeat;
  assign next_step    = next_piece && last_piece;

  assign rows    = layout.transposed ? position_q.counts[ColumnAxis] : position_q.counts[RowAxis];
  assign columns = layout.transposed ? position_q.counts[RowAxis] : position_q.counts[ColumnAxis];

  npu_pieces #(
    .Rows        (Rows),
    .Columns     (Columns),
    .PieceColumns(PieceColumns),
    .Serial      (Serial)
  ) u_pieces (
    .clk_i,
    .rst_ni,
    .blocks_i  (spacing_q.blocks),
    .flat_i    (spacing_q.flat),
    .rows_i    (layout.uniform ? count_t'(1) : rows),
    .columns_i (columns),
    .step_i    (next_piece),
    .row_o     (piece_row),
    .column_o  (piece_column),
    .counts_o  (counts),
    .ends_row_o(ends_row),
    .last_o    (last_piece)
  );

  logic [Rows:0][$clog2(Rows+1)-1:0] skips;

  if (RowAxis == AxisRow) begin : gen_fold
    npu_fold #(
      .Rows(Rows)
    ) u_fold (
      .clk_i,
      .step_i      (copied_o || next_piece && ends_row),
      .starts_job_i(!cutting_q || position_q.ends_job && last_piece),
      .advances_i  (!last_piece || on_rows_q),
      .restarts_i  (past_rows_q),
      .marks_i     (last_piece && past_rows_q),
      .count_i     (stream_i.fold_count),
      .skips_o     (skips)
    );
  end else begin : gen_no_fold
    logic unused;
    assign skips  = '0;
    assign unused = past_rows_q;
  end

  // A serial stream has walked a step's rows piece by piece, so it knows how far they advance.
  addr_t group, inner, origin, skipped, next_rows;
  addr_t rows_offset_q, columns_offset_q, element_offset_q;

  assign skipped   = stream_q.fold_skip * (Serial || on_rows_q ? addr_t'(skips[Rows]) : '0);
  assign next_rows = rows_offset_q + spacing_q.row_stride * addr_t'(Rows) + skipped;
  assign origin    = group + inner + (Serial ? rows_offset_q : '0) +
                     (CutsRows ? columns_offset_q : '0) + (Columns > 1 ? element_offset_q : '0);

  npu_offsets #(
    .Blocks(Matrix || Serial),
    .Beats (!Matrix)
  ) u_offsets (
    .clk_i,
    .step_i       (count),
    .starts_job_i (between_jobs),
    .pointer_i    (stream_i.pointer),
    .strides_i    (stream_q.strides),
    .advances_i   (position_q.advances),
    .width_i      (Serial && on_rows_q ? '0 : position_q.width),
    .extra_i      (!Serial ? skipped : on_rows_q ? next_rows : '0),
    .inner_i      (position_q.inner),
    .interleaved_i(interleaved_q),
    .group_o      (group),
    .inner_o      (inner)
  );

  always_ff @(posedge clk_i) begin
    if (count) begin
      {rows_offset_q, columns_offset_q, element_offset_q, repeats_q} <= '0;
    end else if (cut) begin
      element_offset_q <= ends_beat ? '0 : element_offset_q + spacing_q.column_stride;
      if (next_beat) repeats_q <= last_repeat ? '0 : repeats_q + 1'b1;
      if (next_piece && ends_row) {rows_offset_q, columns_offset_q} <= {next_rows, addr_t'(0)};
      else if (next_piece) begin
        columns_offset_q <= columns_offset_q + spacing_q.column_stride * addr_t'(PieceColumns);
      end
    end
  end

  // The next beat is the same as this one if every counter that changes has a stride of 0. If this
  // beat leaves out some rows, though, other rows must be read.
  always_comb begin
    automatic logic rows_differ = Serial && spacing_q.row_stride != '0 || spacing_q.folds ||
        Rows > 1 && counts[Rows-1] == '0;
    automatic logic moves_rows = !last_piece || piece_row != '0 ||
        (layout.transposed ? moves_columns_q : moves_rows_q);

    same = layout.broadcast || ends_row && piece_column == '0;
    if (ends_row && moves_rows && rows_differ) same = 1'b0;
    if (last_piece && position_q.ends_job) same = 1'b0;
    for (int l = 0; l < Levels; l++) begin
      if (last_piece && position_q.moves[l] && stream_q.strides[l] != '0) same = 1'b0;
    end
    same = Reads && (same || !last_repeat);
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {cutting_q, same_q, column_q} <= '0;
    end else begin
      cutting_q <= count || cutting_q && !next_step;
      if (cut) column_q <= ends_beat ? '0 : column_q + 1'b1;
      if (next_beat) same_q <= same;
    end
  end

  ////////////
  // Spread //
  ////////////

  typedef struct packed {
    beat_info_t                   info;
    logic [BlockBits-1:0]         first;
    logic [Rows-1:0][BlockBits:0] counts;
    logic [Rows-1:0]              skips;  // A fold skips after this row.
    addr_t [1:0]                  strides;  // Rows are so far apart, without and with a skip.
    addr_t [(Rows-1)/2:0]         evens;
  } access_t;

  access_t access, spread;
  logic released;

  assign released = released_q || released_i;

  always_comb begin
    access.info = '{
      job: job_q,
      layout: layout,
      odd: odd_q,
      ends_beat: ends_beat,
      same: same_q,
      last_use: !same
    };
    access.first   = BlockBits'(column_q) << layout.size;
    access.strides = {spacing_q.row_stride + stream_q.fold_skip, spacing_q.row_stride};
    for (int r = 0; r < Rows; r++) begin
      access.skips[r] = skips[r+1][0] != skips[r][0];
      access.counts[r] = (BlockBits + 1)'(spacing_q.whole && !layout.broadcast ?
          counts[r] : count_t'(counts[r] > column_q)) << layout.size;
    end
    for (int r = 0; r < Rows; r += 2) begin
      access.evens[r/2] =
          origin + spacing_q.row_stride * addr_t'(r) + stream_q.fold_skip * addr_t'(skips[r]);
    end
  end

  if (Spreads) begin : gen_register
    logic full_q, allowed_q;

    assign valid_o = full_q && (allowed_q || released_i);
    assign cut     = cutting_q && (!full_q || valid_o && ready_i);

    always_ff @(posedge clk_i or negedge rst_ni) begin
      if (!rst_ni) full_q <= 1'b0;
      else full_q <= cut || full_q && !(valid_o && ready_i);
    end

    always_ff @(posedge clk_i) begin
      allowed_q <= cut ? released : allowed_q || released_i;
      if (cut) spread <= access;
    end
  end else begin : gen_wires
    assign valid_o = cutting_q && released;
    assign cut     = valid_o && ready_i;
    assign spread  = access;
  end

  assign {info_o, first_o} = {spread.info, spread.first};

  for (genvar r = 0; r < Rows; r++) begin : gen_row
    assign addresses_o[r] =
        spread.evens[r/2] + (r % 2 == 0 ? '0 : spread.strides[spread.skips[r/2*2]]);
    assign counts_o[r] = spread.counts[r];
  end

  npu_handshake #(
    .Width($bits(spread))
  ) u_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(valid_o),
    .ready_i,
    .data_i (spread)
  );

  if (Transposes && (Serial || !Reads || Rows != Columns)) begin : gen_check
    $error("Only a reader of whole square blocks can transpose.");
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (next_step) job_has_no_gap : assert (position_q.ends_job || count);
      if (cut) element_is_in_the_row : assert (column_q < counts[0]);
    end
  end
`endif

  logic unused;
  assign unused = ^{stream_q, position_q, spread.skips};

endmodule
