// The banks and their arbiter. Consecutive words lie in consecutive banks.
//
// Each bank goes to the lowest-numbered port that wants it, after any urgent one; so a port may
// get only some of its words. A port that wants the very word that the port before it is reading
// gets it too. Every bank's output is on `words_o` in the cycle after the grant.
//
// The matrix engine's operands come first, since nothing can make up a cycle that they lose. But a
// row that is ahead gives way to those that are not, and to the ports that drain the engine's
// results while these are what holds it back.
module npu_scratchpad
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic     clk_i,

  input  logic     favour_results_i,
  input  logic     favour_vector_i,

  input  request_t requests_i[Ports],
  output banks_t   grants_o  [Ports],
  input  write_t   writes_i  [Sources],
  output word_t    words_o   [Banks]
);

  localparam int unsigned PortBits = $clog2(Ports);
  localparam int unsigned SourceBits = $clog2(Sources);

  function automatic int unsigned source_of(int unsigned port);
    if (port == PortCore) return SourceCore;
    if (port == PortDmaIn) return SourceDma;
    if (int'(port) >= int'(PortVectorWriters)) return SourceVector + port - PortVectorWriters;
    return SourceResult;
  endfunction

  logic [1:0] stall;
  npu_stall u_stall_even (.clk_i, .stall_o(stall[0]));
  npu_stall u_stall_odd (.clk_i, .stall_o(stall[1]));

  // One bit for each bank. `winner` and `source` hold numbers, one binary digit in each element.
  banks_t urgent, pressing, taken, writing, next_line;
  banks_t winner[PortBits], source[SourceBits];

  always_comb begin
    banks_t won, wrapped, read_here, read_next;
    line_t line;

    urgent = '0;
    for (int p = PortDmaIn; p <= PortDmaOut; p++) begin
      if (requests_i[p].urgent) urgent |= requests_i[p].banks;
    end

    pressing = '0;
    for (int p = PortA; p < int'(PortDmaIn); p++) begin
      if (p < int'(PortResult) ? !requests_i[p].ahead :
          p < int'(PortVector) ? favour_results_i : favour_vector_i) begin
        pressing |= requests_i[p].banks;
      end
    end

    {taken, writing, next_line, read_here, read_next, line} = '0;
    for (int k = 0; k < PortBits; k++) winner[k] = '0;
    for (int k = 0; k < SourceBits; k++) source[k] = '0;

    for (int unsigned p = 0; p < Ports; p++) begin
      won = requests_i[p].banks & ~taken & ~{(Banks / 2) {stall}};
      if (!requests_i[p].urgent) won &= ~urgent;
      if (int'(p) < int'(PortResult) && requests_i[p].ahead) won &= ~pressing;
      wrapped = ~({Banks{1'b1}} << requests_i[p].first);

      taken |= won;
      next_line |= won & wrapped;
      for (int k = 0; k < PortBits; k++) if (p[k]) winner[k] |= won;

      if (requests_i[p].write) begin
        writing |= won;
        for (int k = 0; k < SourceBits; k++) if (1'(source_of(p) >> k)) source[k] |= won;
        {read_here, read_next} = '0;
      end else begin
        // The port before this one reads `read_here` in `line`, and `read_next` in the next.
        if (requests_i[p].line == line) won |= read_here & ~wrapped | read_next & wrapped;
        else if (requests_i[p].line == line + 1'b1) won |= read_next & ~wrapped;
        won &= requests_i[p].banks;
        read_here = won & ~wrapped;
        read_next = won & wrapped;
      end
      line = requests_i[p].line;
      grants_o[p] = won;
    end
  end

  for (genvar b = 0; b < Banks; b++) begin : gen_bank
    logic [PortBits-1:0] port;
    logic [SourceBits-1:0] writer;

    always_comb for (int k = 0; k < PortBits; k++) port[k] = winner[k][b];
    always_comb for (int k = 0; k < SourceBits; k++) writer[k] = source[k][b];

    npu_sram #(
      .Words(BankWords)
    ) u_sram (
      .clk_i,
      .req_i  (taken[b]),
      .we_i   (writing[b]),
      .addr_i (requests_i[port].line + line_t'(next_line[b])),
      .be_i   (writes_i[writer].strobes[8*b%(2*WriteBytes)+:8]),
      .wdata_i(writes_i[writer].data[64*b%(8*WriteBytes)+:64]),
      .rdata_o(words_o[b])
    );
  end

endmodule
