// One row of a read port: reads beats of `Bytes` bytes at any alignment, and holds up to `Depth`.
// A beat is put together from one or more accesses, each of which supplies some of its bytes.
//
// An access that is taken in one cycle asks for its words in the next, they arrive in the third,
// and the beat can leave in the fourth.
module npu_read_row
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  int unsigned Bytes     = 8,
  parameter  int unsigned Taps      = 2,
  parameter  int unsigned Depth     = 4,
  parameter  int unsigned Waiting   = 1,  // So many accesses can wait behind the one that asks.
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
  input  logic                 urgent_i,
  output logic                 conflict_o,

  output logic                 valid_o,
  input  logic                 ready_i,
  output logic [8*Bytes-1:0]   data_o,

  output logic                 urgent_o,
  output logic                 ahead_o,
  output window_t              window_o,
  output logic [Taps-1:0]      wanted_o,
  input  logic [Taps-1:0]      granted_i,
  input  word_t                words_i[Taps]
);

  if (Depth < 2) begin : gen_check
    $error("a row must hold at least 2 beats");
  end

  localparam int unsigned Latency = 2;  // A beat can be taken this long after its last words win.
  localparam int unsigned Words = Block / 4;
  localparam int unsigned Span = 1 << $clog2(Bytes);  // An access's bytes differ modulo this.

  typedef logic [$clog2(Depth)-1:0] index_t;
  typedef logic [BlockBits-1:0] turn_t;

  typedef struct packed {
    logic               urgent;
    logic               ends_beat;
    turn_t              first;
    logic [BlockBits:0] count;
    addr_t              address;
  } access_t;

  access_t next;
  logic has_next, load;

  npu_fifo #(
    .Width      ($bits(access_t)),
    .Depth      (Waiting),
    .FallThrough(1'b1)
  ) u_waiting (
    .clk_i,
    .rst_ni,
    .valid_i,
    .ready_o,
    .data_i ({urgent_i, ends_beat_i, first_i, count_i, address_i}),
    .valid_o(has_next),
    .ready_i(load),
    .data_o (next)
  );

  // An access asks for its words only if its beat will have a place.
  logic [Depth-1:0] promised_q, promised_d;  // This counts those places in unary.
  logic held_q, held_d, active_q, ends_beat_q, done, completes, pop;
  turn_t turn_q;
  logic [2*Block-1:0] strobes;
  logic [Words-1:0] granted;

  assign load      = !held_q || active_q && done;
  assign held_d    = !load || has_next;
  assign completes = active_q && done && ends_beat_q;
  assign pop       = valid_o && ready_i;
  assign ahead_o   = 1'(promised_q >> Latency);

  always_comb begin
    promised_d = promised_q;
    if (completes != pop) promised_d = pop ? promised_q >> 1 : ~(~promised_q << 1);
  end

  npu_access #(
    .Block(Block),
    .Taps (Taps)
  ) u_access (
    .clk_i,
    .rst_ni,
    .load_i   (load),
    .address_i(next.address),
    .count_i  (next.count),
    .enable_i (active_q),
    .done_o   (done),
    .strobes_o(strobes),
    .granted_o(granted),
    .window_o,
    .wanted_o,
    .granted_i
  );

  logic [2*Block-1:0] arrives, arrives_q;
  turn_t arriving_turn_q;

  always_comb for (int w = 0; w < Words; w++) arrives[8*w+:8] = strobes[8*w+:8] & {8{granted[w]}};

  always_ff @(posedge clk_i) begin
    if (load) begin
      {urgent_o, ends_beat_q} <= {next.urgent, next.ends_beat};
      turn_q <= turn_t'(next.address) - next.first & turn_t'(Span - 1);
    end
    {arrives_q, arriving_turn_q} <= {arrives, turn_q};
  end

  word_t words[Words];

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
  // offsets, so they are merged and share a rotator.
  logic [8*Bytes-1:0] bytes;
  logic [Bytes-1:0] arrived;

  always_comb begin
    logic [8*Span-1:0] merged;
    logic [Span-1:0] present;

    {merged, present} = '0;
    for (int i = 0; i < 2 * Block; i++) begin
      merged[8*(i%Span)+:8] |= words[i/8][8*(i%8)+:8] & {8{arrives_q[i]}};
    end
    for (int i = 0; i < 2 * Block; i += Span) present |= arrives_q[i+:Span];
    bytes   = (8 * Bytes)'({2{merged}} >> {arriving_turn_q, 3'b0});
    arrived = Bytes'({2{present}} >> arriving_turn_q);
  end

  // The beats lie in a ring, and the one at its tail is being put together.
  logic [8*Bytes-1:0] beats_q[Depth];
  index_t head_q, tail_q;
  logic completes_q;

  function automatic index_t after(index_t index);
    return index == index_t'(Depth - 1) ? '0 : index + 1'b1;
  endfunction

  assign data_o = beats_q[head_q];

  always_ff @(posedge clk_i) begin
    for (int i = 0; i < Bytes; i++) if (arrived[i]) beats_q[tail_q][8*i+:8] <= bytes[8*i+:8];
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {held_q, active_q, promised_q, completes_q, conflict_o, head_q, tail_q, valid_o} <= '0;
    end else begin
      if (completes_q) tail_q <= after(tail_q);
      if (pop) head_q <= after(head_q);
      held_q      <= held_d;
      active_q    <= held_d && !promised_d[Depth-1];
      promised_q  <= promised_d;
      valid_o     <= completes_q || valid_o && !(pop && after(head_q) == tail_q);
      completes_q <= completes;
      conflict_o  <= active_q && !done;
    end
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      beats_were_promised : assert (promised_q[0] == (valid_o || completes_q));
      no_beat_is_overwritten : assert (!(valid_o && head_q == tail_q) || arrived == '0);
    end
  end
`endif

  npu_handshake #(
    .Width(8 * Bytes)
  ) u_output (
    .clk_i,
    .rst_ni,
    .valid_i(valid_o),
    .ready_i,
    .data_i (data_o)
  );

endmodule
