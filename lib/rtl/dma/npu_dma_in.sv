// Copies from main memory into the scratchpad, or fills the scratchpad with a pattern.
//
// Transfers are walked twice, once for the bursts and once for their beats, so any number of bursts
// can be in flight with nothing kept for each. A beat goes straight to its place through the port's
// rotator, so none is ever realigned. If the port is narrower than the bus, a beat stays on the bus
// until the port has taken its last slice.
//
// The core's stores go in between beats, as tiny fills. Their own path to every bank would cost
// half as much as the rotator.
module npu_dma_in
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_ni,

  input  store_t     store_i,
  input  flags_t     flags_i,
  input  record_t    record_i,
  input  word_t      pattern_i,
  input  logic       start_i,
  input  logic       level_i,
  output logic       room_o,
  output status_t    status_o,
  output slice_count_t bytes_o,  // This counts the bytes moved over AXI.

  input  poke_t      poke_i,
  output logic       poked_o,
  output logic       poking_o,  // A poke has been taken, but has not landed.

  output logic       ar_valid_o,
  input  logic       ar_ready_i,
  output burst_t     ar_o,

  input  logic       r_valid_i,
  output logic       r_ready_o,
  input  bus_t       r_data_i,
  input  logic       r_error_i,

  output request_t   request_o,
  input  banks_t     grant_i,
  output write_t     write_o,

  output request_t   index_request_o,  // These are used only if the NPU gathers.
  input  banks_t     index_grant_i,
  input  word_t      words_i[Banks]
);

  localparam int unsigned Bursts = 0;
  localparam int unsigned Beats = 1;

  // This goes through the port with a beat.
  typedef struct packed {
    logic       poke;
    logic [3:0] masked;  // A poke leaves these bytes alone.
    logic       ends_job;
  } tag_t;

  tag_t writing, pending, written;

  ///////////////
  // Transfers //
  ///////////////

  logic [$clog2(DmaQueueDepth)-1:0] unused_tail, unused_head, unused_cursors[2];
  logic [1:0] released, advance;
  jobs_t unfinished, fills_q;
  word_t pattern_q;  // All the fills in the queue have this pattern.
  logic fills, pattern_is_free, gathering, must_wait, queued, running, done, ends_fill;

  assign fills = record_i.manner.fill;
  assign pattern_is_free = fills_q == '0;
  assign must_wait = fills && !pattern_is_free && pattern_i != pattern_q ||
                     record_i.manner.gather && gathering;

  npu_job_queue #(
    .Depth    (DmaQueueDepth),
    .Consumers(2)
  ) u_queue (
    .clk_i,
    .rst_ni,
    .flags_i,
    .start_i     (start_i && room_o && !must_wait),
    .push_o      (queued),
    .tail_o      (unused_tail),
    .released_o  (released),
    .cursors_o   (unused_cursors),
    .advance_i   (advance),
    .head_o      (unused_head),
    .landed_i    (written.ends_job),
    .unfinished_o(unfinished),
    .running_o   (running),
    .done_o      (done)
  );

  always_ff @(posedge clk_i) if (pattern_is_free) pattern_q <= pattern_i;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) fills_q <= '0;
    else if ((queued && fills) != ends_fill) fills_q <= ends_fill ? fills_q - 1'b1 : fills_q + 1'b1;
  end

  records_t slots[2], frees[2];
  record_t records[2];
  run_t runs[2];
  logic [1:0] pushes, present, has_run, takes_run;

  assign pushes[Bursts] = queued || level_i && room_o && !fills;
  assign pushes[Beats]  = queued || level_i && room_o;

  npu_dma_records #(
    .Walkers(2)
  ) u_records (
    .clk_i,
    .rst_ni,
    .room_o,
    .push_i   (pushes),
    .record_i,
    .slots_i  (slots),
    .present_o(present),
    .records_o(records),
    .frees_i  (frees)
  );

  for (genvar w = Bursts; w <= Beats; w++) begin : gen_walker
    npu_dma_walker #(
      .MainBits   (w == Bursts ? 32 : BusBits),
      .ScratchBits(w == Bursts ? 0 : AddrBits),
      .SkipsFills (w == Bursts)
    ) u_walker (
      .clk_i,
      .rst_ni,
      .slot_o   (slots[w]),
      .present_i(present[w]),
      .record_i (records[w]),
      .frees_o  (frees[w]),
      .valid_o  (has_run[w]),
      .ready_i  (takes_run[w]),
      .run_o    (runs[w])
    );

    assign advance[w] = takes_run[w] && runs[w].ends_job;
  end

  ////////////
  // Bursts //
  ////////////

  run_t picked;
  chunk_t burst;
  faults_t gather_faults;
  logic [BusBits-1:0] picked_first;
  logic may_run, gathers, burst_room, gather_room, has_picked, picking, has_first, gather_stall;

  assign may_run = has_run[Bursts] && released[Bursts];
  assign gathers = runs[Bursts].manner.gather;
  assign takes_run[Bursts] = may_run && (gathers ? gather_room : burst_room && !picking);

  if (DmaGathers != 0) begin : gen_gathers
    npu_dma_gatherer u_gatherer (
      .clk_i,
      .rst_ni,
      .store_i,
      .stall_o      (gather_stall),
      .faults_o     (gather_faults),
      .queued_i     (queued && record_i.manner.gather),
      .busy_o       (gathering),
      .wanted_i     (may_run && gathers),
      .room_o       (gather_room),
      .run_i        (runs[Bursts]),
      .picking_o    (picking),
      .room_i       (burst_room),
      .push_o       (has_picked),
      .run_o        (picked),
      .first_valid_o(has_first),
      .first_ready_i(takes_run[Beats] && runs[Beats].manner.gather),
      .first_o      (picked_first),
      .request_o    (index_request_o),
      .grant_i      (index_grant_i),
      .words_i
    );
  end else begin : gen_no_gathers
    logic unused;
    assign {gather_stall, gather_faults, gathering, gather_room, picking, has_picked, picked} = '0;
    assign {has_first, picked_first, index_request_o} = '0;
    assign unused = ^{store_i, index_grant_i, words_i[0]};
  end

  npu_dma_cutter #(
    .Boundary(BurstBytes)
  ) u_bursts (
    .clk_i,
    .rst_ni,
    .room_o (burst_room),
    .push_i (has_picked || takes_run[Bursts] && !runs[Bursts].manner.fill && !gathers),
    .run_i  (picking ? picked : runs[Bursts]),
    .valid_o(ar_valid_o),
    .ready_i(ar_ready_i),
    .chunk_o(burst)
  );

  assign ar_o = burst_of(burst.main, burst.count);

  ///////////
  // Beats //
  ///////////

  run_t run;
  chunk_t beat;
  logic beat_room, has_beat, takes_beat;

  assign takes_run[Beats] = has_run[Beats] && released[Beats] && beat_room &&
                            (!run.manner.gather || has_first);

  // A fill has no address in main memory, so it is cut by its scratchpad address.
  always_comb begin
    run = runs[Beats];
    if (run.manner.fill) run.main = 32'(run.scratch[BusBits-1:0]);
    if (run.manner.gather) run.main = 32'(picked_first);
  end

  npu_dma_cutter u_beats (
    .clk_i,
    .rst_ni,
    .room_o (beat_room),
    .push_i (takes_run[Beats]),
    .run_i  (run),
    .valid_o(has_beat),
    .ready_i(takes_beat),
    .chunk_o(beat)
  );

  slice_t pattern, slice;
  write_t write;
  logic filling, active, room, ends_beat, conflict, error_q;

  assign slice      = r_data_i[8*SliceBytes*(beat.main%BusBytes/SliceBytes)+:8*SliceBytes];
  assign ends_beat  = beat.ends_run || in_last_slice(beat.main[BusBits-1:0]);
  assign filling    = has_beat && beat.manner.fill;
  assign active     = filling || has_beat && r_valid_i;
  assign takes_beat = active && room;
  assign r_ready_o  = has_beat && !filling && room && ends_beat;
  assign ends_fill  = filling && room && beat.ends_job;
  assign poked_o    = !active && room;
  assign poking_o   = pending.poke;
  assign bytes_o    = takes_beat && !filling ? slice_count_t'(beat.count) : '0;

  // A fill's beats are aligned to the port, which may be as narrow as half the pattern.
  always_comb begin
    automatic word_t filler = filling ? pattern_q : {2{poke_i.data}};
    for (int i = 0; i < SliceBytes / 4; i++) begin
      pattern[32*i+:32] = (SliceBytes == 4 ? beat.scratch[2] : i[0]) ? filler[63:32] : filler[31:0];
    end
  end

  npu_write_port #(
    .Bytes  (SliceBytes),
    .TagBits($bits(tag_t))
  ) u_port (
    .clk_i,
    .rst_ni,
    .valid_i    (active || poke_i.valid),
    .ready_o    (room),
    .addresses_i('{active ? beat.scratch : poke_i.address}),
    .counts_i   ('{(SliceBlockBits + 1)'(active ? 32'(beat.count) : 32'd4)}),
    .first_i    (SliceBlockBits'((active ? beat.main : 32'(poke_i.address)) % SliceBytes)),
    .data_i     ('{active && !filling ? slice : pattern}),
    .urgent_i   (active && beat.manner.urgent),
    .tag_i      (active ? {5'b0, beat.ends_job} : {1'b1, ~poke_i.strobes, 1'b0}),
    .tag_o      (writing),
    .pending_o  (pending),
    .written_o  (written),
    .conflict_o (conflict),
    .request_o,
    .grant_i,
    .write_o    (write)
  );

  assign write_o = '{
    words: write.words,
    strobes: write.strobes & {(2 * WriteWords) {~writing.masked}}
  };

  // No output may depend on an input, so the status follows the bus by a cycle.
  logic moved_q;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) {moved_q, error_q} <= '0;
    else {moved_q, error_q} <= {takes_beat, r_valid_i && r_error_i};
  end

  assign status_o = '{
    unfinished: unfinished,
    stall: start_i && !queued || gather_stall,
    queued: queued,
    running: running,
    done: done,
    moving: moved_q,
    conflict: conflict,
    blocked: 1'b0,
    faults: faults_t'(error_q) << FaultAxi | gather_faults
  };

  npu_handshake #(
    .Width($bits(bus_t) + 1)
  ) u_r_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(r_valid_i),
    .ready_i(r_ready_o),
    .data_i ({r_error_i, r_data_i})
  );

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (r_valid_i) data_were_asked_for : assert (unfinished != '0);
      if (ends_fill) fill_was_counted : assert (fills_q != '0);
    end
  end
`endif

  logic unused;
  assign unused = ^{burst, beat, writing, pending, written};

endmodule
