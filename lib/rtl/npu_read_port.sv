// Reads beats of `Bytes` bytes at any alignment, and holds up to `Depth` of them.
// A beat is put together from one or more accesses, each of which supplies some of its bytes.
module npu_read_port
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Bytes = 8,
  parameter int unsigned Depth = 4
) (
  input  logic               clk_i,
  input  logic               rst_ni,

  input  logic               valid_i,
  output logic               ready_o,
  input  logic               urgent_i,
  input  addr_t              address_i,  // of the beat's byte 0
  input  logic [Bytes-1:0]   strobes_i,
  input  logic               ends_beat_i,
  output logic               conflict_o,

  output logic               valid_o,
  input  logic               ready_i,
  output logic [8*Bytes-1:0] data_o,

  output request_t           request_o,
  input  banks_t             grant_i,
  input  word_t              words_i[Banks]
);

  localparam int unsigned Latency = 2;  // cycles from a beat's last access until it can be taken
  localparam int unsigned Words = (Bytes + 14) / 8;
  localparam int unsigned Block = block_bytes(Bytes);
  localparam int unsigned BlockBits = $clog2(Block);

  typedef logic [$clog2(Depth+1)-1:0] fill_t;

  // First cycle: ask for the words, if the beat will have a place.
  fill_t promised_q;
  logic active, pop;
  logic [Words-1:0] granted;
  logic [8*Words-1:0] granted_bytes;

  assign active = valid_i && promised_q != fill_t'(Depth);
  assign conflict_o = active && !ready_o;
  assign pop = valid_o && ready_i;

  npu_access #(
    .Bytes(Bytes)
  ) u_access (
    .clk_i,
    .rst_ni,
    .valid_i  (active),
    .done_o   (ready_o),
    .urgent_i,
    .ahead_i  (promised_q > fill_t'(Latency)),
    .address_i,
    .strobes_i,
    .granted_o(granted),
    .request_o,
    .grant_i
  );

  always_comb for (int w = 0; w < Words; w++) granted_bytes[8*w+:8] = {8{granted[w]}};

  // Second cycle: the words arrive.
  logic arriving_q, completes_q, partial_q;
  logic [Bytes-1:0] arrived_q;
  logic [BankBits+2:0] address_q;

  // The bytes lie in two neighbouring blocks, an even and an odd one, at different offsets in each.
  function automatic logic [8*Bytes-1:0] aligned();
    bank_t even, odd;
    logic [8*Block-1:0] evens, odds, in_first, merged;

    odd  = bank_t'(address_q >> BlockBits << BlockBits - 3) | bank_t'(Block / 8);
    even = address_q[BlockBits] ? odd + bank_t'(Block / 8) : odd - bank_t'(Block / 8);
    for (int w = 0; w < Block / 8; w++) begin
      evens[64*w+:64] = words_i[even&~bank_t'(Block/4-1)|bank_t'(w)];
      odds[64*w+:64]  = words_i[odd|bank_t'(w)];
    end
    in_first = {(8 * Block) {1'b1}} << {address_q[BlockBits-1:0], 3'b0};
    if (address_q[BlockBits]) in_first = ~in_first;
    merged = evens & in_first | odds & ~in_first;
    return (8 * Bytes)'({merged, merged} >> {address_q[BlockBits-1:0], 3'b0});
  endfunction

  // A new beat shifts the older ones along, so only entry 0 needs byte enables.
  logic [8*Bytes-1:0] beats_q[Depth];
  fill_t stored_q;

  assign valid_o = stored_q > fill_t'(partial_q);
  assign data_o  = beats_q[$clog2(Depth)'(stored_q-1'b1)];

  always_ff @(posedge clk_i) begin
    if (active) begin
      arrived_q <= strobes_i & Bytes'(granted_bytes >> address_i[2:0]);
      address_q <= address_i[BankBits+2:0];
    end
    if (arriving_q) begin
      automatic logic [8*Bytes-1:0] beat = aligned();
      for (int i = 0; i < Bytes; i++) if (!arrived_q[i]) beat[8*i+:8] = beats_q[0][8*i+:8];
      beats_q[0] <= beat;
      if (!partial_q) for (int i = 1; i < Depth; i++) beats_q[i] <= beats_q[i-1];
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {promised_q, stored_q, arriving_q, completes_q, partial_q} <= '0;
    end else begin
      promised_q  <= promised_q + fill_t'(ready_o && ends_beat_i) - fill_t'(pop);
      stored_q    <= stored_q + fill_t'(arriving_q && !partial_q) - fill_t'(pop);
      arriving_q  <= active;
      completes_q <= ready_o && ends_beat_i;
      if (arriving_q) partial_q <= !completes_q;
    end
  end

endmodule
