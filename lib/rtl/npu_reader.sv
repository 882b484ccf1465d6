// A read streamer: delivers beats of `Rows` x `Columns` elements, or the job's constant.
//
// Each row has its own port and FIFOs, so a row that loses a bank does not hold up the others.
// A beat that equals the one before it is not read again: a token for each beat says whether the
// rows' data is used for the last time.
module npu_reader
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Mover        = 0,
  parameter int unsigned ElementBytes = 1,  // of the widest in memory
  parameter int unsigned Bits         = 8,  // of an element, that the engine uses
  parameter int unsigned Rows         = 1,
  parameter int unsigned Columns      = 1,
  // As for npu_address_generator.
  parameter int unsigned PieceColumns = Columns,
  parameter int unsigned RowAxis      = AxisRow,
  parameter int unsigned ColumnAxis   = AxisColumn,
  parameter bit          Serial       = 1'b0,
  parameter bit          Transposes   = 1'b0,
  parameter bit          SharesRows   = 1'b0
) (
  input  logic     clk_i,
  input  logic     rst_ni,

  input  store_t   store_i,
  output faults_t  faults_o,
  output logic     staged_handover_o,
  input  logic     push_i,
  input  cursor_t  tail_i,

  // The job whose addresses are being made.
  input  logic     released_i,
  input  cursor_t  cursor_i,
  input  shape_t   shape_i,
  output logic     advance_o,

  // The job that the engine is on.
  input  cursor_t  engine_cursor_i,
  output route_t   route_o,
  output logic     valid_o,
  input  logic     ready_i,
  output logic [Rows*Columns-1:0][Bits-1:0] data_o,
  output logic     uniform_o,
  output logic     conflict_o,

  output request_t requests_o[Rows],
  input  banks_t   grants_i  [Rows],
  input  word_t    words_i   [Banks]
);

  localparam int unsigned Bytes = Columns * ElementBytes;

  typedef struct packed {
    logic    last_use;
    layout_t layout;
  } token_t;

  stream_t stream;

  npu_stream_registers #(
    .Mover       (Mover),
    .ElementBytes(ElementBytes)
  ) u_registers (
    .clk_i,
    .rst_ni,
    .store_i,
    .faults_o,
    .staged_handover_o,
    .push_i,
    .tail_i,
    .stream_cursor_i(cursor_i),
    .stream_o       (stream),
    .route_cursor_i (engine_cursor_i),
    .route_o
  );

  row_t rows[Rows];
  layout_t layout;
  logic step, same, ends_job;

  npu_address_generator #(
    .Rows        (Rows),
    .Columns     (Columns),
    .PieceColumns(PieceColumns),
    .RowAxis     (RowAxis),
    .ColumnAxis  (ColumnAxis),
    .Serial      (Serial),
    .Transposes  (Transposes),
    .SharesRows  (SharesRows)
  ) u_addresses (
    .clk_i,
    .rst_ni,
    .shape_i,
    .stream_i  (stream),
    .step_i    (step),
    .rows_o    (rows),
    .layout_o  (layout),
    .same_o    (same),
    .ends_job_o(ends_job)
  );

  // A beat's token waits until the next beat is known, which is sooner than its data arrives.
  logic waiting_q, ended_job_q, token_room, token_valid, take;
  layout_t layout_q;
  token_t token;
  logic [Rows-1:0] row_room, row_valid, row_conflict;

  assign step = released_i && stream.armed && token_room && (same || &row_room);
  assign advance_o = stream.armed ? step && ends_job : released_i;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {waiting_q, ended_job_q, layout_q} <= '0;
    end else if (step) begin
      {waiting_q, ended_job_q, layout_q} <= {1'b1, ends_job, layout};
    end else if (ended_job_q && token_room) begin
      {waiting_q, ended_job_q} <= '0;
    end
  end

  npu_fifo #(
    .Width($bits(token_t)),
    .Depth(8)
  ) u_tokens (
    .clk_i,
    .rst_ni,
    .valid_i(waiting_q && (step || ended_job_q)),
    .ready_o(token_room),
    .data_i ({ended_job_q || !same, layout_q}),
    .valid_o(token_valid),
    .ready_i(take),
    .data_o (token)
  );

  logic [8*Bytes-1:0] packed_rows[Rows];

  for (genvar r = 0; r < Rows; r++) begin : gen_row
    npu_reader_row #(
      .Columns(Columns),
      .Bytes  (Bytes)
    ) u_row (
      .clk_i,
      .rst_ni,
      .valid_i   (step && !same),
      .ready_o   (row_room[r]),
      .row_i     (rows[r]),
      .valid_o   (row_valid[r]),
      .ready_i   (take && token.last_use),
      .data_o    (packed_rows[r]),
      .conflict_o(row_conflict[r]),
      .request_o (requests_o[r]),
      .grant_i   (grants_i[r]),
      .words_i
    );
  end

  assign valid_o    = !route_o.memory || token_valid && &row_valid;
  assign take       = route_o.memory && valid_o && ready_i;
  assign uniform_o  = !route_o.memory || token.layout.uniform;
  assign conflict_o = |row_conflict;

  logic [Columns-1:0][Bits-1:0] elements[Rows];

  for (genvar r = 0; r < Rows; r++) begin : gen_unpack
    npu_unpack #(
      .Columns     (Columns),
      .ElementBytes(ElementBytes),
      .Bits        (Bits)
    ) u_unpack (
      .size_i     (token.layout.size),
      .broadcast_i(token.layout.broadcast),
      .bytes_i    (packed_rows[r]),
      .elements_o (elements[r])
    );
  end

  always_comb begin
    if (!route_o.memory) begin
      data_o = {(Rows * Columns) {route_o.constant[Bits-1:0]}};
    end else if (Transposes && token.layout.transposed) begin
      for (int r = 0; r < Rows; r++) begin
        for (int c = 0; c < Columns; c++) data_o[r*Columns+c] = elements[c%Rows][r%Columns];
      end
    end else begin
      for (int r = 0; r < Rows; r++) data_o[r*Columns+:Columns] = elements[r];
    end
  end

endmodule
