// The state of one output position of the matrix array: the interleaved accumulators, and results
// that wait to be drained. Unless the drain adds them, it also keeps initial values that wait for
// their reduction.
module npu_accumulator
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                       clk_i,

  input  logic                       load_i,
  input  logic [EntryBits-1:0]       load_entry_i,
  input  logic [AccumulatorBits-1:0] initial_i,

  input  step_t                      fetch_i,
  output logic [AccumulatorBits-1:0] accumulator_o,

  input  step_t                      store_i,
  input  logic [AccumulatorBits-1:0] sum_i,

  input  logic [EntryBits-1:0]       drain_entry_i,
  output logic [AccumulatorBits-1:0] result_o
);

  typedef logic [$clog2(MatrixInterleave)-1:0] ring_slot_t;
  typedef logic [$clog2(ResultEntries)-1:0] result_entry_t;

  logic [AccumulatorBits-1:0] ring_q[MatrixInterleave];
  logic [AccumulatorBits-1:0] results_q[ResultEntries];
  logic [AccumulatorBits-1:0] start;

  if (InitialEntries == 0) begin : gen_from_zero
    assign start = '0;
  end else begin : gen_initials
    typedef logic [$clog2(InitialEntries)-1:0] initial_entry_t;
    logic [AccumulatorBits-1:0] initials_q[InitialEntries];

    always_ff @(posedge clk_i) if (load_i) initials_q[initial_entry_t'(load_entry_i)] <= initial_i;
    assign start = initials_q[initial_entry_t'(fetch_i.initial_entry)];
  end

  assign accumulator_o = fetch_i.first ? start : ring_q[ring_slot_t'(fetch_i.slot)];
  assign result_o      = results_q[result_entry_t'(drain_entry_i)];

  always_ff @(posedge clk_i) begin
    if (store_i.valid) begin
      if (store_i.last) results_q[result_entry_t'(store_i.result_entry)] <= sum_i;
      else ring_q[ring_slot_t'(store_i.slot)] <= sum_i;
    end
  end

  logic unused;
  assign unused = ^{fetch_i, store_i, load_i, load_entry_i, initial_i, drain_entry_i};

endmodule
