// Copies from the scratchpad to main memory. A job is done when its last burst is answered.
module npu_dma_out
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                clk_i,
  input  logic                rst_ni,

  input  store_t              store_i,
  input  flags_t              flags_i,
  input  record_t             record_i,
  input  logic                start_i,
  input  logic                level_i,
  output logic                room_o,
  output status_t             status_o,
  output slice_count_t        bytes_o,  // This counts the bytes moved over AXI.

  output logic                aw_valid_o,
  input  logic                aw_ready_i,
  output burst_t              aw_o,

  output logic                w_valid_o,
  input  logic                w_ready_i,
  output bus_t                w_data_o,
  output logic [BusBytes-1:0] w_strobes_o,
  output logic                w_last_o,

  input  logic                b_valid_i,  // A response is always taken.
  input  logic                b_error_i,

  output request_t            request_o,
  input  banks_t              grant_i,
  input  word_t               words_i[Banks]
);

  typedef logic [9:0] bursts_t;  // The counts wrap, which bounds the bursts in flight.

  ///////////////
  // Transfers //
  ///////////////

  logic [$clog2(DmaQueueDepth)-1:0] unused_tail, unused_head, unused_cursors[1];
  jobs_t unfinished;
  logic queued, released, advance, landed_q, running, done;

  npu_job_queue #(
    .Depth(DmaQueueDepth)
  ) u_queue (
    .clk_i,
    .rst_ni,
    .flags_i,
    .start_i     (start_i && room_o),
    .push_o      (queued),
    .tail_o      (unused_tail),
    .released_o  (released),
    .cursors_o   (unused_cursors),
    .advance_i   (advance),
    .head_o      (unused_head),
    .landed_i    (landed_q),
    .unfinished_o(unfinished),
    .running_o   (running),
    .done_o      (done)
  );

  records_t slots[1], frees[1];
  record_t records[1];
  run_t run;
  logic present, has_run, takes_run;

  npu_dma_records u_records (
    .clk_i,
    .rst_ni,
    .room_o,
    .push_i   (queued || level_i && room_o),
    .record_i,
    .slots_i  (slots),
    .present_o(present),
    .records_o(records),
    .frees_i  (frees)
  );

  npu_dma_walker u_walker (
    .clk_i,
    .rst_ni,
    .slot_o   (slots[0]),
    .present_i(present),
    .record_i (records[0]),
    .frees_o  (frees[0]),
    .valid_o  (has_run),
    .ready_i  (takes_run),
    .run_o    (run)
  );

  //////////////////////
  // Bursts and beats //
  //////////////////////

  // Both cutters take a run at once. Within it neither channel waits for the other, as AXI demands.
  chunk_t burst, beat;
  logic burst_room, has_burst, beat_room, has_beat, read;

  assign takes_run = has_run && released && burst_room && beat_room;
  assign advance   = takes_run && run.ends_job;

  npu_dma_cutter #(
    .Boundary(BurstBytes)
  ) u_bursts (
    .clk_i,
    .rst_ni,
    .room_o (burst_room),
    .push_i (takes_run),
    .run_i  (run),
    .valid_o(has_burst),
    .ready_i(aw_valid_o && aw_ready_i),
    .chunk_o(burst)
  );

  assign aw_o = burst_of(burst.main, burst.count);

  npu_dma_cutter u_beats (
    .clk_i,
    .rst_ni,
    .room_o (beat_room),
    .push_i (takes_run),
    .run_i  (run),
    .valid_o(has_beat),
    .ready_i(read),
    .chunk_o(beat)
  );

  // This goes beside a beat's data, and says which of its bytes belong to the transfer.
  typedef struct packed {
    logic               ends_burst;
    size_t              size;  // Its lanes hold elements of this size.
    logic [BusBits-1:0] first;
    slice_count_t       count;
  } label_t;

  label_t label, sending;
  size_t size;
  slice_t slice;
  logic label_room, stall, refused, conflict, has_label, has_data, may_send, send;

  assign label = '{
    ends_burst: beat.ends_run || &beat.main[$clog2(BurstBytes)-1:SliceBits],
    size: size,
    first: beat.main[BusBits-1:0],
    count: slice_count_t'(beat.count)
  };

  if (DmaLanes != 0) begin : gen_lanes
    npu_dma_shuffler u_shuffler (
      .clk_i,
      .rst_ni,
      .store_i,
      .stall_o   (stall),
      .refused_o (refused),
      .queued_i  (queued && record_i.manner.shuffle),
      .wanted_i  (has_beat && label_room),
      .taken_o   (read),
      .beat_i    (beat),
      .size_o    (size),
      .conflict_o(conflict),
      .valid_o   (has_data),
      .ready_i   (send),
      .size_i    (sending.size),
      .data_o    (slice),
      .request_o,
      .grant_i,
      .words_i
    );
  end else begin : gen_one_row
    slice_t data[1];
    logic room, unused;

    npu_read_port #(
      .Bytes(SliceBytes),
      .Depth(DmaOutDepth)
    ) u_port (
      .clk_i,
      .rst_ni,
      .valid_i    (read),
      .ready_o    (room),
      .addresses_i('{beat.scratch}),
      .counts_i   ('{(SliceBlockBits + 1)'(label.count)}),
      .firsts_i   ('{SliceBlockBits'(label.first[SliceBits-1:0])}),
      .ends_beat_i(1'b1),
      .urgent_i   (beat.manner.urgent),
      .conflict_o (conflict),
      .valid_o    (has_data),
      .ready_i    (send),
      .data_o     (data),
      .request_o,
      .grant_i,
      .words_i
    );

    assign read = has_beat && label_room && room;
    assign {slice, size, stall, refused} = {data[0], 4'b0};
    assign unused = ^{store_i, sending.size};
  end

  npu_fifo #(
    .Width($bits(label_t)),
    .Depth(DmaOutDepth + (DmaLanes != 0 ? 4 : 1))
  ) u_labels (
    .clk_i,
    .rst_ni,
    .valid_i(read),
    .ready_o(label_room),
    .data_i (label),
    .valid_o(has_label),
    .ready_i(send),
    .data_o (sending)
  );

  npu_dma_joiner u_joiner (
    .clk_i,
    .rst_ni,
    .valid_i     (has_label && has_data),
    .ready_o     (may_send),
    .first_i     (sending.first),
    .count_i     (sending.count),
    .ends_burst_i(sending.ends_burst),
    .data_i      (slice),
    .valid_o     (w_valid_o),
    .ready_i     (w_ready_i),
    .strobes_o   (w_strobes_o),
    .data_o      (w_data_o)
  );

  assign w_last_o = sending.ends_burst;
  assign send     = has_label && has_data && may_send;

  ///////////////
  // Responses //
  ///////////////

  // Responses come in order, so a job ends with the response that has its last burst's number.
  bursts_t sent_q, answered_q, last_bursts_q[DmaQueueDepth];
  logic [$clog2(DmaQueueDepth):0] sent_jobs_q, answered_jobs_q;
  logic error_q, waiting_q, answers_job;

  assign aw_valid_o = has_burst && sent_q + 1'b1 != answered_q;
  assign answers_job = b_valid_i && sent_jobs_q != answered_jobs_q &&
      answered_q == last_bursts_q[answered_jobs_q[$clog2(DmaQueueDepth)-1:0]];

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {sent_q, answered_q, sent_jobs_q, answered_jobs_q} <= '0;
      {landed_q, error_q, waiting_q, bytes_o} <= '0;
    end else begin
      if (aw_valid_o && aw_ready_i) begin
        sent_q <= sent_q + 1'b1;
        if (burst.ends_job) sent_jobs_q <= sent_jobs_q + 1'b1;
      end
      if (b_valid_i) answered_q <= answered_q + 1'b1;
      if (answers_job) answered_jobs_q <= answered_jobs_q + 1'b1;

      // No output may depend on an input, so the status follows the bus by a cycle.
      landed_q  <= answers_job;
      error_q   <= b_valid_i && b_error_i;
      waiting_q <= w_valid_o && !w_ready_i;
      bytes_o   <= send ? sending.count : '0;
    end
  end

  always_ff @(posedge clk_i) begin
    if (aw_valid_o && burst.ends_job) begin
      last_bursts_q[sent_jobs_q[$clog2(DmaQueueDepth)-1:0]] <= sent_q;
    end
  end

  assign status_o = '{
    unfinished: unfinished,
    stall: start_i && !queued || stall,
    queued: queued,
    running: running,
    done: done,
    moving: bytes_o != '0,
    conflict: conflict,
    blocked: waiting_q || sent_q != answered_q && !has_label,
    faults: faults_t'(error_q) << FaultAxi | faults_t'(refused) << FaultRange
  };

  npu_handshake #(
    .Width($bits(burst_t))
  ) u_aw_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(aw_valid_o),
    .ready_i(aw_ready_i),
    .data_i (aw_o)
  );

  npu_handshake #(
    .Width($bits(bus_t) + BusBytes + 1)
  ) u_w_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(w_valid_o),
    .ready_i(w_ready_i),
    .data_i ({w_last_o, w_strobes_o, w_data_o})
  );

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (b_valid_i) response_has_a_burst : assert (sent_q != answered_q);
    end
  end
`endif

  logic unused;
  assign unused = ^{burst, beat};

endmodule
