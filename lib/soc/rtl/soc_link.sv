// Lets the host read and write words over the serial line. Words go lowest byte first.
//
//   request: 0x55, command, address, [the words to write], checksum
//   reply:   [the words that were read], status, checksum
//
// A command holds the number of words less one, and `LinkWrite` for a write. A checksum is the
// CRC-32 of all the other words since 0x55, so a reply fits only its own request. Nothing is
// written until the request's checksum has passed. A damaged or unfinished request gets no reply,
// and is forgotten when the line has been silent for a while.
module soc_link
  import soc_params_pkg::*, soc_pkg::*;
(
  input  logic      clk_i,
  input  logic      rst_ni,

  input  logic      rx_i,
  output logic      tx_o,

  output request_t  request_o,
  input  logic      ready_i,
  input  response_t response_i
);

  typedef enum logic [3:0] {
    Command, Address, Payload, Check, Ignoring, Fetching, Asking, Waiting, Word, Status, Seal, Ending
  } state_e;
  typedef logic [$clog2(LinkWords)-1:0] index_t;

  function automatic logic [31:0] crc_after(logic [31:0] crc, logic [7:0] data);
    for (int i = 0; i < 8; i++) crc = crc >> 1 ^ (crc[0] != data[i] ? 32'hedb8_8320 : '0);
    return crc;
  endfunction

  state_e state_q;
  logic [31:0] buffer_q[LinkWords], buffered_q, word_q, address_q, crc_q, word;
  logic [SilenceBits:0] silence_q;
  logic [7:0] byte_in, byte_out;
  logic [1:0] bytes_q;
  logic write_q, failed_q, silent, received, ready, listens, sends, moves, whole, last, restart;
  index_t index_q, last_q;

  soc_uart u_uart (
    .clk_i,
    .rst_ni,
    .restart_i (restart),
    .rx_i,
    .tx_o,
    .silent_o  (silent),
    .received_o(received),
    .byte_o    (byte_in),
    .send_i    (sends),
    .ready_o   (ready),
    .byte_i    (byte_out)
  );

  assign listens = state_q <= Ignoring;
  assign sends   = state_q inside {Word, Status, Seal};
  assign moves   = listens ? received : sends && ready;
  assign whole   = moves && bytes_q == 2'd3;
  assign last    = index_q == last_q;
  assign restart = silence_q[SilenceBits] && silent || state_q == Ending && ready;
  assign word    = {byte_in, word_q[31:8]};

  always_comb begin
    if (state_q == Word) byte_out = word_q[7:0];
    else if (state_q == Seal) byte_out = ~crc_q[8*bytes_q+:8];
    else byte_out = 8'(failed_q && bytes_q == '0);
  end

  assign request_o = '{
    valid: state_q == Asking,
    write: write_q,
    strobes: '1,
    address: address_q,
    data: buffered_q
  };

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {state_q, silence_q} <= {Ending, (SilenceBits + 1)'(1) << SilenceBits};
    end else begin
      if (!listens || !silent) silence_q <= '0;
      else if (!silence_q[SilenceBits]) silence_q <= silence_q + 1'b1;
      unique case (state_q)
        Command:  if (whole) state_q <= Address;
        Address:  if (whole) state_q <= write_q ? Payload : Check;
        Payload:  if (whole && last) state_q <= Check;
        Check:    if (whole) state_q <= word == ~crc_q ? Fetching : Ignoring;
        Fetching: state_q <= Asking;
        Asking:   if (ready_i) state_q <= Waiting;
        Waiting:  if (response_i.valid) state_q <= !write_q ? Word : last ? Status : Fetching;
        Word:     if (whole) state_q <= last ? Status : Asking;
        Status:   if (whole) state_q <= Seal;
        Seal:     if (whole) state_q <= Ending;
        default:  ;
      endcase
      if (restart) state_q <= Command;
    end
  end

  always_ff @(posedge clk_i) begin
    if (state_q == Payload && whole) buffer_q[index_q] <= word;
    else buffered_q <= buffer_q[index_q];
  end

  always_ff @(posedge clk_i) begin
    if (moves) {bytes_q, word_q} <= {bytes_q + 1'b1, word};
    if (moves && !(state_q inside {Check, Seal})) begin
      crc_q <= crc_after(crc_q, listens ? byte_in : byte_out);
    end
    if (whole && state_q == Command) {write_q, last_q} <= {(word & LinkWrite) != '0, index_t'(word)};
    if (whole && state_q == Address) address_q <= {word[31:2], 2'b00};
    if (response_i.valid) begin
      {word_q, address_q} <= {response_i.data, address_q + 32'd4};
      failed_q <= failed_q || response_i.error;
    end
    if (whole && state_q inside {Payload, Word} || response_i.valid && write_q) begin
      index_q <= last ? '0 : index_q + 1'b1;
    end
    if (restart) {bytes_q, index_q, failed_q, crc_q} <= {2'd0, index_t'(0), 1'b0, 32'hffff_ffff};
  end

endmodule
