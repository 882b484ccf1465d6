// One streamer's staging registers, and its part of each queued job.
//
// The queue holds two jobs, but only the stream being walked is copied out. The second job's stream
// stays in the staging registers, so a store to them stalls until that stream has been copied.
module npu_stream_registers
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Mover        = 0,
  parameter int unsigned ElementBytes = 8,
  parameter int unsigned ConstantBits = 0,
  parameter bit          OwnBounds    = 1'b1,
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

  output stream_t stream_o,
  input  logic    advance_i,
  input  cursor_t route_cursor_i,
  output route_t  route_o
);

  stream_t stream_q, walked_q;
  route_t route_q, routes_q[EngineQueueDepth];
  logic walking_q, waiting_q, copy;

  assign copy = (push_i || waiting_q) && (!walking_q || advance_i);

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {walking_q, waiting_q} <= '0;
    end else begin
      walking_q <= copy || walking_q && !advance_i;
      waiting_q <= (push_i || waiting_q) && !copy;
    end
  end

  logic named, selected;
  logic [OffsetBits-1:0] offset;
  logic [31:0] data;
  level_t level;

  assign named = hits(store_i.offset, StreamBase + StreamSpacing * Mover, StreamSpacing / 4);
  assign selected = store_i.valid &&
      (named || hits(store_i.offset, StreamBase + StreamSpacing * AllMovers, StreamSpacing / 4));
  assign offset = store_i.offset % OffsetBits'(StreamSpacing);
  assign level = store_i.offset[4:2];
  assign data = store_i.data;
  assign stall_o = selected && waiting_q;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      stream_q <= '0;
      route_q  <= '0;
    end else if (push_i || waiting_q) begin
      {route_q.memory, route_q.handover, route_q.feedback} <= '0;
      if (copy) {stream_q.armed, stream_q.repeat_less_one, stream_q.fold_count} <= '0;
    end else if (selected) begin
      if (hits(offset, StreamBound, Levels)) stream_q.bounds[level] <= bound_t'(data - 1);
      if (hits(offset, StreamStride, Levels)) stream_q.strides[level] <= addr_t'(data);
      if (hits(offset, StreamPointer, Levels)) begin
        stream_q.pointer <= addr_t'(data);
        stream_q.levels  <= level + 1'b1;
        {stream_q.armed, route_q.memory, route_q.handover} <= 3'b110;
      end
      case (32'(offset))
        StreamElement:      stream_q.size <= {data[3] | data[2], data[3] | data[1]};
        StreamRepeat:       stream_q.repeat_less_one <= bound_t'(data - 1);
        StreamFoldCount:    stream_q.fold_count <= bound_t'(data);
        StreamFoldSkip:     stream_q.fold_skip <= addr_t'(data);
        StreamConstantHigh: route_q.constant[63:32] <= data;
        StreamFeedback:     route_q.feedback <= FeedbackBits'(data);
        StreamHandover:     {stream_q.armed, route_q.memory, route_q.handover} <= 3'b001;
        StreamConstantLow: begin
          route_q.constant[31:0] <= data;
          {stream_q.armed, route_q.memory, route_q.handover} <= 3'b000;
        end
        default: ;
      endcase
    end
  end

  always_comb begin
    faults_o = '0;
    if (selected) begin
      if (hits(offset, StreamBound, Levels)) faults_o[FaultRange] = !fits_bound(data);
      if (hits(offset, StreamPointer, Levels)) faults_o[FaultPointer] = !in_scratchpad(data);
      case (32'(offset))
        StreamPointer + 4 * Levels: faults_o[FaultRange] = 1'b1;
        StreamElement:   faults_o[FaultRange] = named && data > ElementBytes;
        StreamRepeat:    faults_o[FaultRange] = named && !Repeats ? data != 1 : !fits_bound(data);
        StreamFoldCount: faults_o[FaultRange] = data >> BoundBits != '0;
        StreamHandover:  faults_o[FaultDisabled] = HasHandover == 0;
        default: ;
      endcase
    end
  end

  always_ff @(posedge clk_i) begin
    if (copy) walked_q <= stream_q;
    if (push_i) routes_q[tail_i] <= route_q;
  end

  assign staged_handover_o = route_q.handover;

  // Fields that this streamer never uses are tied to 0, so synthesis drops their registers.
  always_comb begin
    stream_o = walked_q;
    if (!OwnBounds) {stream_o.levels, stream_o.bounds} = '0;
    if (!Repeats) stream_o.repeat_less_one = '0;
    if (!Folds) {stream_o.fold_count, stream_o.fold_skip} = '0;
    route_o = routes_q[route_cursor_i];
    route_o.constant &= word_t'((65'd1 << ConstantBits) - 65'd1);
  end

endmodule
