// States the arbiter's rules for one bank, which the prover may choose, as it may every request.
module arbiter_properties
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                 clk_i,
  input  logic                 rst_ni,
  input  logic                 favour_results_i,
  input  logic                 favour_vector_i,
  input  banks_t               closed_i,
  input  request_t [Ports-1:0] asked_i,
  input  bank_t                bank_i,
  output logic                 holds_o
);

  function automatic logic is_reader(int p);
    return p >= PortVector && p < PortVectorWriters;
  endfunction

  request_t requests[Ports];
  banks_t grants[Ports], taken, lines[LineBits];

  // The arbiter may assume that a vector reader's lines repeat with its taps.
  always_comb begin
    for (int p = 0; p < Ports; p++) begin
      requests[p] = asked_i[p];
      for (int k = 0; k < LineBits && is_reader(p); k++) begin
        requests[p].line[k] = {(Banks / MostVectorTaps) {asked_i[p].line[k][MostVectorTaps-1:0]}};
      end
    end
  end

  npu_arbiter u_arbiter (
    .*,
    .requests_i(requests),
    .grants_o  (grants),
    .taken_o   (taken),
    .line_o    (lines)
  );

  logic [Ports-1:0] wants, gets, ahead, presses, expected;
  line_t line[Ports], opened;
  logic [7:0] winner;

  always_comb begin
    for (int k = 0; k < LineBits; k++) opened[k] = lines[k][bank_i];
    for (int p = 0; p < Ports; p++) begin
      for (int k = 0; k < LineBits; k++) line[p][k] = requests[p].line[k][bank_i];
      wants[p] = requests[p].banks[bank_i] && !closed_i[bank_i];
      gets[p]  = grants[p][bank_i];
      ahead[p] = p < PortInitial && requests[p].ahead[bank_i];
      presses[p] = wants[p] && (p < PortInitial ? !ahead[p] :
          p < PortVector ? favour_results_i : p < PortDmaIn && favour_vector_i);
    end

    winner = 8'(Ports);
    for (int p = Ports - 1; p >= 0; p--) if (wants[p] && !(ahead[p] && |presses)) winner = 8'(p);
    if (wants[PortDmaOut] && requests[PortDmaOut].urgent) winner = 8'(PortDmaOut);
    if (wants[PortDmaIn] && requests[PortDmaIn].urgent) winner = 8'(PortDmaIn);

    for (int p = 0; p < Ports; p++) expected[p] = winner == p;
    for (int p = PortVector + 1; is_reader(p); p++) begin
      expected[p] |= wants[p] && expected[p-1] && line[p] == line[p-1];
    end
  end

  logic one_access, only_asked, in_priority, never_idle;

  always_comb begin
    one_access = 1'b1;
    for (int p = 0; p < Ports; p++) begin
      one_access &= !gets[p] || line[p] == opened;
      for (int q = 0; q < p; q++) begin
        one_access &= !(gets[p] && gets[q]) || is_reader(p) && is_reader(q);
      end
    end
  end

  assign only_asked  = (gets & ~wants) == '0;
  assign in_priority = gets == expected;
  assign never_idle  = |gets == |wants && taken[bank_i] == |wants;
  assign holds_o     = one_access && only_asked && in_priority && never_idle;

endmodule
