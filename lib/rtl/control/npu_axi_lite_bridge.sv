// An AXI4-Lite slave in front of the control port. It makes one access at a time.
//
// Every channel is registered, so no output depends on an input in the same cycle, and a write's
// address and data may come in either order. A write's response leaves only when the access has
// ended. Reads and writes take turns, since each must wait for its last response to be taken.
module npu_axi_lite_bridge #(
  parameter int unsigned AddrBits = 32
) (
  input  logic                clk_i,
  input  logic                rst_ni,

  input  logic                aw_valid_i,
  output logic                aw_ready_o,
  input  logic [AddrBits-1:0] aw_addr_i,
  input  logic                w_valid_i,
  output logic                w_ready_o,
  input  logic [31:0]         w_data_i,
  input  logic [3:0]          w_strobes_i,
  output logic                b_valid_o,
  input  logic                b_ready_i,
  output logic [1:0]          b_resp_o,
  input  logic                ar_valid_i,
  output logic                ar_ready_o,
  input  logic [AddrBits-1:0] ar_addr_i,
  output logic                r_valid_o,
  input  logic                r_ready_i,
  output logic [31:0]         r_data_o,
  output logic [1:0]          r_resp_o,

  output logic                req_o,
  output logic                we_o,
  output logic [3:0]          be_o,
  output logic [AddrBits-1:0] addr_o,
  output logic [31:0]         wdata_o,
  input  logic                gnt_i,
  input  logic                rvalid_i,
  input  logic [31:0]         rdata_i,
  input  logic                err_i
);

  localparam logic [1:0] Okay = 2'b00;
  localparam logic [1:0] SlaveError = 2'b10;

  logic aw_held_q, w_held_q, ar_held_q;
  logic writing_q, reading_q;  // The control port has taken this access.
  logic [AddrBits-1:0] aw_addr_q, ar_addr_q;
  logic can_write, can_read, granted;

  assign aw_ready_o = !aw_held_q;
  assign w_ready_o  = !w_held_q;
  assign ar_ready_o = !ar_held_q;

  assign can_write = aw_held_q && w_held_q && !b_valid_o;
  assign can_read  = ar_held_q && !r_valid_o;
  assign req_o     = (can_write || can_read) && !writing_q && !reading_q;
  assign we_o      = can_write;
  assign addr_o    = can_write ? aw_addr_q : ar_addr_q;
  assign granted   = req_o && gnt_i;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {aw_held_q, w_held_q, ar_held_q, writing_q, reading_q, b_valid_o, r_valid_o} <= '0;
    end else begin
      aw_held_q <= aw_held_q ? !(granted && we_o) : aw_valid_i;
      w_held_q  <= w_held_q ? !(granted && we_o) : w_valid_i;
      ar_held_q <= ar_held_q ? !(granted && !we_o) : ar_valid_i;
      writing_q <= writing_q ? !rvalid_i : granted && we_o;
      reading_q <= reading_q ? !rvalid_i : granted && !we_o;
      b_valid_o <= b_valid_o ? !b_ready_i : writing_q && rvalid_i;
      r_valid_o <= r_valid_o ? !r_ready_i : reading_q && rvalid_i;
    end
  end

  always_ff @(posedge clk_i) begin
    if (aw_valid_i && aw_ready_o) aw_addr_q <= aw_addr_i;
    if (w_valid_i && w_ready_o) {be_o, wdata_o} <= {w_strobes_i, w_data_i};
    if (ar_valid_i && ar_ready_o) ar_addr_q <= ar_addr_i;
    if (writing_q && rvalid_i) b_resp_o <= err_i ? SlaveError : Okay;
    if (reading_q && rvalid_i) r_resp_o <= err_i ? SlaveError : Okay;
    if (reading_q && rvalid_i) r_data_o <= rdata_i;
  end

  npu_handshake #(
    .Width(AddrBits)
  ) u_aw (
    .clk_i,
    .rst_ni,
    .valid_i(aw_valid_i),
    .ready_i(aw_ready_o),
    .data_i (aw_addr_i)
  );

  npu_handshake #(
    .Width(36)
  ) u_w (
    .clk_i,
    .rst_ni,
    .valid_i(w_valid_i),
    .ready_i(w_ready_o),
    .data_i ({w_strobes_i, w_data_i})
  );

  npu_handshake #(
    .Width(2)
  ) u_b (
    .clk_i,
    .rst_ni,
    .valid_i(b_valid_o),
    .ready_i(b_ready_i),
    .data_i (b_resp_o)
  );

  npu_handshake #(
    .Width(AddrBits)
  ) u_ar (
    .clk_i,
    .rst_ni,
    .valid_i(ar_valid_i),
    .ready_i(ar_ready_o),
    .data_i (ar_addr_i)
  );

  npu_handshake #(
    .Width(34)
  ) u_r (
    .clk_i,
    .rst_ni,
    .valid_i(r_valid_o),
    .ready_i(r_ready_i),
    .data_i ({r_resp_o, r_data_o})
  );

endmodule
