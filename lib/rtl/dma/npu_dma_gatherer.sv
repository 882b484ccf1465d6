// Moves each run of a gather to the row that the next index picks. The indices lie in the
// scratchpad, one after another. One that is out of range is a fault, and picks row 0.
//
// An index is multiplied by the rows' stride a byte a cycle, for as many bytes as it has. The
// registers serve one gather, so stores to them stall until that has asked for all its rows.
module npu_dma_gatherer
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic               clk_i,
  input  logic               rst_ni,

  input  store_t             store_i,
  output logic               stall_o,
  output faults_t            faults_o,
  input  logic               queued_i,
  output logic               busy_o,

  input  logic               wanted_i,  // The run is a gather's, and its flags are set.
  output logic               room_o,
  input  run_t               run_i,

  output logic               picking_o,  // It holds a run, which no other may overtake.
  input  logic               room_i,
  output logic               push_o,
  output run_t               run_o,

  // The beats' walker cannot know where in a beat each row starts, so it is told.
  output logic               first_valid_o,
  input  logic               first_ready_i,
  output logic [BusBits-1:0] first_o,

  output request_t           request_o,
  input  banks_t             grant_i,
  input  word_t              words_i[Banks]
);

  localparam int unsigned RowsInFlight = 16;
  localparam int unsigned Digit = 8;

  /////////////
  // Indices //
  /////////////

  addr_t pointer_q;
  logic [BoundBits:0] unread_q;
  logic [31:0] rows_q, stride_q;
  word_t indices[1];
  logic wide_q, reads, port_room, has_index, takes, in_range, unused_conflict;

  function automatic logic sets(int unsigned register);
    return store_i.valid && !busy_o && hits(store_i.offset, DmaBase + register, 1);
  endfunction

  assign stall_o = busy_o && store_i.valid &&
      hits(store_i.offset, DmaBase + DmaIndices, (DmaRowStride - DmaIndices) / 4 + 1);
  assign reads = wanted_i && unread_q != '0 && port_room;

  always_ff @(posedge clk_i) begin
    if (reads) pointer_q <= pointer_q + (wide_q ? addr_t'(8) : addr_t'(4));
    if (reads) unread_q <= unread_q - 1'b1;
    if (sets(DmaIndices)) pointer_q <= addr_t'(store_i.data);
    if (sets(DmaIndexCount)) unread_q <= (BoundBits + 1)'(store_i.data);
    if (sets(DmaIndexBytes)) wide_q <= store_i.data[3];
    if (sets(DmaRows)) rows_q <= store_i.data;
    if (sets(DmaRowStride)) stride_q <= store_i.data;
  end

  npu_read_port #(
    .Depth(3)
  ) u_port (
    .clk_i,
    .rst_ni,
    .valid_i    (reads),
    .ready_o    (port_room),
    .addresses_i('{pointer_q}),
    .counts_i   ('{wide_q ? 4'd8 : 4'd4}),
    .firsts_i   ('{3'd0}),
    .ends_beat_i(1'b1),
    .urgent_i   (run_i.manner.urgent),
    .conflict_o (unused_conflict),
    .valid_o    (has_index),
    .ready_i    (takes),
    .data_o     (indices),
    .request_o,
    .grant_i,
    .words_i
  );

  assign in_range = indices[0][31:0] < rows_q && !(wide_q && indices[0][63:32] != '0);

  //////////
  // Rows //
  //////////

  run_t run_q, summed;
  logic [31:0] digits_q, weight_q;
  logic multiplying_q, has_run_q, last_digit, first_room, finishes;

  always_comb begin
    summed = run_q;
    summed.main += weight_q * 32'(digits_q[Digit-1:0]);
  end

  assign last_digit = digits_q >> Digit == '0;
  assign push_o     = has_run_q && room_i && first_room;
  assign finishes   = multiplying_q && last_digit && (!has_run_q || push_o);
  assign room_o     = has_index && (!multiplying_q || finishes);
  assign takes      = wanted_i && room_o;
  assign picking_o  = multiplying_q || has_run_q;

  always_ff @(posedge clk_i) begin
    if (finishes) run_o <= summed;
    if (takes) begin
      {run_q, digits_q, weight_q} <= {run_i, in_range ? indices[0][31:0] : 32'd0, stride_q};
    end else if (!last_digit) begin
      {run_q, digits_q, weight_q} <= {summed, digits_q >> Digit, weight_q << Digit};
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {busy_o, multiplying_q, has_run_q, faults_o} <= '0;
    end else begin
      busy_o        <= queued_i || busy_o && !(takes && run_i.ends_job);
      multiplying_q <= takes || multiplying_q && !finishes;
      has_run_q     <= finishes || has_run_q && !push_o;

      faults_o[FaultIndex] <= takes && !in_range;
      faults_o[FaultPointer] <= sets(DmaIndices) && !in_scratchpad(store_i.data);
      faults_o[FaultRange] <= sets(DmaIndexBytes) && store_i.data != 4 && store_i.data != 8 ||
                              sets(DmaIndexCount) && !fits_bound(store_i.data);
    end
  end

  npu_fifo #(
    .Width(BusBits),
    .Depth(RowsInFlight)
  ) u_firsts (
    .clk_i,
    .rst_ni,
    .valid_i(push_o),
    .ready_o(first_room),
    .data_i (run_o.main[BusBits-1:0]),
    .valid_o(first_valid_o),
    .ready_i(first_ready_i),
    .data_o (first_o)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (wanted_i) gather_was_queued : assert (busy_o);
      if (queued_i) one_gather_at_a_time : assert (!busy_o);
    end
  end
`endif

endmodule
