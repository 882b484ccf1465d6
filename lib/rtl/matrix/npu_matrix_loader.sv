// Loads each block's initial values into the array ahead of its reduction: a row a cycle, or all
// rows at once when they are equal. The array keeps `Entries` blocks of them.
module npu_matrix_loader
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Entries = 2
) (
  input  logic                 clk_i,
  input  logic                 rst_ni,

  // These ports follow the job whose blocks are being counted.
  input  logic                 released_i,
  input  shape_t               shape_i,  // This nest takes one step for each block.
  output logic                 counted_o,

  // These ports go to the streamer.
  input  logic                 valid_i,
  output logic                 ready_o,
  input  logic                 uniform_i,
  output logic                 advance_o,

  output logic [BlockRows-1:0] load_rows_o,
  output logic [EntryBits-1:0] load_entry_o,

  // A loaded block is claimed by the first step of its reduction, and freed when that has passed.
  output logic                 loaded_o,
  output logic [EntryBits-1:0] entry_o,
  input  logic                 claim_i,
  input  logic                 free_i
);

  typedef logic [$clog2(Entries+1)-1:0] fill_t;

  position_t block;
  count_t row_q;
  fill_t loaded_q, occupied_q;
  logic has_block, load, completes;

  npu_matrix_steps u_blocks (
    .clk_i,
    .rst_ni,
    .released_i,
    .shape_i,
    .advance_o (counted_o),
    .valid_o   (has_block),
    .ready_i   (completes),
    .position_o(block)
  );

  assign ready_o     = has_block && occupied_q != fill_t'(Entries);
  assign load        = valid_i && ready_o;
  assign completes   = load && (uniform_i || row_q + 1'b1 == block.counts[AxisRow]);
  assign advance_o   = completes && block.ends_job;
  assign load_rows_o = uniform_i ? {BlockRows{load}} : BlockRows'(load) << row_q;
  assign loaded_o    = loaded_q != '0;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {row_q, loaded_q, occupied_q, load_entry_o, entry_o} <= '0;
    end else begin
      if (load) row_q <= completes ? '0 : row_q + 1'b1;
      if (completes) load_entry_o <= next_entry(load_entry_o, Entries);
      if (claim_i) entry_o <= next_entry(entry_o, Entries);
      loaded_q   <= loaded_q + fill_t'(completes) - fill_t'(claim_i);
      occupied_q <= occupied_q + fill_t'(completes) - fill_t'(free_i);
    end
  end

  logic unused;
  assign unused = ^block;

  npu_handshake u_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(valid_i && has_block),
    .ready_i(ready_o),
    .data_i (uniform_i)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (claim_i) claims_a_loaded_entry : assert (loaded_o);
      if (free_i) frees_a_claimed_entry : assert (occupied_q > loaded_q || claim_i);
    end
  end
`endif

endmodule
