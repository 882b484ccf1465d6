// A read streamer: delivers beats of `Rows` x `Columns` elements, or the job's constant.
//
// A beat that equals the one before it is not read again: a token for each beat says whether the
// rows' data is used for the last time.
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
  localparam int unsigned Tokens = 8;

  stream_t stream;
  cursor_t job;
  faults_t faults;
  logic armed, copied, counted, stall, conflict;

  assign status_o = '{stall: stall, conflict: conflict, faults: faults, default: '0};

  npu_stream_registers #(
    .Mover       (Mover),
    .ElementBytes(ElementBytes),
    .ConstantBits(Bits),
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
    .released_i,
    .empty_i       (shape_i.empty),
    .advance_o,
    .job_o         (job),
    .armed_o       (armed),
    .stream_o      (stream),
    .copied_i      (copied),
    .counted_i     (counted),
    .route_cursor_i(engine_cursor_i),
    .route_o
  );

  addr_t addresses[Rows];
  logic [BlockBits:0] counts[Rows];
  logic [BlockBits-1:0] first, firsts[Rows];
  logic [Rows-1:0] row_room;
  beat_info_t info;
  logic has_access, room, token_room, step;

  assign room   = token_room && (info.same || &row_room);
  assign step   = has_access && room;
  assign firsts = '{default: first};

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
    .job_i      (job),
    .armed_i    (armed),
    .released_i,
    .shape_i,
    .stream_i   (stream),
    .copied_o   (copied),
    .counted_o  (counted),
    .valid_o    (has_access),
    .ready_i    (room),
    .addresses_o(addresses),
    .counts_o   (counts),
    .first_o    (first),
    .info_o     (info)
  );

  layout_t layouts_q[EngineQueueDepth], layout;
  logic has_token, odd, last_use, take;

  always_ff @(posedge clk_i) if (has_access) layouts_q[info.job] <= info.layout;

  assign layout = layouts_q[engine_cursor_i];

  npu_fifo #(
    .Width(2),
    .Depth(Tokens)
  ) u_tokens (
    .clk_i,
    .rst_ni,
    .valid_i(step && info.ends_beat),
    .ready_o(token_room),
    .data_i ({info.odd && Nibbles[Mover] != 0, info.last_use}),
    .valid_o(has_token),
    .ready_i(take),
    .data_o ({odd, last_use})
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
    .valid_i    ({Rows{step && !info.same}}),
    .ready_o    (row_room),
    .addresses_i(addresses),
    .counts_i   (counts),
    .firsts_i   (firsts),
    .ends_beat_i({Rows{info.ends_beat}}),
    .urgent_i   (1'b0),
    .conflict_o (conflict),
    .valid_o    (has_rows),
    .ready_i    (take && last_use),
    .data_o     (packed_rows),
    .request_o,
    .grant_i,
    .words_i
  );

  assign valid_o   = !route_o.memory || has_token && has_rows;
  assign take      = route_o.memory && valid_o && ready_i;
  assign uniform_o = !route_o.memory || layout.uniform;

  logic [Columns-1:0][Bits-1:0] elements[Rows];

  // The job's constant enters where a broadcast element does, so a row needs one multiplexer.
  for (genvar r = 0; r < Rows; r++) begin : gen_unpack
    logic [8*Bytes-1:0] bytes;
    logic [Columns-1:0][Bits-1:0] unpacked;
    logic [Bits-1:0] shared;

    always_comb begin
      bytes = packed_rows[r];
      for (int c = 0; c < Columns; c++) begin
        if (Nibbles[Mover] != 0 && layout.nibbles) begin
          bytes[8*c+:8] = 8'(odd ? packed_rows[r][8*c+4+:4] : packed_rows[r][8*c+:4]);
        end
      end
    end

    npu_unpack #(
      .Columns     (Columns),
      .ElementBytes(ElementBytes),
      .Bits        (Bits)
    ) u_unpack (
      .size_i    (layout.size),
      .bytes_i   (bytes),
      .elements_o(unpacked)
    );

    assign shared = route_o.memory ? unpacked[0] : route_o.constant[Bits-1:0];
    assign elements[r] = layout.broadcast || !route_o.memory ? {Columns{shared}} : unpacked;
  end

  always_comb begin
    if (Transposes && layout.transposed) begin
      for (int r = 0; r < Rows; r++) begin
        for (int c = 0; c < Columns; c++) data_o[r*Columns+c] = elements[c%Rows][r%Columns];
      end
    end else begin
      for (int r = 0; r < Rows; r++) data_o[r*Columns+:Columns] = elements[r];
    end
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (step && info.same) same_beat_needs_no_access : assert (info.ends_beat && first == '0);
    end
  end
`endif

endmodule
