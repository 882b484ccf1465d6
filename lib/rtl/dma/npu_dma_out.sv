// Copies from the scratchpad to main memory. A job is done when its last burst is answered.
module npu_dma_out
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                clk_i,
  input  logic                rst_ni,

  input  flags_t              flags_i,
  input  logic                start_i,
  input  transfer_t           transfer_i,
  output status_t             status_o,
  output bus_count_t          bytes_o,  // This counts the bytes moved over AXI.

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

  status_t queue_status;
  transfer_t unused_job;
  beat_t beat, sending;
  bus_t data[1];
  logic burst_valid, burst_ends_job, beat_valid, urgent, finish;
  logic beat_room, port_room, read, conflict, has_beat, has_data, send;

  npu_dma_sequencer u_sequencer (
    .clk_i,
    .rst_ni,
    .flags_i,
    .start_i,
    .transfer_i,
    .status_o        (queue_status),
    .burst_valid_o   (burst_valid),
    .burst_ready_i   (aw_valid_o && aw_ready_i),
    .burst_o         (aw_o),
    .burst_ends_job_o(burst_ends_job),
    .beat_valid_o    (beat_valid),
    .beat_ready_i    (read),
    .beat_o          (beat),
    .beat_urgent_o   (urgent),
    .landing_o       (unused_job),
    .finish_i        (finish),
    .landed_i        (1'b1)
  );


  npu_read_port #(
    .Bytes(BusBytes),
    .Depth(DmaOutDepth)
  ) u_port (
    .clk_i,
    .rst_ni,
    .valid_i    (beat_valid && beat_room),
    .ready_o    (port_room),
    .addresses_i('{beat.address}),
    .counts_i   ('{(BusBlockBits + 1)'(beat.count)}),
    .firsts_i   ('{BusBlockBits'(beat.first)}),
    .ends_beat_i(1'b1),
    .urgent_i   (urgent),
    .conflict_o (conflict),
    .valid_o    (has_data),
    .ready_i    (send),
    .data_o     (data),
    .request_o,
    .grant_i,
    .words_i
  );

  npu_fifo #(
    .Width($bits(beat_t)),
    .Depth(DmaOutDepth + 1)
  ) u_beats (
    .clk_i,
    .rst_ni,
    .valid_i(read),
    .ready_o(beat_room),
    .data_i (beat),
    .valid_o(has_beat),
    .ready_i(send),
    .data_o (sending)
  );

  assign read        = beat_valid && beat_room && port_room;
  assign w_valid_o   = has_beat && has_data;
  assign w_data_o    = data[0];
  assign w_strobes_o = ~({BusBytes{1'b1}} << sending.count) << sending.first;
  assign w_last_o    = sending.ends_burst;
  assign send        = w_valid_o && w_ready_i;


  // Responses come in order, so a job ends with the response that has its last burst's number.
  bursts_t sent_q, answered_q, last_bursts_q[DmaQueueDepth];
  logic [$clog2(DmaQueueDepth):0] sent_jobs_q, answered_jobs_q;
  logic answer_q, error_q, waiting_q;

  assign aw_valid_o = burst_valid && sent_q + 1'b1 != answered_q;
  assign finish = answer_q && sent_jobs_q != answered_jobs_q &&
      answered_q == last_bursts_q[answered_jobs_q[$clog2(DmaQueueDepth)-1:0]];

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {sent_q, answered_q, sent_jobs_q, answered_jobs_q} <= '0;
      {answer_q, error_q, waiting_q, bytes_o} <= '0;
    end else begin
      if (aw_valid_o && aw_ready_i) begin
        sent_q <= sent_q + 1'b1;
        if (burst_ends_job) sent_jobs_q <= sent_jobs_q + 1'b1;
      end
      if (answer_q) answered_q <= answered_q + 1'b1;
      if (finish) answered_jobs_q <= answered_jobs_q + 1'b1;

      // No output may depend on an input, so the status follows the bus by a cycle.
      answer_q  <= b_valid_i;
      error_q   <= b_valid_i && b_error_i;
      waiting_q <= w_valid_o && !w_ready_i;
      bytes_o   <= send ? sending.count : '0;
    end
  end

  always_ff @(posedge clk_i) begin
    if (aw_valid_o && burst_ends_job) begin
      last_bursts_q[sent_jobs_q[$clog2(DmaQueueDepth)-1:0]] <= sent_q;
    end
  end

  always_comb begin
    status_o                  = queue_status;
    status_o.moving           = bytes_o != '0;
    status_o.conflict         = conflict;
    status_o.blocked          = waiting_q || sent_q != answered_q && !has_beat;
    status_o.faults[FaultAxi] = error_q;
  end

  logic unused;
  assign unused = ^{sending.ends_job, sending.address};

endmodule
