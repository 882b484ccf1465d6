// One row of a read streamer: its queue of addresses, and its port.
module npu_reader_row
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Columns = 1,
  parameter int unsigned Bytes   = 8
) (
  input  logic               clk_i,
  input  logic               rst_ni,

  input  logic               valid_i,
  output logic               ready_o,
  input  row_t               row_i,

  output logic               valid_o,
  input  logic               ready_i,
  output logic [8*Bytes-1:0] data_o,
  output logic               conflict_o,

  output request_t           request_o,
  input  banks_t             grant_i,
  input  word_t              words_i[Banks]
);

  row_t row;
  addr_t address;
  logic [Bytes-1:0] strobes;
  logic valid, accessed, last;

  npu_fifo #(
    .Width($bits(row_t)),
    .Depth(3)
  ) u_rows (
    .clk_i,
    .rst_ni,
    .valid_i,
    .ready_o,
    .data_i (row_i),
    .valid_o(valid),
    .ready_i(accessed && last),
    .data_o (row)
  );

  npu_row_accesses #(
    .Columns(Columns),
    .Bytes  (Bytes)
  ) u_accesses (
    .clk_i,
    .rst_ni,
    .row_i    (row),
    .step_i   (accessed),
    .address_o(address),
    .strobes_o(strobes),
    .last_o   (last)
  );

  npu_read_port #(
    .Bytes(Bytes)
  ) u_port (
    .clk_i,
    .rst_ni,
    .valid_i    (valid),
    .ready_o    (accessed),
    .urgent_i   (1'b0),
    .address_i  (address),
    .strobes_i  (strobes),
    .ends_beat_i(last),
    .conflict_o,
    .valid_o,
    .ready_i,
    .data_o,
    .request_o,
    .grant_i,
    .words_i
  );

endmodule
