// One access to the scratchpad: `count_i` bytes from `address_i`, which lie in at most two
// neighbouring blocks, an even and an odd one. It asks again for the words that it lost, until it
// has had them all. Bytes and words are numbered by their address modulo such a pair.
module npu_access
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  int unsigned Block     = 8,
  parameter  int unsigned Taps      = Block / 4,
  localparam int unsigned BlockBits = $clog2(Block),
  localparam int unsigned Words     = Block / 4
) (
  input  logic               clk_i,
  input  logic               rst_ni,

  input  logic               valid_i,
  output logic               done_o,
  input  addr_t              address_i,
  input  logic [BlockBits:0] count_i,
  output logic [2*Block-1:0] strobes_o,
  output logic [Words-1:0]   granted_o,

  output window_t            window_o,
  output logic [Taps-1:0]    wanted_o,
  input  logic [Taps-1:0]    granted_i
);

  logic [BlockBits:0] start, stop;
  logic wraps;

  assign start = address_i[BlockBits:0];
  assign {wraps, stop} = {1'b0, start} + {1'b0, count_i};
  assign strobes_o = {(2 * Block) {1'b1}} << start ^ {(2 * Block) {1'b1}} << stop ^
                     {(2 * Block) {wraps}};

  logic [Words-1:0] wanted, served_q;

  always_comb begin
    for (int w = 0; w < Words; w++) wanted[w] = valid_i && strobes_o[8*w+:8] != '0 && !served_q[w];
  end

  always_comb begin
    window_o.blocks[0] = address_i + addr_t'(Block) & ~addr_t'(2 * Block - 1);
    window_o.blocks[1] = address_i & ~addr_t'(Block - 1) | addr_t'(Block);
    window_o.outside   = 1'b0;
    wanted_o           = '0;
    for (int odd = 0; odd < 2; odd++) begin
      automatic logic [Words/2-1:0] words = wanted[odd*Words/2+:Words/2];
      window_o.outside |= words != '0 && 32'(window_o.blocks[odd]) >= ScratchpadBytes;
      for (int unsigned tap = odd * Words / 2; tap < Taps; tap += Words) begin
        if (32'(window_o.blocks[odd]) / 8 % Taps == tap) wanted_o[tap+:Words/2] = words;
      end
    end
  end

  always_comb begin
    granted_o = '0;
    for (int tap = 0; tap < Taps; tap += Words) granted_o |= granted_i[tap+:Words];
  end

  assign done_o = valid_i && wanted == granted_o;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) served_q <= '0;
    else served_q <= done_o ? '0 : served_q | granted_o;
  end

endmodule
