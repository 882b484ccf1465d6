// Writes some of the bytes of each row of a beat, at any alignment.
module npu_write_port
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  int unsigned Rows      = 1,
  parameter  int unsigned Bytes     = 8,  // Each row has so many bytes.
  localparam int unsigned Block     = block_bytes(Bytes),
  localparam int unsigned BlockBits = $clog2(Block)
) (
  input  logic                 clk_i,
  input  logic                 rst_ni,

  // Each row writes `counts_i` bytes, from its byte `first_i` on.
  input  logic                 valid_i,
  output logic                 ready_o,  // The last word is written in this cycle.
  input  addr_t                addresses_i[Rows],
  input  logic [BlockBits:0]   counts_i   [Rows],
  input  logic [BlockBits-1:0] first_i,
  input  logic [8*Bytes-1:0]   data_i     [Rows],
  input  logic                 urgent_i,

  output request_t             request_o,
  input  banks_t               grant_i,
  output write_t               write_o
);

  localparam int unsigned Taps = taps_for(Rows, Bytes, RowTaps);

  window_t windows[Rows];
  logic [Taps-1:0] wanted[Rows], granted[Rows];
  logic [Rows-1:0] done, done_q;
  logic [8*Block-1:0] data[Rows];
  logic [2*Block-1:0] strobes[Rows];

  assign ready_o = &(done | done_q);

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) done_q <= '0;
    else done_q <= ready_o ? '0 : done | done_q;
  end

  npu_taps #(
    .Rows (Rows),
    .Block(Block),
    .Taps (Taps),
    .Reads(1'b0)
  ) u_taps (
    .urgent_i,
    .ahead_i  ('0),
    .windows_i(windows),
    .wanted_i (wanted),
    .granted_o(granted),
    .request_o,
    .grant_i
  );

  for (genvar r = 0; r < Rows; r++) begin : gen_row
    logic [BlockBits-1:0] turn;
    logic [Block/4-1:0] unused_granted;

    npu_access #(
      .Block(Block),
      .Taps (Taps)
    ) u_access (
      .clk_i,
      .rst_ni,
      .valid_i  (valid_i && !done_q[r]),
      .done_o   (done[r]),
      .address_i(addresses_i[r]),
      .count_i  (counts_i[r]),
      .strobes_o(strobes[r]),
      .granted_o(unused_granted),
      .window_o (windows[r]),
      .wanted_o (wanted[r]),
      .granted_i(granted[r])
    );

    assign turn    = first_i - addresses_i[r][BlockBits-1:0];
    assign data[r] = (8 * Block)'({2{(8 * Block)'(data_i[r])}} >> {turn, 3'b0});
  end

  // A tap takes the data of the first row that wants it. The last row is the default.
  always_comb begin
    for (int w = 0; w < WriteWords; w++) begin
      write_o.words[w]   = data[Rows-1][64*w%(8*Block)+:64];
      write_o.strobes[w] = strobes[Rows-1][8*w%(2*Block)+:8];
      for (int r = Rows - 2; r >= 0; r--) begin
        if (wanted[r][w%Taps]) begin
          write_o.words[w]   = data[r][64*w%(8*Block)+:64];
          write_o.strobes[w] = strobes[r][8*w%(2*Block)+:8];
        end
      end
    end
  end

endmodule
