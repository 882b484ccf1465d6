// Loads each block's initial values into the array ahead of its reduction: a row a cycle, or all
// rows at once when they are equal. The array keeps `InitialEntries` blocks of them.
module npu_matrix_loader
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                 clk_i,
  input  logic                 rst_ni,

  input  logic                 released_i,
  input  shape_t               shape_i,  // This nest takes one step for each block.
  output logic                 advance_o,

  // These ports go to the streamer.
  input  logic                 valid_i,
  output logic                 ready_o,
  input  logic                 uniform_i,

  output logic [BlockRows-1:0] load_rows_o,
  output logic [EntryBits-1:0] load_entry_o,

  // A loaded block is claimed by the first step of its reduction, and freed when that has passed.
  output logic                 loaded_o,
  output logic [EntryBits-1:0] entry_o,
  input  logic                 claim_i,
  input  logic                 free_i
);

  typedef logic [$clog2(InitialEntries+1)-1:0] fill_t;

  position_t position;
  count_t row_q;
  fill_t loaded_q, occupied_q;
  logic load, completes;

  npu_loop_nest u_blocks (
    .clk_i,
    .rst_ni,
    .shape_i,
    .step_i    (completes),
    .position_o(position)
  );

  assign ready_o     = released_i && occupied_q != fill_t'(InitialEntries);
  assign load        = valid_i && ready_o;
  assign completes   = load && (uniform_i || row_q + 1'b1 == position.counts[AxisRow]);
  assign advance_o   = completes && position.ends_job;
  assign load_rows_o = uniform_i ? {BlockRows{load}} : BlockRows'(load) << row_q;
  assign loaded_o    = loaded_q != '0;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {row_q, loaded_q, occupied_q, load_entry_o, entry_o} <= '0;
    end else begin
      if (load) row_q <= completes ? '0 : row_q + 1'b1;
      if (completes) load_entry_o <= next_entry(load_entry_o, InitialEntries);
      if (claim_i) entry_o <= next_entry(entry_o, InitialEntries);
      loaded_q   <= loaded_q + fill_t'(completes) - fill_t'(claim_i);
      occupied_q <= occupied_q + fill_t'(completes) - fill_t'(free_i);
    end
  end

  logic unused;
  assign unused = ^position;

endmodule
