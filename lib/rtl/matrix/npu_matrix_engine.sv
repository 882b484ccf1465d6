// Feeds the matrix array one block a cycle, and takes its results away.
module npu_matrix_engine
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic     clk_i,
  input  logic     rst_ni,

  input  store_t   store_i,
  input  logic     enabled_i,
  input  flags_t   flags_i,
  output status_t  status_o,

  output logic     handover_valid_o,
  input  logic     handover_ready_i,
  output logic [LaneRows*HandoverColumns-1:0][AccumulatorBits-1:0] handover_o,

  // These ports go to the array.
  output logic [32*MatrixSettingsWords-1:0]                settings_o,
  output step_t                                            step_o,
  output logic [BlockDepth-1:0]                            depths_o,
  output logic [BlockRows*BlockDepth*MatrixABits-1:0]      a_o,
  output logic [BlockDepth*BlockColumns*MatrixBBits-1:0]   b_o,
  output logic [BlockRows-1:0]                             load_rows_o,
  output logic [EntryBits-1:0]                             load_entry_o,
  output logic [BlockColumns*AccumulatorBits-1:0]          initial_o,
  output logic [BlockRows/LaneRows-1:0]                    drain_group_o,
  output logic [EntryBits-1:0]                             drain_entry_o,
  input  logic [LaneRows*BlockColumns*AccumulatorBits-1:0] group_i,

  // The results do not drain as fast as they come, so their ports should win conflicts.
  output logic     favour_results_o,
  output logic     favour_vector_o,

  // These scratchpad ports serve `a`, `b`, the initial values and the result.
  output request_t requests_o[4],
  input  banks_t   grants_i  [4],
  output write_t   write_o,
  input  word_t    words_i   [Banks]
);

  // These consume the queue's jobs. The first four are the streamers, in the order of their ports.
  localparam int unsigned A = 0;
  localparam int unsigned B = 1;
  localparam int unsigned Result = 2;
  localparam int unsigned Initial = 3;
  localparam int unsigned Count = 4;
  localparam int unsigned Issue = 5;
  localparam int unsigned Retire = 6;
  localparam int unsigned Load = 7;  // It takes the initial values from their streamer.
  localparam int unsigned Outlet = 8;
  localparam int unsigned CountLoads = 9;  // Only an array that keeps initial values has it.
  localparam int unsigned Consumers = InitialEntries == 0 ? 9 : 10;

  logic push, landed;
  cursor_t tail, head, cursors[Consumers];
  logic [Consumers-1:0] released, advance;
  shape_t queued_shapes[EngineQueueDepth], a_shapes[EngineQueueDepth], shapes[Consumers];
  logic [EngineQueueDepth-1:0] changes;
  status_t queue_status;

  npu_engine_jobs #(
    .Unit         (UnitMatrix),
    .Consumers    (Consumers),
    .Retire       (Retire),
    .Interleave   (MatrixInterleave),
    .Scalars      (MatrixScalars),
    .SettingsWords(MatrixSettingsWords)
  ) u_jobs (
    .clk_i,
    .rst_ni,
    .store_i,
    .enabled_i,
    .flags_i,
    .blocks_i  (1'b1),
    .status_o  (queue_status),
    .push_o    (push),
    .tail_o    (tail),
    .released_o(released),
    .cursors_o (cursors),
    .advance_i (advance),
    .head_o    (head),
    .landed_i  (landed),
    .shapes_o  (queued_shapes),
    .changes_o (changes),
    .settings_o
  );

  // `blocks` is set again behind the queue, so that synthesis sees that it is a constant.
  always_comb begin
    for (int c = 0; c < Consumers; c++) begin
      shapes[c] = c == A ? a_shapes[cursors[c]] : queued_shapes[cursors[c]];
      shapes[c].blocks = 1'b1;
      if (c == Result || c == Initial || c == CountLoads) shapes[c] = outer_nest(shapes[c]);
    end
  end

  ///////////
  // Issue //
  ///////////

  position_t position;
  count_t last_row;
  logic [BlockRows*BlockDepth*MatrixABits-1:0] a;
  logic [BlockDepth*BlockColumns*MatrixBBits-1:0] b;
  logic [EntryBits-1:0] initial_entry, result_entry;
  logic [1:0] has_operands, stride;
  logic has_step, has_initial, has_room, issue, fetched, filled, bad_window;

  npu_matrix_window u_window (
    .clk_i,
    .rst_ni,
    .store_i,
    .push_i    (push),
    .tail_i    (tail),
    .fault_o   (bad_window),
    .shapes_i  (queued_shapes),
    .shapes_o  (a_shapes),
    .cursor_i  (cursors[Issue]),
    .stride_o  (stride),
    .last_row_o(last_row)
  );

  // The PEs have the settings of the oldest job in them, so a job that changes those must wait.
  npu_matrix_issue u_issue (
    .clk_i,
    .rst_ni,
    .released_i    (released[Count]),
    .shape_i       (shapes[Count]),
    .counted_o     (advance[Count]),
    .waiting_o     (has_step),
    .position_o    (position),
    .settled_i     (!changes[cursors[Issue]] || cursors[Issue] == cursors[Retire]),
    .has_initial_i (has_initial),
    .has_room_i    (has_room),
    .issue_o       (issue),
    .has_operands_i(has_operands),
    .a_i           (a),
    .b_i           (b),
    .window_i      (stride != '0),
    .last_row_i    (last_row),
    .depths_o,
    .a_o,
    .b_o,
    .fetched_o     (fetched),
    .filled_o      (filled),
    .retired_o     (advance[Retire])
  );

  assign advance[Issue] = issue && position.ends_job;
  assign step_o = '{
    window: stride,
    valid: issue,
    first: position.first,
    last: position.last,
    slot: position.slot,
    initial_entry: initial_entry,
    result_entry: result_entry
  };

  //////////////
  // Operands //
  //////////////

  status_t status[4];

  for (genvar s = A; s <= B; s++) begin : gen_operand
    localparam int unsigned Bits = s == A ? MatrixABits : MatrixBBits;
    localparam int unsigned Rows = s == A ? BlockRows : BlockDepth;
    localparam int unsigned Columns = s == A ? BlockDepth : BlockColumns;

    logic [Rows*Columns*Bits-1:0] data;
    route_t unused_route;
    logic unused_handover, unused_uniform;

    if (s == A) begin : gen_a
      assign a = data;
    end else begin : gen_b
      assign b = data;
    end

    npu_reader #(
      .Mover       (MatrixMovers[s]),
      .ElementBytes(MatrixElementBytes[s]),
      .Bits        (Bits),
      .Rows        (Rows),
      .Columns     (Columns),
      .Shared      (s == A ? OperandATaps : RowTaps),
      .Depth       (s == A ? OperandADepth : OperandBDepth),
      .Matrix      (1'b1),
      .RowAxis     (s == A ? AxisRow : AxisDepth),
      .ColumnAxis  (s == A ? AxisDepth : AxisColumn),
      .Transposes  (MatrixTransposes[s] != 0)
    ) u_reader (
      .clk_i,
      .rst_ni,
      .store_i,
      .status_o         (status[s]),
      .staged_handover_o(unused_handover),
      .push_i           (push),
      .tail_i           (tail),
      .released_i       (released[s]),
      .shape_i          (shapes[s]),
      .advance_o        (advance[s]),
      .engine_cursor_i  (cursors[Issue]),
      .route_o          (unused_route),
      .valid_o          (has_operands[s]),
      .ready_i          (issue),
      .data_o           (data),
      .uniform_o        (unused_uniform),
      .request_o        (requests_o[s]),
      .grant_i          (grants_i[s]),
      .words_i
    );
  end

  ////////////////////
  // Initial values //
  ////////////////////

  route_t unused_route;
  logic initial_valid, initial_ready, uniform, unused_handover;

  npu_reader #(
    .Mover       (MatrixMovers[Initial]),
    .ElementBytes(MatrixElementBytes[Initial]),
    .Bits        (AccumulatorBits),
    .Columns     (BlockColumns),
    .Depth       (InitialDepth),
    .Matrix      (1'b1),
    .Serial      (1'b1),
    .SharesRows  (1'b1)
  ) u_initial (
    .clk_i,
    .rst_ni,
    .store_i,
    .status_o         (status[Initial]),
    .staged_handover_o(unused_handover),
    .push_i           (push),
    .tail_i           (tail),
    .released_i       (released[Initial]),
    .shape_i          (shapes[Initial]),
    .advance_o        (advance[Initial]),
    .engine_cursor_i  (cursors[Load]),
    .route_o          (unused_route),
    .valid_o          (initial_valid),
    .ready_i          (initial_ready),
    .data_o           (initial_o),
    .uniform_o        (uniform),
    .request_o        (requests_o[PortInitial]),
    .grant_i          (grants_i[PortInitial]),
    .words_i
  );

  logic [BlockColumns*AccumulatorBits-1:0] addends;
  logic addends_valid, addends_ready, addends_uniform, drained_job;

  if (InitialEntries == 0) begin : gen_added
    logic unused;
    assign {addends_valid, addends_uniform, addends} = {initial_valid, uniform, initial_o};
    assign {initial_ready, advance[Load]} = {addends_ready, drained_job};
    assign {has_initial, initial_entry, load_rows_o, load_entry_o} =
        {1'b1, EntryBits'(0), BlockRows'(0), EntryBits'(0)};
    assign unused = fetched;
  end else begin : gen_loaded
    logic unused;
    assign {addends_valid, addends_uniform, addends} = {2'b11, $bits(addends)'(0)};
    assign unused = ^{addends_ready, drained_job};

    npu_matrix_loader #(
      .Entries(InitialEntries)
    ) u_loader (
      .clk_i,
      .rst_ni,
      .released_i(released[CountLoads]),
      .shape_i   (shapes[CountLoads]),
      .counted_o (advance[CountLoads]),
      .valid_i   (initial_valid),
      .ready_o   (initial_ready),
      .uniform_i (uniform),
      .advance_o (advance[Load]),
      .load_rows_o,
      .load_entry_o,
      .loaded_o  (has_initial),
      .entry_o   (initial_entry),
      .claim_i   (issue && position.first),
      .free_i    (fetched)
    );
  end

  /////////////
  // Results //
  /////////////

  logic [BlockColumns*AccumulatorBits-1:0] row;
  logic row_valid, row_ready, to_vector, draining;

  npu_matrix_drain u_drain (
    .clk_i,
    .rst_ni,
    .room_o         (has_room),
    .busy_o         (draining),
    .entry_o        (result_entry),
    .claim_i        (issue && position.last),
    .rows_i         (position.counts[AxisRow]),
    .columns_i      (position.counts[AxisColumn]),
    .ends_job_i     (position.ends_job),
    .filled_i       (filled),
    .drain_entry_o,
    .drain_group_o,
    .group_i,
    .initial_valid_i(addends_valid),
    .initial_ready_o(addends_ready),
    .uniform_i      (addends_uniform),
    .initial_i      (addends),
    .drained_o      (drained_job),
    .to_vector_i    (to_vector),
    .advance_o      (advance[Outlet]),
    .row_valid_o    (row_valid),
    .row_ready_i    (row_ready),
    .row_o          (row),
    .handover_valid_o,
    .handover_ready_i,
    .handover_o
  );

  // The results lag if the previous group of interleaved reductions is still draining as one ends.
  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {favour_results_o, favour_vector_o} <= '0;
    end else begin
      if (issue && position.last && position.slot == '0) favour_results_o <= draining;
      favour_vector_o <= favour_results_o && draining && to_vector;
    end
  end

  npu_writer #(
    .Mover       (MatrixMovers[Result]),
    .ElementBytes(MatrixElementBytes[Result]),
    .Bits        (AccumulatorBits),
    .Columns     (BlockColumns),
    .Matrix      (1'b1),
    .Serial      (1'b1)
  ) u_result (
    .clk_i,
    .rst_ni,
    .store_i,
    .status_o       (status[Result]),
    .push_i         (push),
    .tail_i         (tail),
    .released_i     (released[Result]),
    .cursor_i       (cursors[Result]),
    .shape_i        (shapes[Result]),
    .advance_o      (advance[Result]),
    .engine_cursor_i(cursors[Outlet]),
    .handover_o     (to_vector),
    .valid_i        (row_valid),
    .ready_o        (row_ready),
    .data_i         (row),
    .head_i         (head),
    .landed_o       (landed),
    .request_o      (requests_o[PortResult]),
    .grant_i        (grants_i[PortResult]),
    .write_o
  );

  always_comb begin
    status_o         = queue_status;
    status_o.moving  = issue;
    status_o.blocked = !released[Issue] || has_step && position.last && !has_room;
    status_o.faults[FaultRange] |= bad_window;
    for (int s = 0; s < 4; s++) status_o |= status[s];
  end

  logic unused;
  assign unused = ^{position, released};

endmodule
