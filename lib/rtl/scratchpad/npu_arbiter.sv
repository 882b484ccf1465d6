// Gives each bank to the lowest-numbered port that wants it, after any urgent one; so a port may
// get only some of its words. A reader of the vector engine that wants the very word that the one
// before it is reading gets it too.
//
// The matrix engine's operands come first, since nothing can make up a cycle that they lose. But a
// row that is ahead (it has a beat to spare) gives way to rows that are not. It also gives way to
// the ports that drain the engine's results, while the engine is waiting for those.
module npu_arbiter
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic     clk_i,
  input  logic     rst_ni,

  input  logic     favour_results_i,
  input  logic     favour_vector_i,
  input  banks_t   closed_i,  // Nobody gets these banks.

  input  request_t requests_i[Ports],
  output banks_t   grants_o  [Ports],
  output banks_t   taken_o,
  output banks_t   line_o    [LineBits]  // line_o[k][b] is bit k of the line that bank b opens.
);

  // A port that must give way withdraws its bid, which leaves a plain order of priority.
  banks_t bids[Ports], all[Ports], claimed[Ports], won[Ports], same[Ports];

  always_comb begin
    banks_t urgent, pressing;

    urgent = '0;
    for (int p = PortDmaIn; p <= PortDmaOut; p++) begin
      urgent |= requests_i[p].banks & {Banks{requests_i[p].urgent}};
    end

    pressing = '0;
    for (int p = PortA; p < int'(PortDmaIn); p++) begin
      if (p < int'(PortInitial)) pressing |= requests_i[p].banks & ~requests_i[p].ahead;
      else if (p < int'(PortVector)) pressing |= requests_i[p].banks & {Banks{favour_results_i}};
      else pressing |= requests_i[p].banks & {Banks{favour_vector_i}};
    end

    for (int p = 0; p < Ports; p++) begin
      all[p]  = '1;
      bids[p] = requests_i[p].banks & ~closed_i;
      if (p < int'(PortDmaIn) || p > PortDmaOut || !requests_i[p].urgent) bids[p] &= ~urgent;
      if (p < int'(PortInitial)) bids[p] &= ~(requests_i[p].ahead & pressing);
    end
  end

  npu_prefix #(
    .Count(Ports),
    .Width(Banks)
  ) u_claimed (
    .starts_i(bids),
    .links_i (all),
    .chain_o (claimed)
  );

  assign taken_o = claimed[Ports-1];

  always_comb begin
    won[0] = bids[0];
    for (int p = 1; p < Ports; p++) won[p] = bids[p] & ~claimed[p-1];
    for (int k = 0; k < LineBits; k++) begin
      line_o[k] = '0;
      for (int p = 0; p < Ports; p++) line_o[k] |= won[p] & requests_i[p].line[k];
    end
  end

  // A request's lines repeat every `MostVectorTaps` banks, so only so many are compared.
  always_comb begin
    for (int p = 0; p < Ports; p++) same[p] = '0;
    for (int p = PortVector + 1; p < int'(PortVectorWriters); p++) begin
      automatic logic [MostVectorTaps-1:0] equal = '1;
      for (int k = 0; k < LineBits; k++) begin
        equal &= MostVectorTaps'(requests_i[p].line[k] ~^ requests_i[p-1].line[k]);
      end
      same[p] = requests_i[p].banks & {(Banks / MostVectorTaps) {equal}};
    end
  end

  npu_prefix #(
    .Count(Ports),
    .Width(Banks)
  ) u_shared (
    .starts_i(won),
    .links_i (same),
    .chain_o (grants_o)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      automatic banks_t granted = '0, twice = '0, unasked = '0, wanted = '0;
      for (int p = 0; p < Ports; p++) begin
        twice |= granted & grants_o[p] & ~same[p];
        granted |= grants_o[p];
        unasked |= grants_o[p] & ~requests_i[p].banks;
        wanted |= requests_i[p].banks;
      end
      one_grant_a_bank : assert (twice == '0);
      only_wanted_banks_are_granted : assert (unasked == '0);
      no_wanted_bank_is_idle : assert (granted == (wanted & ~closed_i));
    end
  end
`else
  logic unused;
  assign unused = clk_i ^ rst_ni;
`endif

endmodule
