// A write streamer: takes beats of `Rows` x `Columns` elements, or drops them if it is not armed.
//
// Addresses may run ahead, but only the oldest job writes, so jobs' writes land in order.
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
  output logic     landed_o,

  output request_t request_o,
  input  banks_t   grant_i,
  output write_t   write_o
);

  localparam int unsigned Bytes = Columns * ElementBytes;
  localparam int unsigned BlockBits = $clog2(block_bytes(Bytes));

  // A place holds one access for each row.
  typedef struct packed {
    cursor_t                      job;
    logic                         ends_job;
    logic                         ends_beat;
    size_t                        size;
    logic [BlockBits-1:0]         first;
    logic [Rows-1:0][BlockBits:0] counts;
    addr_t [Rows-1:0]             addresses;
  } place_t;

  stream_t stream;
  route_t route;
  faults_t faults;
  logic stall, unused_staged_handover;

  npu_stream_registers #(
    .Mover       (Mover),
    .ElementBytes(ElementBytes),
    .OwnBounds   (!Matrix),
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
    .stream_o         (stream),
    .advance_i        (advance_o),
    .route_cursor_i   (engine_cursor_i),
    .route_o          (route)
  );

  addr_t next_addresses[Rows], addresses[Rows];
  logic [BlockBits:0] next_counts[Rows], counts[Rows];
  logic [BlockBits-1:0] first;
  place_t next_place, place;
  layout_t layout;
  logic step, ends_beat, ends_job, place_room, place_valid, unused_same, unused_starts_beat;

  assign step = released_i && stream.armed && place_room;
  assign advance_o = stream.armed ? step && ends_job : released_i;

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
    .shape_i,
    .stream_i     (stream),
    .step_i       (step),
    .addresses_o  (next_addresses),
    .counts_o     (next_counts),
    .first_o      (first),
    .layout_o     (layout),
    .same_o       (unused_same),
    .starts_beat_o(unused_starts_beat),
    .ends_beat_o  (ends_beat),
    .ends_job_o   (ends_job)
  );

  always_comb begin
    next_place = '{
      job: cursor_i,
      ends_job: ends_job,
      ends_beat: ends_beat,
      size: layout.size,
      first: first,
      default: '0
    };
    for (int r = 0; r < Rows; r++) begin
      {next_place.addresses[r], next_place.counts[r]} = {next_addresses[r], next_counts[r]};
    end
  end

  logic [Rows*Columns-1:0][Bits-1:0] data;
  logic data_room, data_valid, active, port_room, written, conflict;
  logic [EngineQueueDepth-1:0] pending, unused_tag, unused_written;

  npu_fifo #(
    .Width($bits(place_t))
  ) u_places (
    .clk_i,
    .rst_ni,
    .valid_i(step),
    .ready_o(place_room),
    .data_i (next_place),
    .valid_o(place_valid),
    .ready_i(written),
    .data_o (place)
  );

  npu_fifo #(
    .Width(Rows * Columns * Bits)
  ) u_data (
    .clk_i,
    .rst_ni,
    .valid_i(valid_i && route.memory),
    .ready_o(data_room),
    .data_i,
    .valid_o(data_valid),
    .ready_i(written && place.ends_beat),
    .data_o (data)
  );

  assign ready_o    = !route.memory || data_room;
  assign handover_o = route.handover;

  assign active   = place_valid && data_valid && (Matrix || VectorWriters == 1 || place.job == head_i);
  assign written  = active && port_room;
  assign status_o = '{stall: stall, conflict: conflict, faults: faults, default: '0};

  // The oldest job has landed if none of its accesses is left after this cycle.
  assign landed_o = !(step && cursor_i == head_i) &&
      !(place_valid && place.job == head_i) && !pending[head_i];

  logic [8*Bytes-1:0] packed_rows[Rows];

  for (genvar r = 0; r < Rows; r++) begin : gen_row
    assign addresses[r] = place.addresses[r];
    assign counts[r]    = place.counts[r];

    npu_pack #(
      .Columns     (Columns),
      .ElementBytes(ElementBytes),
      .Bits        (Bits)
    ) u_pack (
      .size_i    (place.size),
      .elements_i(data[r*Columns+:Columns]),
      .bytes_o   (packed_rows[r])
    );
  end

  npu_write_port #(
    .Rows   (Rows),
    .Bytes  (Bytes),
    .TagBits(EngineQueueDepth)
  ) u_port (
    .clk_i,
    .rst_ni,
    .valid_i    (active),
    .ready_o    (port_room),
    .addresses_i(addresses),
    .counts_i   (counts),
    .first_i    (place.first),
    .data_i     (packed_rows),
    .urgent_i   (1'b0),
    .tag_i      (EngineQueueDepth'(1) << place.job),
    .tag_o      (unused_tag),
    .pending_o  (pending),
    .written_o  (unused_written),
    .conflict_o (conflict),
    .request_o,
    .grant_i,
    .write_o
  );

  logic unused;
  assign unused = ^{route.feedback, route.constant, layout, place.ends_job};

endmodule
