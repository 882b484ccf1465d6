// Gives the address of each word in a stream of AXI bursts.
module soc_bursts (
  input  logic        clk_i,
  input  logic        rst_ni,

  input  logic        valid_i,
  output logic        ready_o,
  input  logic [31:0] address_i,
  input  logic [7:0]  length_i,

  output logic        valid_o,
  input  logic        step_i,
  output logic [31:0] address_o,
  output logic        last_o
);

  logic [7:0] left_q;

  assign last_o  = left_q == '0;
  assign ready_o = !valid_o || step_i && last_o;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) valid_o <= 1'b0;
    else if (ready_o) valid_o <= valid_i;
  end

  always_ff @(posedge clk_i) begin
    if (ready_o) begin
      {address_o, left_q} <= {address_i[31:2], 2'b00, length_i};
    end else if (step_i) begin
      address_o[11:2] <= address_o[11:2] + 1'b1;  // No burst leaves its page.
      left_q          <= left_q - 1'b1;
    end
  end

endmodule
