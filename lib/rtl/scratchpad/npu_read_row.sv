// One row of a read port: reads beats of `Bytes` bytes at any alignment, and holds up to `Depth`.
// A beat is put together from one or more accesses, each of which supplies some of its bytes.
module npu_read_row
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  int unsigned Bytes     = 8,
  parameter  int unsigned Taps      = 2,
  parameter  int unsigned Depth     = 4,
  parameter  bit          Eager     = 1'b0,
  localparam int unsigned Block     = block_bytes(Bytes),
  localparam int unsigned BlockBits = $clog2(Block)
) (
  input  logic                 clk_i,
  input  logic                 rst_ni,

  input  logic                 valid_i,
  output logic                 ready_o,
  input  addr_t                address_i,
  input  logic [BlockBits:0]   count_i,
  input  logic [BlockBits-1:0] first_i,
  input  logic                 ends_beat_i,
  output logic                 conflict_o,

  output logic                 valid_o,
  input  logic                 ready_i,
  output logic [8*Bytes-1:0]   data_o,

  output logic                 ahead_o,
  output window_t              window_o,
  output logic [Taps-1:0]      wanted_o,
  input  logic [Taps-1:0]      granted_i,
  input  word_t                words_i[Taps]
);

  localparam int unsigned Latency = 2;  // A beat can be taken this long after its last access.
  localparam int unsigned Words = Block / 4;

  typedef logic [$clog2(Depth+2)-1:0] fill_t;

  // The first cycle asks for the words, if the beat will have a place.
  fill_t promised_q;
  logic active, pop;
  logic [2*Block-1:0] strobes, arrives;
  logic [Words-1:0] granted;

  assign pop        = valid_o && ready_i;
  assign active     = valid_i && (promised_q != fill_t'(Depth) || Eager && pop);
  assign conflict_o = active && !ready_o;
  assign ahead_o    = promised_q > fill_t'(Latency);

  npu_access #(
    .Block(Block),
    .Taps (Taps)
  ) u_access (
    .clk_i,
    .rst_ni,
    .valid_i  (active),
    .done_o   (ready_o),
    .address_i,
    .count_i,
    .strobes_o(strobes),
    .granted_o(granted),
    .window_o,
    .wanted_o,
    .granted_i
  );

  always_comb for (int w = 0; w < Words; w++) arrives[8*w+:8] = strobes[8*w+:8] & {8{granted[w]}};

  // In the second cycle the words arrive.
  word_t words[Words];
  logic arriving_q, completes_q, partial_q;
  logic [Block-1:0] even_q, odd_q;
  logic [BlockBits-1:0] turn_q;

  npu_funnel #(
    .From(Taps),
    .To  (Words)
  ) u_funnel (
    .clk_i,
    .granted_i,
    .words_i,
    .words_o(words)
  );

  // An access takes the end of one block and the start of the next. Those bytes have different
  // offsets, so they are merged into one block and share a rotator.
  function automatic logic [8*Bytes-1:0] with_arrivals(logic [8*Bytes-1:0] beat);
    logic [8*Block-1:0] merged;
    logic [Block-1:0] arrived;

    for (int i = 0; i < Block; i++) begin
      merged[8*i+:8] = odd_q[i] ? words[(Block+i)/8][8*(i%8)+:8] : words[i/8][8*(i%8)+:8];
    end
    merged  = (8 * Block)'({2{merged}} >> {turn_q, 3'b0});
    arrived = Block'({2{even_q | odd_q}} >> turn_q);
    for (int i = 0; i < Bytes; i++) if (arrived[i]) beat[8*i+:8] = merged[8*i+:8];
    return beat;
  endfunction

  // A new beat shifts the older ones along, so only entry 0 needs byte enables.
  logic [8*Bytes-1:0] beats_q[Depth];
  fill_t stored_q;

  assign valid_o = stored_q > fill_t'(partial_q);

  always_comb begin
    data_o = '0;
    for (int i = 0; i < Depth; i++) data_o |= beats_q[i] & {Bytes{{8{stored_q == fill_t'(i + 1)}}}};
  end

  always_ff @(posedge clk_i) begin
    {odd_q, even_q} <= arrives;
    turn_q <= address_i[BlockBits-1:0] - first_i;
    if (arriving_q) begin
      beats_q[0] <= with_arrivals(beats_q[0]);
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
