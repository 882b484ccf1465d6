// Writes those of `Bytes` bytes that `strobes_i` picks, at any alignment.
module npu_write_port
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Bytes = 8
) (
  input  logic               clk_i,
  input  logic               rst_ni,

  input  logic               valid_i,
  output logic               ready_o,  // the last word is written in this cycle
  input  logic               urgent_i,
  input  addr_t              address_i,
  input  logic [Bytes-1:0]   strobes_i,
  input  logic [8*Bytes-1:0] data_i,

  output request_t           request_o,
  input  banks_t             grant_i,
  output write_t             write_o
);

  localparam int unsigned Block = block_bytes(Bytes);
  localparam int unsigned BlockBits = $clog2(Block);

  logic [(Bytes+14)/8-1:0] unused_granted;

  npu_access #(
    .Bytes(Bytes),
    .Write(1'b1)
  ) u_access (
    .clk_i,
    .rst_ni,
    .valid_i,
    .done_o   (ready_o),
    .urgent_i,
    .ahead_i  (1'b0),
    .address_i,
    .strobes_i,
    .granted_o(unused_granted),
    .request_o,
    .grant_i
  );

  // The first and the last word may stand at one place in a block, so strobes span two blocks.
  logic [BlockBits:0] back;
  logic [8*Block-1:0] data;
  logic [2*Block-1:0] strobes;

  assign back    = -address_i[BlockBits:0];
  assign data    = (8 * Block)'({2{(8 * Block)'(data_i)}} >> {back[BlockBits-1:0], 3'b0});
  assign strobes = (2 * Block)'({2{(2 * Block)'(strobes_i)}} >> back);
  assign write_o = '{
    strobes: {(WriteBytes / Block) {strobes}},
    data: {(WriteBytes / Block) {data}}
  };

endmodule
