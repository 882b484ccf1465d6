// Lets one step a cycle enter the array, and follows it through.
//
// The array never stalls. A step enters only when it is sure of everything that it will need: its
// initial values, its accumulator and a place for its results. The array's timing is in three
// parameters, whatever its dataflow: a step's accumulators are all fetched by `MatrixFetchDelay`
// cycles after it enters, all stored by `MatrixStoreDelay`, and usable again `MatrixLatency`
// cycles after they were fetched.
module npu_matrix_issue
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_ni,

  // These ports follow the job whose steps are being counted.
  input  logic       released_i,
  input  shape_t     shape_i,
  output logic       counted_o,

  output logic       waiting_o,  // The step at `position_o` waits to enter.
  output position_t  position_o,
  input  logic       settled_i,  // The PEs have this job's settings.
  input  logic       has_initial_i,
  input  logic       has_room_i,
  output logic       issue_o,

  input  logic [1:0] has_operands_i,
  input  logic [BlockRows-1:0][BlockDepth-1:0][MatrixABits-1:0]    a_i,
  input  logic [BlockDepth-1:0][BlockColumns-1:0][MatrixBBits-1:0] b_i,
  input  logic       window_i,  // `a` is a strip, which ends at `last_row_i`.
  input  count_t     last_row_i,

  // Each bit says that its K is in bounds. Operands past that bound are zero.
  output logic [BlockDepth-1:0]                                    depths_o,
  output logic [BlockRows-1:0][BlockDepth-1:0][MatrixABits-1:0]    a_o,
  output logic [BlockDepth-1:0][BlockColumns-1:0][MatrixBBits-1:0] b_o,

  output logic       fetched_o,  // A first step has read all its initial values.
  output logic       filled_o,  // A last step has stored all its results.
  output logic       retired_o  // So has the last step of a job.
);

  if (MatrixFetchDelay + MatrixLatency != MatrixStoreDelay + 1) begin : gen_bad_delays
    $error("MatrixLatency must count the cycles from MatrixFetchDelay to MatrixStoreDelay");
  end

  npu_matrix_steps u_steps (
    .clk_i,
    .rst_ni,
    .released_i,
    .shape_i,
    .advance_o(counted_o),
    .valid_o  (waiting_o),
    .ready_i  (issue_o),
    .position_o
  );

  // `traces[n]` describes the step that entered the array n cycles ago.
  typedef struct packed {
    logic  ends_job;
    logic  first;
    logic  last;
    logic  accumulates;
    slot_t slot;
  } trace_t;

  trace_t traces[MatrixStoreDelay+1];
  trace_t [MatrixStoreDelay:0] traces_q;
  logic in_flight;

  always_comb begin
    in_flight = 1'b0;
    for (int age = 0; age < int'(MatrixLatency) - 1; age++) begin
      in_flight |= traces_q[age].accumulates && traces_q[age].slot == position_o.slot;
    end
  end

  assign issue_o = waiting_o && settled_i && &has_operands_i &&
      (position_o.first ? has_initial_i : !in_flight) && (!position_o.last || has_room_i);

  always_comb begin
    traces[0] = '{
      ends_job: issue_o && position_o.ends_job,
      first: issue_o && position_o.first,
      last: issue_o && position_o.last,
      accumulates: issue_o && !position_o.last,
      slot: position_o.slot
    };
    for (int age = 1; age < MatrixStoreDelay + 1; age++) traces[age] = traces_q[age-1];
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) traces_q <= '0;
    else for (int age = 0; age < MatrixStoreDelay + 1; age++) traces_q[age] <= traces[age];
  end

  assign fetched_o = traces[MatrixFetchDelay].first;
  assign filled_o  = traces[MatrixStoreDelay].last;
  assign retired_o = traces[MatrixStoreDelay].ends_job;

  // One zero would clear a product, but with both no unknown value enters a simulated sum.
  logic [BlockDepth-1:0] a_columns;

  assign depths_o  = ~({BlockDepth{1'b1}} << position_o.counts[AxisDepth]);
  assign a_columns = window_i ? ~({BlockDepth{1'b1}} << position_o.counts[AxisColumn]) : depths_o;

  always_comb begin
    for (int k = 0; k < BlockDepth; k++) b_o[k] = depths_o[k] ? b_i[k] : '0;
  end

  always_comb begin
    for (int r = 0; r < BlockRows; r++) begin
      for (int k = 0; k < BlockDepth; k++) begin
        a_o[r][k] = a_columns[k] && !(window_i && count_t'(r) > last_row_i) ? a_i[r][k] : '0;
      end
    end
  end

  logic unused;
  assign unused = ^traces_q[MatrixStoreDelay];

  for (genvar s = 0; s < 2; s++) begin : gen_handshake
    npu_handshake u_handshake (
      .clk_i,
      .rst_ni,
      .valid_i(waiting_o && has_operands_i[s]),
      .ready_i(issue_o),
      .data_i (1'b0)
    );
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (issue_o && position_o.ends_job) job_ends_a_reduction : assert (position_o.last);
      if (issue_o) step_is_not_empty : assert (depths_o[0] && position_o.counts[AxisRow] != '0);
    end
  end
`endif

endmodule
