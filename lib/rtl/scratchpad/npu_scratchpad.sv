// The banks and their arbiter. Consecutive words lie in consecutive banks.
//
// Each bank goes to the lowest-numbered port that wants it, after any urgent one; so a port may
// get only some of its words. A reader of the vector engine that wants the very word that the one
// before it is reading gets it too. Every bank's output is on `words_o` in the cycle after a grant.
//
// The matrix engine's operands come first, since nothing can make up a cycle that they lose. But a
// row that is ahead (it has a beat to spare) gives way to rows that are not. It also gives way to
// the ports that drain the engine's results, while the engine is waiting for those.
module npu_scratchpad
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic     clk_i,

  input  logic     favour_results_i,
  input  logic     favour_vector_i,

  input  request_t requests_i[Ports],
  output banks_t   grants_o  [Ports],
  input  write_t   writes_i  [Sources],
  output word_t    words_o   [Banks],
  output logic     outside_o  // Some port wants a word past the scratchpad's ends.
);

  function automatic int unsigned port_of(int unsigned source);
    if (source == SourceDma) return PortDmaIn;
    if (int'(source) >= int'(SourceVector)) return PortVectorWriters + source - SourceVector;
    return PortResult;
  endfunction

  logic [1:0] stall;
  npu_stall u_stall_even (.clk_i, .stall_o(stall[0]));
  npu_stall u_stall_odd (.clk_i, .stall_o(stall[1]));

  banks_t taken, line[LineBits];

  always_comb begin
    banks_t urgent, pressing, won;

    urgent = '0;
    for (int p = PortDmaIn; p <= PortDmaOut; p++) begin
      urgent |= requests_i[p].banks & {Banks{requests_i[p].urgent}};
    end

    pressing = '0;
    for (int p = PortA; p < int'(PortDmaIn); p++) begin
      if (p < int'(PortResult)) pressing |= requests_i[p].banks & ~requests_i[p].ahead;
      else if (p < int'(PortVector)) pressing |= requests_i[p].banks & {Banks{favour_results_i}};
      else pressing |= requests_i[p].banks & {Banks{favour_vector_i}};
    end

    {taken, outside_o} = '0;
    for (int k = 0; k < LineBits; k++) line[k] = '0;
    for (int p = 0; p < Ports; p++) begin
      won = requests_i[p].banks & ~taken & ~{(Banks / 2) {stall}};
      if (p < int'(PortDmaIn) || p > PortDmaOut || !requests_i[p].urgent) won &= ~urgent;
      if (p < int'(PortResult)) won &= ~(requests_i[p].ahead & pressing);

      taken |= won;
      outside_o |= requests_i[p].outside;
      for (int k = 0; k < LineBits; k++) line[k] |= won & requests_i[p].line[k];
      grants_o[p] = won;
    end

    // A vector reader shares the grant of the one before it where both want the same line. A
    // request's lines repeat every `MostVectorTaps` banks, so only so many are compared.
    for (int p = PortVector + 1; p < int'(PortVectorWriters); p++) begin
      automatic logic [MostVectorTaps-1:0] same = '1;
      for (int k = 0; k < LineBits; k++) begin
        same &= MostVectorTaps'(requests_i[p].line[k] ~^ requests_i[p-1].line[k]);
      end
      grants_o[p] |= requests_i[p].banks & grants_o[p-1] & {(Banks / MostVectorTaps) {same}};
    end
  end

  for (genvar b = 0; b < Banks; b++) begin : gen_bank
    line_t address;
    logic writes;
    logic [7:0] strobes;
    word_t word;

    always_comb for (int k = 0; k < LineBits; k++) address[k] = line[k][b];

    always_comb begin
      {writes, strobes, word} = '0;
      for (int s = 0; s < Sources; s++) begin
        automatic logic chosen = grants_o[port_of(s)][b];
        writes |= chosen;
        strobes |= writes_i[s].strobes[b%WriteWords] & {8{chosen || Sources == 1}};
        word |= writes_i[s].words[b%WriteWords] & {64{chosen || Sources == 1}};
      end
    end

    npu_sram #(
      .Words(BankWords)
    ) u_sram (
      .clk_i,
      .req_i  (taken[b]),
      .we_i   (writes),
      .addr_i (address),
      .be_i   (strobes),
      .wdata_i(word),
      .rdata_o(words_o[b])
    );
  end

endmodule
