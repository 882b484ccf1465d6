// Walks one stream's loop nest, and gives each beat as `Rows` rows of up to `Columns` elements.
//
// An address is the pointer plus an offset for the levels, one for the interleaved step, one for
// the piece's column and one for the row. The level on the rows is kept apart from the others
// because it may fold. All offsets are 0 between jobs.
module npu_address_generator
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Rows         = 1,
  parameter int unsigned Columns      = 1,
  parameter int unsigned PieceColumns = Columns,
  parameter int unsigned RowAxis      = AxisRow,
  parameter int unsigned ColumnAxis   = AxisColumn,
  parameter bit          Serial       = 1'b0,  // a block may take several beats
  parameter bit          Reads        = 1'b1,
  parameter bit          Transposes   = 1'b0,
  parameter bit          SharesRows   = 1'b0   // a block whose rows are equal takes one beat
) (
  input  logic    clk_i,
  input  logic    rst_ni,

  input  shape_t  shape_i,
  input  stream_t stream_i,

  input  logic    step_i,
  output row_t    rows_o[Rows],
  output layout_t layout_o,
  output logic    same_o,  // as the beat before it in this job
  output logic    ends_job_o
);

  typedef struct packed {
    bound_t phase;  // rows since the last fold
    addr_t  offset;
  } row_place_t;

  // How the stream lies along the two axes.
  addr_t strides[Levels+1];
  addr_t element, row_stride, column_stride;
  level_t row_level, column_level;
  logic folds, flat, transposed, uniform, broadcast;

  always_comb begin
    for (int l = 0; l < Levels; l++) strides[l] = stream_i.strides[l];
    strides[Levels] = '0;
  end

  always_comb begin
    element       = addr_t'(1) << stream_i.size;
    folds         = RowAxis == AxisRow && stream_i.fold_count != '0;
    row_level     = shape_i.spread[RowAxis];
    column_level  = shape_i.spread[ColumnAxis];
    row_stride    = strides[row_level];
    column_stride = strides[column_level];
    flat          = is_flat(shape_i.blocks, row_level, column_level);
    transposed    = Transposes && !folds && (row_stride == element || row_stride == '0) &&
                    column_stride != element && column_stride != '0;
    if (transposed) begin
      row_level     = shape_i.spread[ColumnAxis];
      {row_stride, column_stride} = {column_stride, row_stride};
    end
    if (flat) row_stride = column_stride * addr_t'(Columns);
    uniform   = SharesRows && !folds && row_stride == '0;
    broadcast = Reads && column_stride == '0;
  end

  assign layout_o = '{
    size: stream_i.size,
    broadcast: broadcast,
    transposed: transposed,
    uniform: uniform
  };

  // Repeats within pieces within the nest.
  bound_t repeats_q;
  logic last_repeat, ends_row, last_piece, next_piece, next_step;
  shape_t shape;
  position_t position;
  count_t rows, columns, counts[Rows], piece_row, piece_column;

  assign last_repeat = !Reads || repeats_q == stream_i.repeat_less_one;
  assign next_piece  = step_i && last_repeat;
  assign next_step   = next_piece && last_piece;
  assign ends_job_o  = last_repeat && last_piece && position.ends_job;

  always_comb begin
    shape = shape_i;
    shape.levels = stream_i.levels;
  end

  npu_loop_nest u_nest (
    .clk_i,
    .rst_ni,
    .shape_i   (shape),
    .bounds_i  (stream_i.bounds),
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
    .blocks_i  (shape_i.blocks),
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

  // The beat's rows.
  addr_t [Levels-1:0] offsets_q;  // entry l: of levels l and above
  addr_t inner_offset_q, column_offset_q, origin;
  row_place_t row_q, group_row_q, next_row;  // `group`: of the first interleaved step

  assign origin = stream_i.pointer + offsets_q[0] + inner_offset_q + column_offset_q;

  always_comb begin
    next_row = row_q;
    for (int r = 0; r < Rows; r++) begin
      automatic logic wraps = folds && next_row.phase == stream_i.fold_count - 1'b1;
      rows_o[r] = '{
        size: stream_i.size,
        count: broadcast ? count_t'(counts[r] != '0) : counts[r],
        gap: column_stride - element,
        address: origin + next_row.offset
      };
      next_row.offset += wraps ? row_stride + stream_i.fold_skip : row_stride;
      next_row.phase = wraps || !folds ? '0 : next_row.phase + 1'b1;
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {repeats_q, offsets_q, inner_offset_q, column_offset_q, row_q, group_row_q} <= '0;
    end else if (step_i) begin
      repeats_q <= last_repeat ? '0 : repeats_q + 1'b1;

      if (next_piece) begin
        column_offset_q <= ends_row ? '0 : column_offset_q + column_stride * addr_t'(PieceColumns);
        if (ends_row) row_q <= next_row;
      end

      if (next_step) begin
        automatic logic on_rows = position.level == row_level && !position.ends_job;
        automatic addr_t moved = on_rows ? '0 : strides[position.level] * addr_t'(position.width);

        if (position.level == shape_i.interleave_level) moved += inner_offset_q;
        inner_offset_q <= position.inner ? moved : '0;
        if (!position.inner) begin
          moved = position.ends_job ? '0 : moved + offsets_q[position.level];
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
    phase: row_q.phase,
    address: origin + row_q.offset
  };
  assign same_o = has_previous_q && signature == previous_q;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) has_previous_q <= 1'b0;
    else if (step_i) has_previous_q <= !ends_job_o;
  end

  always_ff @(posedge clk_i) if (step_i) previous_q <= signature;

  logic unused;
  assign unused = ^{stream_i.armed, position.slot, position.first, position.last, position.counts};

endmodule
