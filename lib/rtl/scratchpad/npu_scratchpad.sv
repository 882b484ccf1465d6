// The banks. Consecutive words lie in consecutive banks, and every bank's output is on `words_o`
// in the cycle after a grant.
module npu_scratchpad
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic     clk_i,
  input  logic     rst_ni,

  input  logic     favour_results_i,
  input  logic     favour_vector_i,

  input  request_t requests_i[Ports],
  output banks_t   grants_o  [Ports],
  input  write_t   writes_i  [Sources],
  output word_t    words_o   [Banks],
  output logic     outside_o  // Some port wants a word past the scratchpad's ends.
);

  if (Banks < 2 || Banks != 1 << BankBits || WriteWords > Banks ||
      8 * Banks * BankWords < ScratchpadBytes) begin : gen_check
    $error("the banks must be a power of two, span the widest write and hold ScratchpadBytes");
  end

  function automatic int unsigned port_of(int unsigned source);
    if (source == SourceDma) return PortDmaIn;
    if (int'(source) >= int'(SourceVector)) return PortVectorWriters + source - SourceVector;
    return PortResult;
  endfunction

  logic [1:0] stall;
  npu_stall u_stall_even (.clk_i, .stall_o(stall[0]));
  npu_stall u_stall_odd (.clk_i, .stall_o(stall[1]));

  banks_t taken, line[LineBits];

  npu_arbiter u_arbiter (
    .clk_i,
    .rst_ni,
    .favour_results_i,
    .favour_vector_i,
    .closed_i({(Banks / 2) {stall}}),
    .requests_i,
    .grants_o,
    .taken_o (taken),
    .line_o  (line)
  );

  always_comb begin
    outside_o = 1'b0;
    for (int p = 0; p < Ports; p++) outside_o |= requests_i[p].outside;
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
