// Holds one access to the scratchpad: `count_i` bytes from `address_i`, which lie in at most two
// neighbouring blocks, an even and an odd one. It asks again for the words that it lost, until it
// has had them all. Bytes and words are numbered by their address modulo such a pair.
//
// An access is decoded as it is loaded, so that the arbiters start from registers.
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

  input  logic               load_i,
  input  addr_t              address_i,
  input  logic [BlockBits:0] count_i,

  input  logic               enable_i,  // An access is held, and may ask.
  output logic               done_o,  // No word is left after this cycle.
  output logic [2*Block-1:0] strobes_o,
  output logic [Words-1:0]   granted_o,

  output window_t            window_o,
  output logic [Taps-1:0]    wanted_o,
  input  logic [Taps-1:0]    granted_i
);

  if (Block < 8 || Block != 1 << BlockBits || Taps % Words != 0 || Taps > Banks) begin : gen_check
    $error("a block is a power of two of words, and a pair must fit the taps and the banks");
  end

  logic [BlockBits:0] start, start_q, stop_q;
  logic [BlockBits+1:0] beyond;  // This lies in the first word that the access does not reach.
  logic [Words-1:0] words;
  logic [Taps-1:0] taps, left_q;
  addr_t [1:0] blocks, blocks_q;

  assign start = address_i[BlockBits:0];
  assign beyond = {1'b0, start} + {1'b0, count_i} + (BlockBits + 2)'(7);
  assign words = {Words{1'b1}} << start[BlockBits:3] ^ {Words{1'b1}} << beyond[BlockBits:3] ^
                 {Words{beyond[BlockBits+1]}};

  assign blocks[0] = address_i + addr_t'(Block) & ~addr_t'(2 * Block - 1);
  assign blocks[1] = address_i & ~addr_t'(Block - 1) | addr_t'(Block);

  always_comb begin
    taps = '0;
    for (int odd = 0; odd < 2; odd++) begin
      for (int unsigned pair = 0; pair < Taps / Words; pair++) begin
        if (count_i != '0 && 32'(blocks[odd]) / (2 * Block) % (Taps / Words) == pair) begin
          taps[pair*Words+odd*Words/2+:Words/2] = words[odd*Words/2+:Words/2];
        end
      end
    end
  end

  always_ff @(posedge clk_i) begin
    left_q <= load_i ? taps : left_q & ~granted_i;
    if (load_i) {start_q, stop_q, blocks_q} <= {start, start + count_i, blocks};
  end

  assign strobes_o = {(2 * Block) {1'b1}} << start_q ^ {(2 * Block) {1'b1}} << stop_q ^
                     {(2 * Block) {start_q[BlockBits] && !stop_q[BlockBits]}};

  assign wanted_o = enable_i ? left_q : '0;
  assign done_o   = (left_q & ~granted_i) == '0;

  always_comb begin
    logic [Words-1:0] left;

    {left, granted_o} = '0;
    for (int tap = 0; tap < Taps; tap += Words) begin
      left |= left_q[tap+:Words];
      granted_o |= granted_i[tap+:Words];
    end

    window_o = '{outside: 1'b0, blocks: blocks_q};
    for (int odd = 0; odd < 2; odd++) begin
      window_o.outside |= enable_i && left[odd*Words/2+:Words/2] != '0 &&
          past_scratchpad(32'(blocks_q[odd]));
    end
  end

`ifndef SYNTHESIS
  logic [BlockBits:0] count;
  assign count = stop_q - start_q;

  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      access_fits_a_block : assert (!enable_i || 32'(count) <= Block);
      no_word_is_dropped : assert (!(enable_i && load_i) || done_o);
      only_wanted_taps_are_granted : assert ((granted_i & ~wanted_o) == '0);
    end
  end
`endif

  logic unused;
  assign unused = ^{rst_ni, beyond[2:0]};

endmodule
