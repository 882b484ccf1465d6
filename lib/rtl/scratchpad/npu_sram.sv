// One bank: a single-port memory of 64-bit words with byte strobes. Replace it with a macro.
// A read's data appears in the next cycle, and need not last longer.
module npu_sram #(
  parameter  int unsigned Words    = 512,
  localparam int unsigned AddrBits = Words > 1 ? $clog2(Words) : 1
) (
  input  logic                clk_i,
  input  logic                req_i,
  input  logic                we_i,
  input  logic [AddrBits-1:0] addr_i,
  input  logic [7:0]          be_i,
  input  logic [63:0]         wdata_i,
  output logic [63:0]         rdata_o
);

  logic [63:0] words_q[Words];

  always_ff @(posedge clk_i) begin
    if (req_i) begin
      if (we_i) begin
        for (int i = 0; i < 8; i++) begin
          if (be_i[i]) words_q[addr_i][8*i+:8] <= wdata_i[8*i+:8];
        end
      end else begin
        rdata_o <= words_q[addr_i];
      end
    end
  end

endmodule
