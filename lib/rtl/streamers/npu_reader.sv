// A read streamer: delivers beats of `Rows` x `Columns` elements, or the job's constant.
//
// Each row has its own FIFOs, so a row that loses a word does not hold up the others. A beat that
// equals the one before it is not read again: a token for each beat says whether the rows' data is
// used for the last time.
module npu_reader
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Mover        = 0,
  parameter int unsigned ElementBytes = 1,  // No element in memory is wider.
  parameter int unsigned Bits         = 8,  // The engine uses so many bits of an element.
  parameter int unsigned Rows         = 1,
  parameter int unsigned Columns      = 1,
  // The read port explains these.
  parameter int unsigned Shared       = RowTaps,
  parameter int unsigned Depth        = VectorReaderDepth,
  // The address generator explains these.
  parameter bit          Matrix       = 1'b0,
  parameter int unsigned RowAxis      = AxisRow,
  parameter int unsigned ColumnAxis   = AxisColumn,
  parameter bit          Serial       = 1'b0,
  parameter bit          Transposes   = 1'b0,
  parameter bit          SharesRows   = 1'b0
) (
  input  logic     clk_i,
  input  logic     rst_ni,

  input  store_t   store_i,
  output status_t  status_o,  // Only stall, conflict and faults are set.
  output logic     staged_handover_o,
  input  logic     push_i,
  input  cursor_t  tail_i,

  // These ports follow the job whose addresses are being made.
  input  logic     released_i,
  input  shape_t   shape_i,
  output logic     advance_o,

  // These ports follow the job that the engine is on.
  input  cursor_t  engine_cursor_i,
  output route_t   route_o,
  output logic     valid_o,
  input  logic     ready_i,
  output logic [Rows*Columns-1:0][Bits-1:0] data_o,
  output logic     uniform_o,

  output request_t request_o,
  input  banks_t   grant_i,
  input  word_t    words_i[Banks]
);

  localparam int unsigned Bytes = Columns * ElementBytes;
  localparam int unsigned BlockBits = $clog2(block_bytes(Bytes));

  typedef struct packed {
    logic    last_use;
    layout_t layout;
  } token_t;

  stream_t stream;
  faults_t faults;
  logic stall, conflict;

  assign status_o = '{stall: stall, conflict: conflict, faults: faults, default: '0};

  npu_stream_registers #(
    .Mover       (Mover),
    .ElementBytes(ElementBytes),
    .ConstantBits(Bits),
    .OwnBounds   (!Matrix),
    .Repeats     (!Matrix),
    .Folds       (RowAxis == AxisRow)
  ) u_registers (
    .clk_i,
    .rst_ni,
    .store_i,
    .stall_o       (stall),
    .faults_o      (faults),
    .staged_handover_o,
    .push_i,
    .tail_i,
    .stream_o      (stream),
    .advance_i     (advance_o),
    .route_cursor_i(engine_cursor_i),
    .route_o
  );

  addr_t next_addresses[Rows];
  logic [BlockBits:0] next_counts[Rows];
  logic [BlockBits-1:0] next_first;
  layout_t layout;
  logic step, same, starts_beat, next_ends_beat, ends_job;

  npu_address_generator #(
    .Matrix      (Matrix),
    .ElementBytes(ElementBytes),
    .Rows        (Rows),
    .Columns     (Columns),
    .RowAxis     (RowAxis),
    .ColumnAxis  (ColumnAxis),
    .Serial      (Serial),
    .Transposes  (Transposes),
    .SharesRows  (SharesRows)
  ) u_addresses (
    .clk_i,
    .rst_ni,
    .shape_i,
    .stream_i     (stream),
    .step_i       (step),
    .addresses_o  (next_addresses),
    .counts_o     (next_counts),
    .first_o      (next_first),
    .layout_o     (layout),
    .same_o       (same),
    .starts_beat_o(starts_beat),
    .ends_beat_o  (next_ends_beat),
    .ends_job_o   (ends_job)
  );

  // A token says whether the next beat differs, so it is queued once that beat is known. This
  // costs no time, because the data arrives later still.
  logic waiting_q, ended_job_q, token_room, token_valid, take;
  layout_t layout_q;
  token_t token;
  logic [Rows-1:0] row_room;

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
    .valid_i(waiting_q && (step && starts_beat || ended_job_q)),
    .ready_o(token_room),
    .data_i ({ended_job_q || !same, layout_q}),
    .valid_o(token_valid),
    .ready_i(take),
    .data_o (token)
  );

  logic [8*Bytes-1:0] packed_rows[Rows];
  logic has_rows;

  npu_read_port #(
    .Rows  (Rows),
    .Bytes (Bytes),
    .Shared(Shared),
    .Depth (Depth)
  ) u_port (
    .clk_i,
    .rst_ni,
    .valid_i    ({Rows{step && !same}}),
    .ready_o    (row_room),
    .addresses_i(next_addresses),
    .counts_i   (next_counts),
    .firsts_i   ('{default: next_first}),
    .ends_beat_i({Rows{next_ends_beat}}),
    .urgent_i   (1'b0),
    .conflict_o (conflict),
    .valid_o    (has_rows),
    .ready_i    (take && token.last_use),
    .data_o     (packed_rows),
    .request_o,
    .grant_i,
    .words_i
  );

  assign valid_o   = !route_o.memory || token_valid && has_rows;
  assign take      = route_o.memory && valid_o && ready_i;
  assign uniform_o = !route_o.memory || token.layout.uniform;

  logic [Columns-1:0][Bits-1:0] elements[Rows];

  // The job's constant enters where a broadcast element does, so a row needs one multiplexer.
  for (genvar r = 0; r < Rows; r++) begin : gen_unpack
    logic [Columns-1:0][Bits-1:0] unpacked;
    logic [Bits-1:0] shared;

    npu_unpack #(
      .Columns     (Columns),
      .ElementBytes(ElementBytes),
      .Bits        (Bits)
    ) u_unpack (
      .size_i    (token.layout.size),
      .bytes_i   (packed_rows[r]),
      .elements_o(unpacked)
    );

    assign shared = route_o.memory ? unpacked[0] : route_o.constant[Bits-1:0];
    assign elements[r] = token.layout.broadcast || !route_o.memory ? {Columns{shared}} : unpacked;
  end

  always_comb begin
    if (Transposes && token.layout.transposed) begin
      for (int r = 0; r < Rows; r++) begin
        for (int c = 0; c < Columns; c++) data_o[r*Columns+c] = elements[c%Rows][r%Columns];
      end
    end else begin
      for (int r = 0; r < Rows; r++) data_o[r*Columns+:Columns] = elements[r];
    end
  end

endmodule
