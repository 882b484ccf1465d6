// Asserts AXI4's rules on the master port. A write response is always taken, so it has no check.
module npu_axi_checks
  import npu_pkg::*;
#(
  parameter int unsigned Bytes = 4
) (
  input logic               clk_i,
  input logic               rst_ni,

  input logic               aw_valid_i,
  input logic               aw_ready_i,
  input burst_t             aw_i,
  input logic               w_valid_i,
  input logic               w_ready_i,
  input logic [9*Bytes:0]   w_i,
  input logic               ar_valid_i,
  input logic               ar_ready_i,
  input burst_t             ar_i,
  input logic               r_valid_i,
  input logic               r_ready_i,
  input logic [8*Bytes+2:0] r_i
);

  npu_handshake #(
    .Width($bits(aw_i))
  ) u_aw (
    .clk_i,
    .rst_ni,
    .valid_i(aw_valid_i),
    .ready_i(aw_ready_i),
    .data_i (aw_i)
  );

  npu_handshake #(
    .Width($bits(w_i))
  ) u_w (
    .clk_i,
    .rst_ni,
    .valid_i(w_valid_i),
    .ready_i(w_ready_i),
    .data_i (w_i)
  );

  npu_handshake #(
    .Width($bits(ar_i))
  ) u_ar (
    .clk_i,
    .rst_ni,
    .valid_i(ar_valid_i),
    .ready_i(ar_ready_i),
    .data_i (ar_i)
  );

  npu_handshake #(
    .Width($bits(r_i))
  ) u_r (
    .clk_i,
    .rst_ni,
    .valid_i(r_valid_i),
    .ready_i(r_ready_i),
    .data_i (r_i)
  );

`ifndef SYNTHESIS
  function automatic logic in_one_page(burst_t burst);
    return burst.addr % 4096 + Bytes * 32'(burst.len) < 4096;
  endfunction

  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      write_stays_in_its_page : assert (!aw_valid_i || in_one_page(aw_i));
      read_stays_in_its_page : assert (!ar_valid_i || in_one_page(ar_i));
    end
  end
`endif

endmodule
