// Reads beats of `Rows` rows. The rows run independently, so one that loses a word does not hold
// up the others. Each queues its accesses, and every ready and valid comes from registers.
module npu_read_port
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  int unsigned Rows      = 1,
  parameter  int unsigned Bytes     = 8,  // Each row has so many bytes.
  parameter  int unsigned Shared    = RowTaps,  // Several rows share so many taps.
  parameter  int unsigned Depth     = 4,  // A row holds so many beats.
  localparam int unsigned BlockBits = $clog2(block_bytes(Bytes))
) (
  input  logic                 clk_i,
  input  logic                 rst_ni,

  // Each row reads `counts_i` bytes, which go to the beat's byte `firsts_i` and on.
  input  logic [Rows-1:0]      valid_i,
  output logic [Rows-1:0]      ready_o,
  input  addr_t                addresses_i[Rows],
  input  logic [BlockBits:0]   counts_i   [Rows],
  input  logic [BlockBits-1:0] firsts_i   [Rows],
  input  logic [Rows-1:0]      ends_beat_i,
  input  logic                 urgent_i,
  output logic                 conflict_o,  // A row lost a word in the cycle before.

  output logic                 valid_o,
  input  logic                 ready_i,
  output logic [8*Bytes-1:0]   data_o[Rows],

  output request_t             request_o,
  input  banks_t               grant_i,
  input  word_t                words_i[Banks]
);

  localparam int unsigned Taps = taps_for(Rows, Bytes, Shared);

  window_t windows[Rows];
  word_t words[Taps];
  logic [Taps-1:0] wanted[Rows], granted[Rows];
  logic [Rows-1:0] urgent, ahead, valid, conflict;

  assign valid_o    = &valid;
  assign conflict_o = |conflict;

  npu_taps #(
    .Rows (Rows),
    .Block(block_bytes(Bytes)),
    .Taps (Taps)
  ) u_taps (
    .urgent_i (|urgent),
    .ahead_i  (ahead),
    .windows_i(windows),
    .wanted_i (wanted),
    .granted_o(granted),
    .request_o,
    .grant_i
  );

  npu_funnel #(
    .From(Banks),
    .To  (Taps)
  ) u_funnel (
    .clk_i,
    .granted_i(grant_i),
    .words_i,
    .words_o  (words)
  );

  for (genvar r = 0; r < Rows; r++) begin : gen_row
    npu_read_row #(
      .Bytes  (Bytes),
      .Taps   (Taps),
      .Depth  (Depth),
      .Waiting(Rows > 1 ? 2 : 1)
    ) u_row (
      .clk_i,
      .rst_ni,
      .valid_i    (valid_i[r]),
      .ready_o    (ready_o[r]),
      .address_i  (addresses_i[r]),
      .count_i    (counts_i[r]),
      .first_i    (firsts_i[r]),
      .ends_beat_i(ends_beat_i[r]),
      .urgent_i,
      .conflict_o (conflict[r]),
      .valid_o    (valid[r]),
      .ready_i    (ready_i && valid_o),
      .data_o     (data_o[r]),
      .urgent_o   (urgent[r]),
      .ahead_o    (ahead[r]),
      .window_o   (windows[r]),
      .wanted_o   (wanted[r]),
      .granted_i  (granted[r]),
      .words_i    (words)
    );
  end

endmodule
