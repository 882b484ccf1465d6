// Feeds the vector array from its readers, and gives its results to the writers.
//
// A reduction's results return to the PEs in the order in which they left, so its interleaved
// accumulators wait in the PEs' own stages and in a short FIFO behind them. After the first step,
// a reader with feedback delivers that FIFO's head in place of its stream.
module npu_vector_engine
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic     clk_i,
  input  logic     rst_ni,

  input  store_t   store_i,
  input  logic     enabled_i,
  input  flags_t   flags_i,
  output status_t  status_o,

  input  logic     handover_valid_i,
  output logic     handover_ready_o,
  input  logic [LaneRows*HandoverColumns-1:0][AccumulatorBits-1:0] handover_i,

  // The array's operands and results go port by port, and lane by lane within a port.
  output logic [VectorEnables-1:0]          enables_o,
  output logic [32*VectorSettingsWords-1:0] settings_o,
  output logic [VectorOperandBits-1:0]      operands_o,
  input  logic [VectorResultBits-1:0]       results_i,

  // Readers win a bank over writers. While a writer waits, the readers move on to other banks and
  // the conflict ends. A waiting reader would delay the writer too, so the two would clash again.
  output request_t requests_o[VectorPorts],
  input  banks_t   grants_i  [VectorPorts],
  output write_t   writes_o  [VectorWriters],
  input  word_t    words_i   [Banks]
);

  // The queue's consumers are the writers, the readers, the sequencer, and the PEs' two ends.
  localparam int unsigned Streamers = VectorWriters + VectorReaders;
  localparam int unsigned Count = Streamers;
  localparam int unsigned Issue = Streamers + 1;
  localparam int unsigned Retire = Streamers + 2;
  localparam int unsigned Consumers = Streamers + 3;

  // The stages and the FIFO hold every accumulator, and one gap that lets them move.
  localparam int unsigned Returns =
      VectorInterleave > VectorStages ? VectorInterleave - VectorStages + 1 : 2;

  typedef struct packed {
    logic last;
    logic ends_job;
  } tag_t;

  logic push;
  cursor_t tail, head, cursors[Consumers];
  logic [Consumers-1:0] released, advance;
  shape_t queued_shapes[EngineQueueDepth], shapes[EngineQueueDepth];
  logic [EngineQueueDepth-1:0] changes;
  status_t queue_status;

  status_t status[Streamers];
  logic [Streamers-1:0] staged_handover, has_operand;
  logic [VectorWriters-1:0] has_room, landed, written_q;

  npu_engine_jobs #(
    .Unit         (UnitVector),
    .Consumers    (Consumers),
    .Retire       (Retire),
    .Interleave   (VectorInterleave),
    .Scalars      (VectorScalars),
    .SettingsWords(VectorSettingsWords)
  ) u_jobs (
    .clk_i,
    .rst_ni,
    .store_i,
    .enabled_i,
    .flags_i,
    .blocks_i  (HasHandover != 0 && |staged_handover),
    .status_o  (queue_status),
    .push_o    (push),
    .tail_o    (tail),
    .released_o(released),
    .cursors_o (cursors),
    .advance_i (advance),
    .head_o    (head),
    .landed_i  (&landed),
    .shapes_o  (queued_shapes),
    .changes_o (changes),
    .settings_o
  );

  // Lanes on a reduced level may idle while the others accumulate. The FIFO's head then keeps
  // their values, which works for one accumulator at a time.
  always_comb begin
    shapes = queued_shapes;
    for (int j = 0; j < EngineQueueDepth; j++) begin
      if (reduces_lanes(shapes[j].spread[1:0], shapes[j].reduction_levels)) begin
        shapes[j].last_slot = '0;
      end
    end
  end

  ///////////
  // Issue //
  ///////////

  tag_t entering, leaving;
  logic [Lanes-1:0] idle, kept, kept_q;
  logic has_step, first, blocks, has_accumulators, offered, room, issue, keeping;

  npu_vector_sequencer u_sequencer (
    .clk_i,
    .rst_ni,
    .released_i(released[Count]),
    .shape_i   (shapes[cursors[Count]]),
    .advance_o (advance[Count]),
    .valid_o   (has_step),
    .ready_i   (issue),
    .blocks_o  (blocks),
    .first_o   (first),
    .last_o    (entering.last),
    .ends_job_o(entering.ends_job),
    .idle_o    (idle)
  );

  // The PEs have the settings of the oldest job in them, so a job that changes those must wait.
  assign offered = has_step && &has_operand && (!blocks || handover_valid_i) &&
      (first || has_accumulators && !keeping) &&
      !(changes[cursors[Issue]] && cursors[Issue] != cursors[Retire]);
  assign issue = offered && room;
  assign advance[Issue] = issue && entering.ends_job;
  assign handover_ready_o = issue && blocks;

  ////////////
  // Retire //
  ////////////

  logic [VectorResultBits-1:0] results, accumulators;
  logic computed, accepted, retire, may_return;

  npu_vector_pipeline #(
    .Stages(VectorStages),
    .Width ($bits(tag_t))
  ) u_pipeline (
    .clk_i,
    .rst_ni,
    .valid_i(offered),
    .ready_o(room),
    .tag_i  (entering),
    .valid_o(computed),
    .ready_i(accepted),
    .tag_o  (leaving),
    .enables_o
  );

  assign accepted = leaving.last ? &(has_room | written_q) : may_return;
  assign retire = computed && accepted;
  assign advance[Retire] = retire && leaving.ends_job;

  // A step with idle lanes leaves its accumulators in the FIFO until it retires. It is the next to
  // do so, since the step before it has returned.
  assign kept = VectorStages == 0 ? idle : kept_q;

  npu_fifo #(
    .Width(VectorResultBits),
    .Depth(Returns)
  ) u_returns (
    .clk_i,
    .rst_ni,
    .valid_i(computed && !leaving.last),
    .ready_o(may_return),
    .data_i (results),
    .valid_o(has_accumulators),
    .ready_i(issue && !first && idle == '0 || retire && kept != '0),
    .data_o (accumulators)
  );

  assign keeping = kept_q != '0;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) kept_q <= '0;
    else if (VectorStages > 0) kept_q <= (retire ? '0 : kept_q) | (issue ? idle : '0);
  end

  ///////////////
  // Streamers //
  ///////////////

  word_t returned[VectorWriters][Lanes];

  for (genvar w = 0; w < VectorWriters; w++) begin : gen_writer
    localparam int unsigned Bits = VectorPortBits[w];

    logic in_order, valid, ready, unused_handover;

    for (genvar l = 0; l < Lanes; l++) begin : gen_lane
      localparam int unsigned Low = VectorPortLow[w] + l * Bits;
      assign results[Low+:Bits] = kept[l] ? accumulators[Low+:Bits] : results_i[Low+:Bits];
      assign returned[w][l] = word_t'(accumulators[Low+:Bits]);
    end

    // A writer's own writes land in order, but it must not overtake another's from an older job.
    assign in_order = cursors[Retire] == head || &(landed | VectorWriters'(1) << w);
    assign valid = computed && leaving.last && in_order && !written_q[w];
    assign has_room[w] = in_order && ready;

    always_ff @(posedge clk_i or negedge rst_ni) begin
      if (!rst_ni) written_q[w] <= 1'b0;
      else written_q[w] <= VectorWriters > 1 && !retire && (written_q[w] || valid && ready);
    end

    assign {staged_handover[w], has_operand[w]} = 2'b01;

    npu_writer #(
      .Mover       (VectorMovers[w]),
      .ElementBytes(VectorElementBytes[w]),
      .Bits        (Bits),
      .Rows        (LaneRows),
      .Columns     (LaneColumns),
      .Serial      (HasHandover != 0)
    ) u_writer (
      .clk_i,
      .rst_ni,
      .store_i,
      .status_o       (status[w]),
      .push_i         (push),
      .tail_i         (tail),
      .released_i     (released[w]),
      .cursor_i       (cursors[w]),
      .shape_i        (shapes[cursors[w]]),
      .advance_o      (advance[w]),
      .engine_cursor_i(cursors[Retire]),
      .handover_o     (unused_handover),
      .valid_i        (valid),
      .ready_o        (ready),
      .data_i         (results[VectorPortLow[w]+:Lanes*Bits]),
      .head_i         (head),
      .landed_o       (landed[w]),
      .request_o      (requests_o[VectorReaders+w]),
      .grant_i        (grants_i[VectorReaders+w]),
      .write_o        (writes_o[w])
    );
  end

  for (genvar s = VectorWriters; s < Streamers; s++) begin : gen_reader
    localparam int unsigned Bits = VectorPortBits[s];

    logic [Lanes-1:0][Bits-1:0] stream, operands;
    route_t route;
    logic fed_back, valid, unused_uniform, unused;

    assign fed_back = route.feedback != '0 && !first;
    assign has_operand[s] = fed_back || valid;
    assign operands_o[VectorPortLow[s]+:Lanes*Bits] = operands;
    assign unused = ^{route.memory, route.constant};

    always_comb begin
      operands = stream;
      if (HasHandover != 0 && route.handover) begin
        for (int i = 0; i < LaneRows * HandoverColumns; i++) begin
          operands[i/HandoverColumns*LaneColumns+i%HandoverColumns] = Bits'(handover_i[i]);
        end
      end
      for (int w = 0; w < VectorWriters; w++) begin
        if (fed_back && route.feedback == FeedbackBits'(w + 1)) begin
          for (int l = 0; l < Lanes; l++) operands[l] = Bits'(returned[w][l]);
        end
      end
    end

    npu_reader #(
      .Mover       (VectorMovers[s]),
      .ElementBytes(VectorElementBytes[s]),
      .Bits        (Bits),
      .Rows        (LaneRows),
      .Columns     (LaneColumns),
      .Serial      (HasHandover != 0)
    ) u_reader (
      .clk_i,
      .rst_ni,
      .store_i,
      .status_o         (status[s]),
      .staged_handover_o(staged_handover[s]),
      .push_i           (push),
      .tail_i           (tail),
      .released_i       (released[s]),
      .shape_i          (shapes[cursors[s]]),
      .advance_o        (advance[s]),
      .engine_cursor_i  (cursors[Issue]),
      .route_o          (route),
      .valid_o          (valid),
      .ready_i          (issue && !fed_back),
      .data_o           (stream),
      .uniform_o        (unused_uniform),
      .request_o        (requests_o[s-VectorWriters]),
      .grant_i          (grants_i[s-VectorWriters]),
      .words_i
    );
  end

  always_comb begin
    status_o         = queue_status;
    status_o.moving  = issue;
    status_o.blocked = computed && leaving.last && !accepted;
    for (int s = 0; s < Streamers; s++) status_o |= status[s];
  end

  // A PE with no streams leaves its operands' one bit, and the scratchpad's words, unused.
  if (VectorReaders == 0) begin : gen_no_reader
    logic unused;
    assign operands_o = '0;
    assign unused = ^{words_i[0], returned[0][0], handover_i};
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (retire && kept != '0) idle_lanes_have_values : assert (has_accumulators);
    end
  end
`endif

  logic unused;
  assign unused = ^{released[Issue], released[Retire]};

endmodule
