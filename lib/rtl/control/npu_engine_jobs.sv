// An engine's queue, with what a job holds besides its streams: the hardware loop's shape, and
// the PEs' settings (the scalars, 64 bits each, and then the switches).
//
// Only the settings of the job in the PEs are copied out. Those of the job behind it stay in the
// staging registers, so if they are new, a store to them stalls until they have been copied.
module npu_engine_jobs
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Unit          = UnitVector,
  parameter int unsigned Consumers     = 1,
  parameter int unsigned Retire        = Consumers,  // This consumer leaves the PEs.
  parameter int unsigned Interleave    = 2,
  parameter int unsigned Scalars       = 0,
  parameter int unsigned SettingsWords = 1
) (
  input  logic                        clk_i,
  input  logic                        rst_ni,

  input  store_t                      store_i,
  input  logic                        enabled_i,
  input  flags_t                      flags_i,
  input  logic                        blocks_i,  // The staged job walks the matrix engine's blocks.
  output status_t                     status_o,  // The engine adds the fields that it knows.
  output logic                        push_o,
  output cursor_t                     tail_o,

  output logic [Consumers-1:0]        released_o,
  output cursor_t                     cursors_o[Consumers],
  input  logic [Consumers-1:0]        advance_i,
  output cursor_t                     head_o,
  input  logic                        landed_i,

  output shape_t                      shapes_o[EngineQueueDepth],
  output logic [EngineQueueDepth-1:0] changes_o,  // The job's settings may be new.
  output logic [32*SettingsWords-1:0] settings_o  // These are the settings of the job in the PEs.
);

  localparam int unsigned Base = EngineBase + EngineSpacing * Unit;
  localparam int unsigned Settings = SettingsBase + SettingsSpacing * Unit;

  if (EngineQueueDepth != 2 || Retire >= Consumers) begin : gen_check
    $error("an engine's queue holds 2 jobs, and Retire must name one of its consumers");
  end

  typedef logic [SettingsWords-1:0][31:0] settings_t;

  localparam settings_t Used =
      Unit == UnitVector ? settings_t'(VectorSettingsUsed) : settings_t'(MatrixSettingsUsed);

  shape_t shape_q;
  levels_t zeros_q;  // These levels have a bound of 0.
  settings_t staged, active_q;
  logic changed_q;
  logic busy_q, behind_q, locked_q;  // The PEs have a job, one is behind it, and that one is new.

  logic sets_bound, sets_shape, sets_settings, start, zero;
  logic [31:0] data, last_slot, slots;

  assign data       = store_i.data;
  assign zero       = ZeroTrips != 0 && data == '0;
  assign last_slot  = 32'(data[ShapeInterleaveLessOneLow+:ShapeInterleaveLessOneBits]);
  assign sets_bound = store_i.valid && hits(store_i.offset, Base + EngineBound, Levels);
  assign sets_shape = store_i.valid && hits(store_i.offset, Base + EngineShape, 1);
  assign start      = store_i.valid && hits(store_i.offset, Base + EngineStart, 1);

  assign sets_settings = store_i.valid && in_block(store_i.offset, Settings, SettingsSpacing);

  // A vector job that reduces nothing keeps no accumulators, so it can follow any matrix job.
  assign slots = Unit == UnitVector &&
      data[ShapeReductionLevelsLow+:ShapeReductionLevelsBits] == '0 ? 1 << SlotBits : Interleave;

  function automatic int unsigned settings_offset(int unsigned word);
    if (int'(word) < int'(2 * Scalars)) return Settings + SettingsScalar + 4 * word;
    return Settings + SettingsSwitches + 4 * (word - 2 * Scalars);
  endfunction

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      shape_q <= '{
        levels: level_t'(1),
        spread: {level_t'(NoLevel), level_t'(0), level_t'(0)},
        interleave_level: level_t'(NoLevel),
        default: '0
      };
      {zeros_q, changed_q} <= '0;
    end else if (store_i.valid) begin
      for (int l = 0; l < Levels; l++) begin
        if (sets_bound && store_i.offset[4:2] == level_t'(l)) begin
          {zeros_q[l], shape_q.bounds[l]} <= {zero, bound_t'(data - 1)};
        end
      end
      if (sets_shape) begin
        shape_q.levels             <= data[ShapeLevelsLow+:3];
        shape_q.reduction_levels   <= data[ShapeReductionLevelsLow+:3];
        shape_q.spread[AxisRow]    <= data[ShapeRowLevelLow+:3];
        shape_q.spread[AxisColumn] <= data[ShapeColumnLevelLow+:3];
        shape_q.spread[AxisDepth]  <= data[ShapeDepthLevelLow+:3];
        shape_q.interleave_level   <= data[ShapeInterleaveLevelLow+:3];
        shape_q.last_slot          <= slot_t'(last_slot);
      end
      if (sets_settings) changed_q <= 1'b1;
      if (push_o) changed_q <= 1'b0;
    end
  end

  for (genvar w = 0; w < SettingsWords; w++) begin : gen_word
    logic [31:0] word_q;
    logic sets;

    assign sets      = store_i.valid && 32'(store_i.offset) == settings_offset(w) && !locked_q;
    assign staged[w] = word_q & Used[w];

    if (w < int'(2 * Scalars)) begin : gen_scalar
      always_ff @(posedge clk_i) if (sets) word_q <= data;
    end else begin : gen_switches
      always_ff @(posedge clk_i or negedge rst_ni) begin
        if (!rst_ni) word_q <= '0;
        else if (sets) word_q <= data;
      end
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {busy_q, behind_q, locked_q} <= '0;
    end else if (!busy_q || advance_i[Retire]) begin
      {busy_q, behind_q, locked_q} <= {push_o || behind_q, 2'b00};
    end else if (push_o) begin
      {behind_q, locked_q} <= {1'b1, changed_q};
    end
  end

  always_ff @(posedge clk_i) begin
    if (!busy_q || advance_i[Retire] && (locked_q || !behind_q)) active_q <= staged;
    if (push_o) begin
      automatic shape_t shape = shape_q;
      shape.empty  = (zeros_q & ~('1 << shape.levels)) != '0;
      shape.blocks = blocks_i && !shape.empty;
      if (shape.empty) shape.levels = '0;
      shapes_o[tail_o]  <= shape;
      changes_o[tail_o] <= changed_q;
    end
  end

  assign settings_o = active_q;

  jobs_t unfinished;
  logic running, done;

  npu_job_queue #(
    .Depth    (EngineQueueDepth),
    .Consumers(Consumers)
  ) u_queue (
    .clk_i,
    .rst_ni,
    .flags_i,
    .start_i     (start && enabled_i),
    .push_o,
    .tail_o,
    .released_o,
    .cursors_o,
    .advance_i,
    .head_o,
    .landed_i,
    .unfinished_o(unfinished),
    .running_o   (running),
    .done_o      (done)
  );

  always_comb begin
    status_o = '{
      unfinished: unfinished,
      stall: start && enabled_i && !push_o || sets_settings && locked_q,
      queued: push_o,
      running: running,
      done: done,
      default: '0
    };
    status_o.faults[FaultDisabled] = start && !enabled_i;
    status_o.faults[FaultRange] = sets_bound && !fits_bound(data) && !zero || sets_shape &&
        (last_slot >= slots || 32'(data[ShapeLevelsLow+:ShapeLevelsBits]) > Levels);
  end

endmodule
