// One direction's queue of transfers, as AXI bursts and as the beats of those bursts.
//
// The two sequences are made apart from each other, so any number of bursts can be in flight with
// nothing kept for each. Bursts end at multiples of `BurstBytes`, which keeps AXI4's limits of 256
// beats and 4 KiB pages.
module npu_dma_sequencer
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter bit Fills = 1'b0
) (
  input  logic      clk_i,
  input  logic      rst_ni,

  input  flags_t    flags_i,
  input  logic      start_i,
  input  transfer_t transfer_i,
  output status_t   status_o,  // The data path adds the fields that it knows.

  output logic      burst_valid_o,
  input  logic      burst_ready_i,
  output burst_t    burst_o,
  output logic      burst_ends_job_o,

  output logic      beat_valid_o,
  input  logic      beat_ready_i,
  output beat_t     beat_o,
  output logic      beat_urgent_o,

  output transfer_t landing_o,  // This is the oldest job with writes still to land.
  input  logic      finish_i,   // That job's last write is made.
  input  logic      landed_i
);

  localparam int unsigned BusBits = $clog2(BusBytes);
  localparam int unsigned BurstBytes = BusBytes < 16 ? 256 * BusBytes : 4096;
  localparam int unsigned BurstBits = $clog2(BurstBytes);

  localparam int unsigned Bursts = 0;
  localparam int unsigned Beats = 1;
  localparam int unsigned Landing = 2;

  transfer_t transfers_q[DmaQueueDepth];
  logic [$clog2(DmaQueueDepth)-1:0] tail, unused_head, cursors[3];
  logic [2:0] released, advance;
  jobs_t unfinished;
  logic push, running, done;

  npu_job_queue #(
    .Depth    (DmaQueueDepth),
    .Consumers(3)
  ) u_queue (
    .clk_i,
    .rst_ni,
    .flags_i,
    .start_i,
    .push_o      (push),
    .tail_o      (tail),
    .released_o  (released),
    .cursors_o   (cursors),
    .advance_i   (advance),
    .head_o      (unused_head),
    .landed_i,
    .unfinished_o(unfinished),
    .running_o   (running),
    .done_o      (done)
  );

  always_ff @(posedge clk_i) if (push) transfers_q[tail] <= transfer_i;

  // A one-hot multiplexer is smaller than the tree that synthesis makes of an index.
  function automatic transfer_t transfer_at(logic [$clog2(DmaQueueDepth)-1:0] cursor);
    transfer_t found = '0;
    for (int unsigned e = 0; e < DmaQueueDepth; e++) begin
      found |= 32'(cursor) == e ? transfers_q[e] : '0;
    end
    return found;
  endfunction

  assign advance[Landing] = finish_i;
  assign landing_o = transfer_at(cursors[Landing]);
  assign status_o = '{
    unfinished: unfinished,
    stall: start_i && !push,
    queued: push,
    running: running,
    done: done,
    default: '0
  };

  // The first consumer cuts each transfer into bursts.

  transfer_t for_bursts;
  logic [31:0] burst_address;
  logic [BurstBits-1:0] burst_size;
  addr_t unused_scratch;
  burst_t burst;
  logic is_fill, next_burst, burst_room, burst_ends_job, unused_ends_run;

  assign for_bursts = transfer_at(cursors[Bursts]);
  assign is_fill = Fills && for_bursts.fill;
  assign next_burst = released[Bursts] && !is_fill && burst_room;
  assign advance[Bursts] = is_fill ? released[Bursts] : next_burst && burst_ends_job;

  npu_dma_walker #(
    .Boundary(BurstBytes),
    .Fills   (1'b0)
  ) u_burst_walker (
    .clk_i,
    .rst_ni,
    .transfer_i     (for_bursts),
    .step_i         (next_burst),
    .main_o         (burst_address),
    .scratch_o      (unused_scratch),
    .size_less_one_o(burst_size),
    .ends_run_o     (unused_ends_run),
    .ends_job_o     (burst_ends_job)
  );

  assign burst = '{
    addr: burst_address & ~(BusBytes - 1),
    len: 8'((32'(burst_size) + burst_address % BusBytes) >> BusBits)
  };

  npu_fifo #(
    .Width($bits(burst_t) + 1)
  ) u_bursts (
    .clk_i,
    .rst_ni,
    .valid_i(next_burst),
    .ready_o(burst_room),
    .data_i ({burst_ends_job, burst}),
    .valid_o(burst_valid_o),
    .ready_i(burst_ready_i),
    .data_o ({burst_ends_job_o, burst_o})
  );

  // The second consumer cuts it into beats.

  transfer_t for_beats;
  logic [31:0] beat_address;
  logic [BusBits-1:0] beat_size;
  addr_t scratch;
  beat_t beat;
  logic next_beat, beat_room, ends_run, ends_job;

  assign for_beats = transfer_at(cursors[Beats]);
  assign next_beat = released[Beats] && beat_room;
  assign advance[Beats] = next_beat && ends_job;

  npu_dma_walker #(
    .Boundary(BusBytes),
    .Fills   (Fills)
  ) u_beat_walker (
    .clk_i,
    .rst_ni,
    .transfer_i     (for_beats),
    .step_i         (next_beat),
    .main_o         (beat_address),
    .scratch_o      (scratch),
    .size_less_one_o(beat_size),
    .ends_run_o     (ends_run),
    .ends_job_o     (ends_job)
  );

  assign beat = '{
    ends_job: ends_job,
    ends_burst: ends_run || &beat_address[BurstBits-1:BusBits],
    first: beat_address[BusBits-1:0],
    count: bus_count_t'(beat_size) + 1'b1,
    address: scratch
  };

  npu_fifo #(
    .Width($bits(beat_t) + 1)
  ) u_beats (
    .clk_i,
    .rst_ni,
    .valid_i(next_beat),
    .ready_o(beat_room),
    .data_i ({for_beats.urgent, beat}),
    .valid_o(beat_valid_o),
    .ready_i(beat_ready_i),
    .data_o ({beat_urgent_o, beat_o})
  );

  logic unused;
  assign unused = ^{released[Landing], beat_address};

endmodule
