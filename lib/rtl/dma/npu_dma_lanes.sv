// A read port whose lanes each take up to 4 bytes from anywhere, all in step. It has a tap for each
// lane, and bank `b` reaches tap `b % Rows`.
//
// So many rows of a read port could not settle their taps and the banks in one cycle. Here the
// first stage cuts a piece into rounds, in which each tap has one word for all lanes that want it.
// The second stage asks the banks for a round, and in the third its words arrive.
module npu_dma_lanes
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Rows  = 2,
  parameter int unsigned Depth = DmaOutDepth  // It holds so many beats.
) (
  input  logic                  clk_i,
  input  logic                  rst_ni,

  // Each lane reads `counts_i` bytes, which go to its byte `firsts_i` and on.
  input  logic                  valid_i,
  output logic                  ready_o,
  input  addr_t [Rows-1:0]      addresses_i,
  input  logic [Rows-1:0][2:0]  counts_i,
  input  logic [Rows-1:0][1:0]  firsts_i,
  input  logic                  ends_beat_i,
  input  logic                  urgent_i,
  output logic                  conflict_o,

  output logic                  valid_o,
  input  logic                  ready_i,
  output logic [Rows-1:0][31:0] data_o,

  output request_t              request_o,
  input  banks_t                grant_i,
  input  word_t                 words_i[Banks]
);

  localparam int unsigned TapBits = $clog2(Rows);
  localparam int unsigned WordBits = AddrBits - 3;

  if (Rows < 2 || Rows != 1 << TapBits || Rows > Banks || Depth < 2) begin : gen_check
    $error("the lanes must be a power of two, from 2 to the banks, and hold at least 2 beats");
  end

  typedef logic [Rows-1:0] rows_t;
  typedef logic [WordBits-1:0] number_t;  // This is a word's address.
  typedef logic [$clog2(Depth)-1:0] index_t;

  typedef struct packed {
    logic [TapBits+2:0] start;  // This numbers the first byte among those of all the taps.
    logic [2:0]         count;
    logic [1:0]         first;
  } lane_t;

  ////////////
  // Rounds //
  ////////////

  // A lane may reach into an even and an odd word, which never want the same tap.
  lane_t [Rows-1:0] lanes_q;
  number_t [1:0][Rows-1:0] numbers_q;
  rows_t [1:0] left_q, served;
  rows_t taps;
  number_t [Rows-1:0] chosen;
  logic held_q, ends_beat_q, urgent_q, clashes, room;

  always_comb begin
    {served, taps, chosen, clashes} = '0;
    for (int odd = 0; odd < 2; odd++) begin
      automatic rows_t wins = left_q[odd];
      for (int j = 0; j < Rows; j++) begin
        for (int i = 0; i < j; i++) begin
          automatic number_t apart = numbers_q[odd][i] ^ numbers_q[odd][j];
          automatic logic rival = left_q[odd][i] && apart[TapBits-1:0] == '0;
          wins[j] &= !rival;
          served[odd][j] |= left_q[odd][j] && wins[i] && apart == '0;
          clashes |= left_q[odd][j] && rival && apart != '0;
        end
        served[odd][j] |= wins[j];
        for (int t = odd; t < Rows; t += 2) begin
          if (wins[j] && numbers_q[odd][j][TapBits-1:0] == TapBits'(t)) begin
            taps[t] = 1'b1;
            chosen[t] |= numbers_q[odd][j];
          end
        end
      end
    end
  end

  assign ready_o = !held_q || room && !clashes;

  always_ff @(posedge clk_i) begin
    if (ready_o) begin
      {ends_beat_q, urgent_q} <= {ends_beat_i, urgent_i};
      for (int j = 0; j < Rows; j++) begin
        automatic number_t number = addresses_i[j][AddrBits-1:3];
        automatic logic [1:0] words = {
          4'(addresses_i[j][2:0]) + 4'(counts_i[j]) > 4'd8, counts_i[j] != '0
        };
        lanes_q[j] <= '{start: addresses_i[j][TapBits+2:0], count: counts_i[j], first: firsts_i[j]};
        numbers_q[0][j] <= number + 1'b1 & ~number_t'(1);
        numbers_q[1][j] <= number | number_t'(1);
        left_q[0][j] <= words[number[0]];
        left_q[1][j] <= words[!number[0]];
      end
    end else if (room) begin
      left_q <= left_q & ~served;
    end
  end

  ///////////
  // Banks //
  ///////////

  lane_t [Rows-1:0] asking_q, arriving_q;
  rows_t [1:0] asking_served_q, arriving_served_q;
  number_t [Rows-1:0] chosen_q;
  rows_t taps_q, granted, granted_q;
  logic [Depth-1:0] promised_q;  // This counts in unary the beats that have a place.
  logic asks_q, completes_q, asks_urgently_q, active, completes, completed_q, pop;

  assign active    = asks_q && !promised_q[Depth-1];
  assign room      = !asks_q || active && (taps_q & ~granted) == '0;
  assign completes = asks_q && room && completes_q;
  assign pop       = valid_o && ready_i;

  always_comb begin
    request_o = '0;
    request_o.urgent = asks_urgently_q;
    for (int unsigned b = 0; b < Banks; b++) begin
      automatic logic [31:0] number = 32'(chosen_q[b%Rows]) & ~(Rows - 1) | b % Rows;
      request_o.banks[b] = active && taps_q[b%Rows] && number % Banks == b;
      request_o.outside |= active && taps_q[b%Rows] && number >= ScratchpadBytes / 8;
      for (int k = 0; k < LineBits; k++) request_o.line[k][b] = number[BankBits+k];
    end
  end

  always_comb begin
    granted = '0;
    for (int b = 0; b < Banks; b += Rows) granted |= grant_i[b+:Rows];
  end

  always_ff @(posedge clk_i) begin
    if (room) begin
      {asking_q, asking_served_q, chosen_q} <= {lanes_q, served, chosen};
      {completes_q, asks_urgently_q} <= {ends_beat_q && !clashes, urgent_q};
    end
    taps_q <= room ? taps : taps_q & ~granted;
    {arriving_q, arriving_served_q} <= {asking_q, asking_served_q};
  end

  ///////////
  // Beats //
  ///////////

  word_t words[Rows];

  npu_funnel #(
    .From(Banks),
    .To  (Rows)
  ) u_funnel (
    .clk_i,
    .granted_i(grant_i),
    .words_i,
    .words_o  (words)
  );

  // The beats lie in a ring, and the one at its tail is being put together.
  index_t head_q, tail_q;

  function automatic index_t after(index_t index);
    return index == index_t'(Depth - 1) ? '0 : index + 1'b1;
  endfunction

  for (genvar j = 0; j < Rows; j++) begin : gen_lane
    logic [3:0][7:0] columns, beats_q[Depth];
    logic [3:0] arrived;
    lane_t lane;

    assign lane      = arriving_q[j];
    assign data_o[j] = beats_q[head_q];

    // A lane's bytes differ modulo 4, so each column picks one from among the taps' half words.
    always_comb begin
      columns = '0;
      for (int c = 0; c < 4; c++) begin
        automatic logic [1:0] later = 2'(c) - lane.start[1:0];
        automatic logic [TapBits:0] half = (TapBits + 1)'((32'(lane.start) + 32'(later)) >> 2);
        arrived[c] = 3'(later) < lane.count && granted_q[half[TapBits:1]] &&
            arriving_served_q[half[1]][j];
        for (int h = 0; h < 2 * Rows; h++) begin
          columns[c] |= words[h/2][32*(h%2)+8*c+:8] & {8{half == (TapBits + 1)'(h)}};
        end
      end
    end

    always_ff @(posedge clk_i) begin
      for (int at = 0; at < 4; at++) begin
        automatic logic [1:0] column = 2'(at) + lane.start[1:0] - lane.first;
        if (arrived[column]) beats_q[tail_q][at] <= columns[column];
      end
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {held_q, asks_q, granted_q, promised_q, completed_q} <= '0;
      {head_q, tail_q, valid_o, conflict_o} <= '0;
    end else begin
      if (ready_o) held_q <= valid_i;
      if (room) asks_q <= held_q;
      if (completes != pop) promised_q <= pop ? promised_q >> 1 : ~(~promised_q << 1);
      if (completed_q) tail_q <= after(tail_q);
      if (pop) head_q <= after(head_q);
      granted_q   <= granted;
      completed_q <= completes;
      valid_o     <= completed_q || valid_o && !(pop && after(head_q) == tail_q);
      conflict_o  <= active && !room || held_q && clashes;
    end
  end

  npu_handshake #(
    .Width(Rows * (AddrBits + 5) + 2)
  ) u_input (
    .clk_i,
    .rst_ni,
    .valid_i,
    .ready_i(ready_o),
    .data_i ({addresses_i, counts_i, firsts_i, ends_beat_i, urgent_i})
  );

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      beats_were_promised : assert (promised_q[0] == (valid_o || completed_q));
      no_beat_is_overwritten : assert (!(valid_o && head_q == tail_q) || granted_q == '0);
      if (held_q) one_round_serves_all : assert (clashes != (served == left_q));
    end
  end
`endif

endmodule
