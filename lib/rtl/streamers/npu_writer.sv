// A write streamer: takes beats of `Rows` x `Columns` elements, or drops them if it is not armed.
//
// Addresses run ahead of the data. A beat stays on offer until the port has taken all its accesses.
module npu_writer
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Mover        = 0,
  parameter int unsigned ElementBytes = 1,  // No element in memory is wider.
  parameter int unsigned Bits         = 8,  // The engine uses so many bits of an element.
  parameter int unsigned Rows         = 1,
  parameter int unsigned Columns      = 1,
  // The address generator explains these.
  parameter bit          Matrix       = 1'b0,
  parameter bit          Serial       = 1'b0
) (
  input  logic     clk_i,
  input  logic     rst_ni,

  input  store_t   store_i,
  output status_t  status_o,  // Only stall, conflict and faults are set.
  input  logic     push_i,
  input  cursor_t  tail_i,

  // These ports follow the job whose addresses are being made.
  input  logic     released_i,
  input  cursor_t  cursor_i,
  input  shape_t   shape_i,
  output logic     advance_o,

  // These ports follow the job whose results the engine is giving.
  input  cursor_t  engine_cursor_i,
  output logic     handover_o,
  input  logic     valid_i,
  output logic     ready_o,
  input  logic [Rows*Columns-1:0][Bits-1:0] data_i,

  // These ports follow the oldest job.
  input  cursor_t  head_i,
  output logic     landed_o,  // All that the writer has taken of it is written.

  output request_t request_o,
  input  banks_t   grant_i,
  output write_t   write_o
);

  localparam int unsigned Bytes = Columns * ElementBytes;
  localparam int unsigned BlockBits = $clog2(block_bytes(Bytes));

  stream_t stream;
  cursor_t job;
  route_t route;
  faults_t faults;
  logic armed, copied, counted, stall, conflict, unused_staged_handover;

  assign status_o   = '{stall: stall, conflict: conflict, faults: faults, default: '0};
  assign handover_o = route.handover;

  npu_stream_registers #(
    .Mover       (Mover),
    .ElementBytes(ElementBytes),
    .Repeats     (1'b0)
  ) u_registers (
    .clk_i,
    .rst_ni,
    .store_i,
    .stall_o          (stall),
    .faults_o         (faults),
    .staged_handover_o(unused_staged_handover),
    .push_i,
    .tail_i,
    .released_i,
    .empty_i          (shape_i.empty),
    .advance_o,
    .job_o            (job),
    .armed_o          (armed),
    .stream_o         (stream),
    .copied_i         (copied),
    .counted_i        (counted),
    .route_cursor_i   (engine_cursor_i),
    .route_o          (route)
  );

  addr_t addresses[Rows];
  logic [BlockBits:0] counts[Rows];
  logic [BlockBits-1:0] first;
  beat_info_t info;
  logic has_access, has_data, room;

  assign has_data = valid_i && route.memory;
  assign ready_o  = !route.memory || has_access && info.ends_beat && room;

  npu_address_generator #(
    .Matrix      (Matrix),
    .ElementBytes(ElementBytes),
    .Rows        (Rows),
    .Columns     (Columns),
    .Serial      (Serial),
    .Reads       (1'b0)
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
    .ready_i    (has_data && room),
    .addresses_o(addresses),
    .counts_o   (counts),
    .first_o    (first),
    .info_o     (info)
  );

  logic [8*Bytes-1:0] packed_rows[Rows];

  for (genvar r = 0; r < Rows; r++) begin : gen_row
    npu_pack #(
      .Columns     (Columns),
      .ElementBytes(ElementBytes),
      .Bits        (Bits)
    ) u_pack (
      .size_i    (info.layout.size),
      .elements_i(data_i[r*Columns+:Columns]),
      .bytes_o   (packed_rows[r])
    );
  end

  logic [EngineQueueDepth-1:0] pending, unused_written, unused_tag;

  npu_write_port #(
    .Rows   (Rows),
    .Bytes  (Bytes),
    .TagBits(EngineQueueDepth)
  ) u_port (
    .clk_i,
    .rst_ni,
    .valid_i    (has_access && has_data),
    .ready_o    (room),
    .addresses_i(addresses),
    .counts_i   (counts),
    .first_i    (first),
    .data_i     (packed_rows),
    .tag_i      (EngineQueueDepth'(1) << engine_cursor_i),
    .urgent_i   (1'b0),
    .conflict_o (conflict),
    .pending_o  (pending),
    .written_o  (unused_written),
    .tag_o      (unused_tag),
    .request_o,
    .grant_i,
    .write_o
  );

  assign landed_o = !pending[head_i];

  npu_handshake #(
    .Width($bits(data_i))
  ) u_handshake (
    .clk_i,
    .rst_ni,
    .valid_i,
    .ready_i(ready_o),
    .data_i
  );

  logic unused;
  assign unused = ^{route.feedback, route.constant, info, cursor_i};

endmodule
