// DMA out's port in an NPU that shuffles: a lane for every 4 bytes of a slice, each with an address
// of its own.
//
// A shuffle takes a run's elements in groups. Element k of a group lies at offset k of the pattern,
// and each group starts a step after the one before. Offsets 0, 0, 1, 1 with a step of 2 double
// every byte, and offsets 0, 72, 144, 216 with a step of 288 read a column of a matrix.
//
// A cycle reads one piece, which is what a group has in common with a beat. Lane j serves elements
// j, j + lanes and so on of a beat, so it is the offsets that rotate, and the data never do. In a
// plain copy, each lane reads its 4 bytes of the beat at once.
module npu_dma_shuffler
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic     clk_i,
  input  logic     rst_ni,

  input  store_t   store_i,
  output logic     stall_o,  // The pattern cannot change while a queued shuffle needs it.
  output logic     refused_o,
  input  logic     queued_i,

  input  logic     wanted_i,
  output logic     taken_o,
  input  chunk_t   beat_i,
  output size_t    size_o,  // This must come back as `size_i` with the beat's data.
  output logic     conflict_o,

  output logic     valid_o,
  input  logic     ready_i,
  input  size_t    size_i,
  output slice_t   data_o,

  output request_t request_o,
  input  banks_t   grant_i,
  input  word_t    words_i[Banks]
);

  localparam int unsigned Rows = SliceBytes / 4;
  localparam int unsigned RowBits = $clog2(Rows);
  localparam int unsigned OffsetLow = 27;  // A store to `offset` has the element's number up here.

  if (DmaLanes != Rows || Rows < 2 || AddrBits > OffsetLow) begin : gen_check
    $error("there must be a lane for every 4 bytes of a slice, and at least two");
  end

  typedef logic [SliceBits+1:0] place_t;  // This counts bytes from the start of a beat.

  // Returns where in the beat a byte of a lane belongs.
  function automatic int unsigned place_of(int unsigned lane, int unsigned at, int unsigned size);
    return (at >> size) * (Rows << size) + (lane << size) + at % (1 << size);
  endfunction

  // This keeps the banks' grants away from the cutter and the walker.
  chunk_t beat;
  size_t size_q, size_now;
  logic has_beat, beat_room, ends;

  assign taken_o = wanted_i && beat_room;
  assign size_o  = beat_i.manner.shuffle ? size_q : 2'd2;

  npu_fifo #(
    .Width      ($bits(chunk_t)),
    .Depth      (1),
    .FallThrough(1'b1)
  ) u_beats (
    .clk_i,
    .rst_ni,
    .valid_i(taken_o),
    .ready_o(beat_room),
    .data_i (beat_i),
    .valid_o(has_beat),
    .ready_i(ends),
    .data_o (beat)
  );

  /////////////
  // Pattern //
  /////////////

  addr_t [Rows-1:0] offsets_q;
  addr_t step_q;
  logic [RowBits:0] group_q;
  jobs_t shuffles_q;
  logic sets_element, sets_group, sets_step, sets_offset, shuffles, ends_shuffle, misaligned;

  function automatic logic sets(int unsigned register);
    return store_i.valid && hits(store_i.offset, DmaBase + register, 1);
  endfunction

  always_comb begin
    sets_element = sets(DmaElement);
    sets_group   = sets(DmaGroup);
    sets_step    = sets(DmaGroupStep);
    sets_offset  = sets(DmaOffset);
  end

  assign stall_o = (sets_element || sets_group || sets_step || sets_offset) && shuffles_q != '0;
  assign shuffles = beat.manner.shuffle;
  assign ends_shuffle = ends && shuffles && beat.ends_job;

  always_ff @(posedge clk_i) begin
    if (store_i.valid && shuffles_q == '0) begin
      if (sets_step) step_q <= addr_t'(store_i.data);
      for (int k = 0; k < Rows; k++) begin
        if (sets_offset && store_i.data >> OffsetLow == k) offsets_q[k] <= addr_t'(store_i.data);
      end
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {shuffles_q, size_q, refused_o} <= '0;
      group_q <= 1;
    end else begin
      if (queued_i != ends_shuffle) shuffles_q <= queued_i ? shuffles_q + 1'b1 : shuffles_q - 1'b1;
      if (sets_element && !stall_o) size_q <= store_i.data[2] ? 2'd2 : {1'b0, store_i.data[1]};
      if (sets_group && !stall_o) group_q <= (RowBits + 1)'(store_i.data);
      refused_o <= sets_element && store_i.data != 1 && store_i.data != 2 && store_i.data != 4 ||
                   sets_group && (store_i.data == 0 || store_i.data > Rows) ||
                   sets_offset && store_i.data >> OffsetLow >= Rows || has_beat && misaligned;
    end
  end

  ////////////
  // Pieces //
  ////////////

  place_t group_bytes_q, start_q, limit_q, first_q, beat_first, beat_stop, start, limit, first;
  addr_t group_address_q, group_address;
  logic in_run_q, in_beat_q, held_q, ready, room, steps, ends_group, ends_beat;

  // The group covers the places from `start` up to `limit`, and may have begun in the beat before.
  assign beat_first    = place_t'(beat.main[SliceBits-1:0]);
  assign beat_stop     = beat_first + place_t'(beat.count);
  assign first         = in_beat_q ? first_q : beat_first;
  assign start         = in_run_q ? start_q : beat_first;
  assign limit         = in_run_q ? limit_q : beat_first + group_bytes_q;
  assign group_address = in_run_q ? group_address_q : beat.scratch;
  assign ends_group    = limit <= beat_stop;
  assign ends_beat     = !shuffles || beat_stop <= limit;
  assign misaligned    = shuffles && ((beat_first | beat_stop) & ~('1 << size_q)) != '0;

  assign room     = !held_q || ready;
  assign steps    = has_beat && room;
  assign ends     = steps && ends_beat;
  assign size_now = shuffles ? size_q : 2'd2;

  always_ff @(posedge clk_i) begin
    group_bytes_q <= place_t'(group_q) << size_q;
    if (steps) begin
      automatic place_t passed = ends_beat ? place_t'(SliceBytes) : '0;
      first_q         <= limit;
      start_q         <= (ends_group ? limit : start) - passed;
      limit_q         <= (ends_group ? limit + group_bytes_q : limit) - passed;
      group_address_q <= ends_group ? group_address + step_q : group_address;
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {in_run_q, in_beat_q, held_q} <= '0;
    end else begin
      if (steps) {in_run_q, in_beat_q} <= {!(ends_beat && beat.ends_run), !ends_beat};
      if (room) held_q <= has_beat;
    end
  end

  ///////////
  // Lanes //
  ///////////

  logic [SliceBytes-1:0] strobes;
  logic [RowBits-1:0] turn;
  addr_t [Rows-1:0] rotated;
  addr_t base_q;
  logic ends_beat_q, urgent_q;

  assign strobes = '1 << first & ~('1 << beat_stop) & (shuffles ? ~('1 << limit) : '1);
  assign turn = RowBits'(start >> size_q);

  always_comb begin
    rotated = offsets_q;
    for (int b = 0; b < RowBits; b++) begin
      if (turn[b]) rotated = rotated << (AddrBits << b) | rotated >> (Rows - (1 << b)) * AddrBits;
    end
  end

  always_ff @(posedge clk_i) begin
    if (steps) begin
      base_q <= shuffles ? group_address : beat.scratch - addr_t'(beat_first);
      {ends_beat_q, urgent_q} <= {ends_beat, beat.manner.urgent};
    end
  end

  addr_t [Rows-1:0] addresses;
  logic [Rows-1:0][2:0] counts;
  logic [Rows-1:0][1:0] firsts;
  logic [Rows-1:0][31:0] data;

  for (genvar j = 0; j < Rows; j++) begin : gen_lane
    logic [3:0] own;
    logic [1:0] lowest, lowest_q;
    logic [2:0] count_q;
    addr_t offset_q;

    always_comb begin
      own = '0;
      for (int size = 0; size < 3; size++) begin
        for (int at = 0; at < 4; at++) begin
          if (size_now == size_t'(size)) own[at] = strobes[place_of(j, at, size)];
        end
      end
      lowest = '0;
      for (int at = 3; at >= 0; at--) if (own[at]) lowest = 2'(at);
    end

    always_ff @(posedge clk_i) begin
      if (steps) begin
        offset_q <= shuffles ? rotated[j] : addr_t'(4 * j) | addr_t'(lowest);
        lowest_q <= lowest;
        count_q  <= 3'($countones(own));
      end
    end

    assign addresses[j] = base_q + offset_q;
    assign counts[j]    = count_q;
    assign firsts[j]    = lowest_q;
  end

  npu_dma_lanes #(
    .Rows(Rows)
  ) u_port (
    .clk_i,
    .rst_ni,
    .valid_i    (held_q),
    .ready_o    (ready),
    .addresses_i(addresses),
    .counts_i   (counts),
    .firsts_i   (firsts),
    .ends_beat_i(ends_beat_q),
    .urgent_i   (urgent_q),
    .conflict_o,
    .valid_o,
    .ready_i,
    .data_o     (data),
    .request_o,
    .grant_i,
    .words_i
  );

  always_comb begin
    data_o = '0;
    for (int size = 0; size < 3; size++) begin
      if (size_i == size_t'(size)) begin
        for (int j = 0; j < Rows; j++) begin
          for (int at = 0; at < 4; at++) data_o[8*place_of(j, at, size)+:8] = data[j][8*at+:8];
        end
      end
    end
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (ends_shuffle) shuffle_was_counted : assert (shuffles_q != '0);
      if (steps) piece_is_not_empty : assert (strobes != '0 || group_q == '0);
    end
  end
`endif

  logic unused;
  assign unused = ^beat;

endmodule
