// Feeds the vector array from its readers, and gives its results to the writers.
//
// Every result also goes into a ring with one slot for each interleaved accumulator. After the
// first step of a reduction, a reader with feedback delivers that slot in place of its stream.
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

  // The queue's consumers are the writers, the readers, the PEs' input and the PEs' output.
  localparam int unsigned Streamers = VectorWriters + VectorReaders;
  localparam int unsigned Issue = Streamers;
  localparam int unsigned Retire = Streamers + 1;
  localparam int unsigned Consumers = Streamers + 2;

  typedef logic [$clog2(VectorInterleave)-1:0] ring_slot_t;

  typedef struct packed {
    logic [Lanes-1:0] lanes;
    ring_slot_t       slot;
    logic             last;
    logic             ends_job;
  } tag_t;

  logic push;
  cursor_t tail, head, cursors[Consumers];
  logic [Consumers-1:0] released, advance;
  shape_t shapes[EngineQueueDepth];
  logic [EngineQueueDepth-1:0] changes;
  logic [32*VectorSettingsWords-1:0] settings[EngineQueueDepth];
  status_t queue_status;

  status_t status[Streamers];
  logic [Streamers-1:0] staged_handover, has_operand;
  logic [VectorWriters-1:0] has_room, landed;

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
    .shapes_o  (shapes),
    .changes_o (changes),
    .settings_o(settings)
  );

  ///////////
  // Issue //
  ///////////

  shape_t shape;
  position_t position;
  count_t counts[LaneRows], unused_row, unused_column;
  tag_t entering, leaving;
  logic [VectorInterleave-1:0] in_flight_q;
  logic offered, room, issue, last_piece, unused_ends_row;

  assign shape = shapes[cursors[Issue]];

  npu_loop_nest u_loop (
    .clk_i,
    .rst_ni,
    .shape_i   (shape),
    .step_i    (issue && last_piece),
    .position_o(position)
  );

  npu_pieces #(
    .Rows        (LaneRows),
    .Columns     (LaneColumns),
    .PieceColumns(HandoverColumns),
    .Serial      (HasHandover != 0)
  ) u_pieces (
    .clk_i,
    .rst_ni,
    .blocks_i  (shape.blocks),
    .flat_i    (is_flat(shape.blocks, shape.spread[AxisRow], shape.spread[AxisColumn])),
    .rows_i    (position.counts[AxisRow]),
    .columns_i (position.counts[AxisColumn]),
    .step_i    (issue),
    .row_o     (unused_row),
    .column_o  (unused_column),
    .counts_o  (counts),
    .ends_row_o(unused_ends_row),
    .last_o    (last_piece)
  );

  always_comb begin
    for (int r = 0; r < LaneRows; r++) begin
      entering.lanes[r*LaneColumns+:LaneColumns] = ~({LaneColumns{1'b1}} << counts[r]);
    end
    entering.slot     = ring_slot_t'(position.slot);
    entering.last     = position.last;
    entering.ends_job = position.ends_job && last_piece;
  end

  // The PEs have the settings of the oldest job in them, so a job that changes those must wait.
  assign offered = released[Issue] && &has_operand && (!shape.blocks || handover_valid_i) &&
      !in_flight_q[entering.slot] &&
      !(changes[cursors[Issue]] && cursors[Issue] != cursors[Retire]);
  assign issue = offered && room;
  assign advance[Issue] = issue && entering.ends_job;
  assign handover_ready_o = issue && shape.blocks;
  assign settings_o = settings[cursors[Retire]];

  ////////////
  // Retire //
  ////////////

  logic computed, accepted, retire;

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

  assign accepted = !leaving.last || &has_room;
  assign retire = computed && accepted;
  assign advance[Retire] = retire && leaving.ends_job;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      in_flight_q <= '0;
    end else begin
      if (issue && !entering.last) in_flight_q[entering.slot] <= 1'b1;
      if (retire && !leaving.last) in_flight_q[leaving.slot] <= 1'b0;
    end
  end

  ///////////////
  // Streamers //
  ///////////////

  word_t accumulators[VectorWriters][Lanes];  // These come from the entering beat's ring slot.

  for (genvar w = 0; w < VectorWriters; w++) begin : gen_writer
    localparam int unsigned Bits = VectorPortBits[w];

    logic [Lanes-1:0][Bits-1:0] ring_q[VectorInterleave], results;
    logic unused_handover;

    always_comb begin
      results = results_i[VectorPortLow[w]+:Lanes*Bits];
      for (int l = 0; l < Lanes; l++) if (!leaving.lanes[l]) results[l] = ring_q[leaving.slot][l];
    end

    for (genvar l = 0; l < Lanes; l++) begin : gen_lane
      assign accumulators[w][l] = word_t'(ring_q[entering.slot][l]);
    end

    always_ff @(posedge clk_i) if (retire && !leaving.last) ring_q[leaving.slot] <= results;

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
      .valid_i        (retire && leaving.last),
      .ready_o        (has_room[w]),
      .data_i         (results),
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

    assign fed_back = route.feedback != '0 && !position.first;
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
          for (int l = 0; l < Lanes; l++) operands[l] = Bits'(accumulators[w][l]);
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
    status_o.blocked = computed && !accepted;
    for (int s = 0; s < Streamers; s++) status_o |= status[s];
  end

  // A PE with no streams leaves its operands' one bit, and the scratchpad's words, unused.
  if (VectorReaders == 0) begin : gen_no_reader
    logic unused;
    assign operands_o = '0;
    assign unused = ^{words_i[0], accumulators[0][0], handover_i};
  end

  logic unused;
  assign unused = ^{position, released[Retire]};

endmodule
