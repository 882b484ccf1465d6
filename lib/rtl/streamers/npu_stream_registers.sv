// One streamer's staging registers, and its part of each queued job.
//
// The queue holds two jobs, but has no room for their streams and constants. Those stay in the
// staging registers until their turn, and a store to them stalls until they have been copied out.
module npu_stream_registers
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Mover        = 0,
  parameter int unsigned ElementBytes = 8,
  parameter int unsigned ConstantBits = 0,
  parameter bit          Repeats      = 1'b1,
  parameter bit          Folds        = 1'b1
) (
  input  logic    clk_i,
  input  logic    rst_ni,

  input  store_t  store_i,
  output logic    stall_o,
  output faults_t faults_o,
  output logic    staged_handover_o,

  input  logic    push_i,
  input  cursor_t tail_i,

  // These ports follow the job whose addresses are being made.
  input  logic    released_i,
  input  logic    empty_i,
  output logic    advance_o,
  output cursor_t job_o,
  output logic    armed_o,
  output stream_t stream_o,
  input  logic    copied_i,
  input  logic    counted_i,

  // These ports follow the job that the engine is on.
  input  cursor_t route_cursor_i,
  output route_t  route_o
);

  localparam bit HasNibbles = Nibbles[Mover] != 0;

  // Reset flip-flops are large, so the first cycle after reset stores to every register instead.
  logic clears_q, named, selected, stores, sets_constant, stream_waits_q, constant_waits_q;
  logic [OffsetBits-1:0] offset;
  logic [31:0] data;
  bound_t less_one;

  assign named = in_block(store_i.offset, StreamBase + StreamSpacing * Mover, StreamSpacing);
  assign selected = store_i.valid &&
      (named || in_block(store_i.offset, StreamBase + StreamSpacing * AllMovers, StreamSpacing));
  assign offset = store_i.offset % OffsetBits'(StreamSpacing);
  assign data = clears_q ? '0 : store_i.data;
  assign less_one = clears_q ? '0 : bound_t'(store_i.data) - 1'b1;

  assign sets_constant = hits(offset, StreamConstantLow, 1) || hits(offset, StreamConstantHigh, 1);
  assign stall_o = selected && (stream_waits_q || constant_waits_q && sets_constant);
  assign stores = selected && !stall_o;

  function automatic logic sets(int unsigned register);
    return clears_q || stores && 32'(offset) == register;
  endfunction

  stream_t stream_q;
  word_t constant_q;
  logic memory_q, handover_q, points, leaves;
  logic [FeedbackBits-1:0] feedback_q;

  assign points = stores && hits(offset, StreamPointer, Levels);

  always_ff @(posedge clk_i) begin
    for (int l = 0; l < Levels; l++) begin
      if (sets(StreamBound + 4 * l)) stream_q.bounds[l] <= less_one;
      if (sets(StreamStride + 4 * l)) stream_q.strides[l] <= addr_t'(data);
    end
    if (points) {stream_q.levels, stream_q.pointer} <= {offset[4:2] + 1'b1, addr_t'(data)};
    if (sets(StreamElement)) stream_q.size <= {data[3] | data[2], data[3] | data[1]};
    if (sets(StreamElement)) stream_q.nibbles <= data[$clog2(ElementNibbles)];
    if (sets(StreamRepeat)) stream_q.repeat_less_one <= less_one;
    if (sets(StreamFoldCount)) stream_q.fold_count <= bound_t'(data);
    if (sets(StreamFoldSkip)) stream_q.fold_skip <= addr_t'(data);
    if (sets(StreamConstantLow)) constant_q[31:0] <= data;
    if (sets(StreamConstantHigh)) constant_q[63:32] <= data;
    if (leaves || push_i && !memory_q && !stream_waits_q) begin
      {stream_q.repeat_less_one, stream_q.fold_count} <= '0;
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {clears_q, memory_q, handover_q, feedback_q} <= {1'b1, (FeedbackBits + 2)'(0)};
    end else if (push_i || clears_q) begin
      {clears_q, memory_q, handover_q, feedback_q} <= '0;
    end else begin
      if (points) {memory_q, handover_q} <= 2'b10;
      if (sets(StreamHandover)) {memory_q, handover_q} <= 2'b01;
      if (sets(StreamConstantLow)) {memory_q, handover_q} <= 2'b00;
      if (sets(StreamFeedback)) feedback_q <= FeedbackBits'(data);
    end
  end

  always_comb begin
    automatic logic [31:0] value = store_i.data;
    automatic logic counts = fits_bound(value) || ZeroTrips != 0 && value == '0;
    automatic logic is_size = value[31:4] == '0 && value[3:0] <= 4'(ElementBytes) ||
        HasNibbles && value == ElementNibbles;

    faults_o = '0;
    if (selected) begin
      if (hits(offset, StreamBound, Levels)) faults_o[FaultRange] = !counts;
      if (hits(offset, StreamPointer, Levels)) faults_o[FaultPointer] = !in_scratchpad(value);
      if (hits(offset, StreamPointer + 4 * Levels, 8 - Levels)) faults_o[FaultRange] = 1'b1;
      case (32'(offset))
        StreamElement:   faults_o[FaultRange] = named && !is_size;
        StreamRepeat:    faults_o[FaultRange] = named && !Repeats ? value != 1 : !fits_bound(value);
        StreamFoldCount: faults_o[FaultRange] = value >> BoundBits != '0;
        StreamHandover:  faults_o[FaultDisabled] = HasHandover == 0;
        default: ;
      endcase
    end
  end

  assign staged_handover_o = handover_q;

  always_comb begin
    stream_o = stream_q;
    if (!HasNibbles) stream_o.nibbles = 1'b0;
    if (!Folds) {stream_o.fold_count, stream_o.fold_skip} = '0;
  end

  // The streamer passes a job once that is released and its steps, if any, have been counted.
  // An empty job is disarmed instead, which the engine waits for as it would for data.
  logic [EngineQueueDepth-1:0] armed_q;
  logic discards, takes_constant;

  assign armed_o   = armed_q[job_o] && !(ZeroTrips != 0 && empty_i);
  assign discards  = ZeroTrips != 0 && empty_i && released_i;
  assign leaves    = copied_i || discards && armed_q[job_o];
  assign advance_o = released_i && (!armed_o || counted_i);

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {job_o, armed_q, stream_waits_q, constant_waits_q} <= '0;
    end else begin
      job_o <= job_o + cursor_t'(advance_o);
      if (counted_i || discards) armed_q[job_o] <= 1'b0;
      if (push_i) armed_q[tail_i] <= memory_q;
      stream_waits_q   <= push_i && memory_q || stream_waits_q && !leaves;
      constant_waits_q <= ConstantBits > 0 && (push_i || constant_waits_q && !takes_constant);
    end
  end

  // The engine takes the latest job's constant as it reaches that job.
  logic [FeedbackBits+1:0] routes_q[EngineQueueDepth];
  word_t taken_q;

  assign takes_constant = constant_waits_q && route_cursor_i != tail_i;
  assign route_o = {
    routes_q[route_cursor_i],
    (takes_constant ? constant_q : taken_q) & word_t'((65'd1 << ConstantBits) - 65'd1)
  };

  always_ff @(posedge clk_i) begin
    if (discards) routes_q[job_o] <= '0;
    if (push_i) routes_q[tail_i] <= {memory_q, handover_q, feedback_q};
    if (takes_constant) taken_q <= constant_q;
  end

  if (EngineQueueDepth != 2) begin : gen_check
    $error("One job is walked and one is staged, so the queue must hold two.");
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (clears_q) clearing_loses_no_store : assert (!selected);
      if (copied_i) copied_stream_is_staged : assert (stream_waits_q);
      if (push_i) older_constant_is_taken : assert (!constant_waits_q || takes_constant);
    end
  end
`endif

endmodule
