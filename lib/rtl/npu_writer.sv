// A write streamer: takes beats of `Rows` x `Columns` elements, or drops them if it is not armed.
//
// Addresses may run ahead, but only the oldest job writes, so jobs' writes land in order.
module npu_writer
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Mover        = 0,
  parameter int unsigned ElementBytes = 1,  // of the widest in memory
  parameter int unsigned Bits         = 8,  // of an element, that the engine uses
  parameter int unsigned Rows         = 1,
  parameter int unsigned Columns      = 1,
  // As for npu_address_generator.
  parameter int unsigned PieceColumns = Columns,
  parameter bit          Serial       = 1'b0
) (
  input  logic     clk_i,
  input  logic     rst_ni,

  input  store_t   store_i,
  output faults_t  faults_o,
  input  logic     push_i,
  input  cursor_t  tail_i,

  // The job whose addresses are being made.
  input  logic     released_i,
  input  cursor_t  cursor_i,
  input  shape_t   shape_i,
  output logic     advance_o,

  // The job whose results the engine is giving.
  input  cursor_t  engine_cursor_i,
  output logic     handover_o,
  input  logic     valid_i,
  output logic     ready_o,
  input  logic [Rows*Columns-1:0][Bits-1:0] data_i,

  // The oldest job.
  input  cursor_t  head_i,
  output logic     landed_o,
  output logic     conflict_o,

  output request_t requests_o[Rows],
  input  banks_t   grants_i  [Rows],
  output write_t   writes_o  [Rows]
);

  localparam int unsigned Bytes = Columns * ElementBytes;

  typedef struct packed {
    cursor_t         job;
    logic            ends_job;
    row_t [Rows-1:0] rows;
  } place_t;

  stream_t stream;
  route_t route;
  logic unused_staged_handover;

  npu_stream_registers #(
    .Mover       (Mover),
    .ElementBytes(ElementBytes)
  ) u_registers (
    .clk_i,
    .rst_ni,
    .store_i,
    .faults_o,
    .staged_handover_o(unused_staged_handover),
    .push_i,
    .tail_i,
    .stream_cursor_i  (cursor_i),
    .stream_o         (stream),
    .route_cursor_i   (engine_cursor_i),
    .route_o          (route)
  );

  row_t rows[Rows];
  place_t next_place, place;
  layout_t unused_layout;
  logic step, ends_job, place_room, place_valid, unused_same;

  assign step = released_i && stream.armed && place_room;
  assign advance_o = stream.armed ? step && ends_job : released_i;

  npu_address_generator #(
    .Rows        (Rows),
    .Columns     (Columns),
    .PieceColumns(PieceColumns),
    .Serial      (Serial),
    .Reads       (1'b0)
  ) u_addresses (
    .clk_i,
    .rst_ni,
    .shape_i,
    .stream_i  (stream),
    .step_i    (step),
    .rows_o    (rows),
    .layout_o  (unused_layout),
    .same_o    (unused_same),
    .ends_job_o(ends_job)
  );

  always_comb begin
    next_place.job = cursor_i;
    next_place.ends_job = ends_job;
    for (int r = 0; r < Rows; r++) next_place.rows[r] = rows[r];
  end

  logic [Rows*Columns-1:0][Bits-1:0] data;
  logic data_room, data_valid, active, written;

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
    .ready_i(written),
    .data_o (data)
  );

  assign ready_o    = !route.memory || data_room;
  assign handover_o = route.handover;

  logic [Rows-1:0] row_done, row_done_q, row_conflict;

  assign active     = place_valid && data_valid && place.job == head_i;
  assign written    = active && &row_done;
  assign conflict_o = |row_conflict;

  // None of the oldest job's places is left after this cycle.
  assign landed_o = !(step && cursor_i == head_i) &&
      (!(place_valid && place.job == head_i) || written && place.ends_job);

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) row_done_q <= '0;
    else row_done_q <= written ? '0 : row_done;
  end

  for (genvar r = 0; r < Rows; r++) begin : gen_row
    addr_t address;
    logic [Bytes-1:0] strobes;
    logic [8*Bytes-1:0] bytes;
    logic valid, accessed, last;

    npu_pack #(
      .Columns     (Columns),
      .ElementBytes(ElementBytes),
      .Bits        (Bits)
    ) u_pack (
      .size_i    (place.rows[r].size),
      .elements_i(data[r*Columns+:Columns]),
      .bytes_o   (bytes)
    );

    assign valid           = active && !row_done_q[r];
    assign row_done[r]     = row_done_q[r] || accessed && last;
    assign row_conflict[r] = valid && !accessed;

    npu_row_accesses #(
      .Columns(Columns),
      .Bytes  (Bytes)
    ) u_accesses (
      .clk_i,
      .rst_ni,
      .row_i    (place.rows[r]),
      .step_i   (accessed),
      .address_o(address),
      .strobes_o(strobes),
      .last_o   (last)
    );

    npu_write_port #(
      .Bytes(Bytes)
    ) u_port (
      .clk_i,
      .rst_ni,
      .valid_i  (valid),
      .ready_o  (accessed),
      .urgent_i (1'b0),
      .address_i(address),
      .strobes_i(strobes),
      .data_i   (bytes),
      .request_o(requests_o[r]),
      .grant_i  (grants_i[r]),
      .write_o  (writes_o[r])
    );
  end

  logic unused;
  assign unused = ^{route.feedback, route.constant};

endmodule
