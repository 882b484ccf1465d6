// Copies from main memory into the scratchpad, or fills the scratchpad with a pattern.
// Each beat goes straight to its place through the port's rotator, so none is ever realigned.
//
// The core's stores go in between beats, as tiny fills. Their own path to every bank would cost
// half as much as the rotator.
module npu_dma_in
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_ni,

  input  flags_t     flags_i,
  input  logic       start_i,
  input  transfer_t  transfer_i,
  output status_t    status_o,
  output bus_count_t bytes_o,  // This counts the bytes moved over AXI.

  input  poke_t      poke_i,
  output logic       poked_o,
  output logic       poking_o,

  output logic       ar_valid_o,
  input  logic       ar_ready_i,
  output burst_t     ar_o,

  input  logic       r_valid_i,
  output logic       r_ready_o,
  input  bus_t       r_data_i,
  input  logic       r_error_i,

  output request_t   request_o,
  input  banks_t     grant_i,
  output write_t     write_o
);

  status_t queue_status;
  transfer_t job;
  beat_t beat;
  bus_t arrived, pattern;
  word_t filler;
  addr_t address;
  write_t write;
  logic beat_valid, urgent, has_arrived, error, active, done, written, unused_ends_job, conflict;

  typedef struct packed {
    logic       poke;
    logic [3:0] masked;
    logic       ends_job;
  } tag_t;

  tag_t writing, pending, landed;

  npu_dma_sequencer #(
    .Fills(1'b1)
  ) u_sequencer (
    .clk_i,
    .rst_ni,
    .flags_i,
    .start_i,
    .transfer_i,
    .status_o        (queue_status),
    .burst_valid_o   (ar_valid_o),
    .burst_ready_i   (ar_ready_i),
    .burst_o         (ar_o),
    .burst_ends_job_o(unused_ends_job),
    .beat_valid_o    (beat_valid),
    .beat_ready_i    (written),
    .beat_o          (beat),
    .beat_urgent_o   (urgent),
    .landing_o       (job),
    .finish_i        (written && beat.ends_job),
    .landed_i        (!pending.ends_job || landed.ends_job)
  );

  npu_fifo #(
    .Width($bits(bus_t) + 1),
    .Depth(1)
  ) u_data (
    .clk_i,
    .rst_ni,
    .valid_i(r_valid_i),
    .ready_o(r_ready_o),
    .data_i ({r_error_i, r_data_i}),
    .valid_o(has_arrived),
    .ready_i(written && !job.fill),
    .data_o ({error, arrived})
  );

  assign active  = beat_valid && (job.fill || has_arrived);
  assign written = active && done;
  assign poked_o = !active && done;
  assign poking_o = pending.poke;
  assign address = active ? beat.address : poke_i.address;
  assign filler  = active ? {job.main_strides[0], job.main} : {2{poke_i.data}};

  // A fill's beats are aligned to the bus, which may be as narrow as half the pattern.
  always_comb begin
    for (int i = 0; i < BusBytes / 4; i++) begin
      pattern[32*i+:32] = (BusBytes == 4 ? address[2] : i[0]) ? filler[63:32] : filler[31:0];
    end
  end

  npu_write_port #(
    .Bytes  (BusBytes),
    .TagBits($bits(tag_t))
  ) u_port (
    .clk_i,
    .rst_ni,
    .valid_i    (active || poke_i.valid),
    .ready_o    (done),
    .addresses_i('{address}),
    .counts_i   ('{(BusBlockBits + 1)'(active ? beat.count : bus_count_t'(4))}),
    .first_i    (BusBlockBits'(active ? beat.first : address[$clog2(BusBytes)-1:0])),
    .data_i     ('{active && !job.fill ? arrived : pattern}),
    .urgent_i   (active && urgent),
    .tag_i      (active ? {5'b0, beat.ends_job} : {1'b1, ~poke_i.strobes, 1'b0}),
    .tag_o      (writing),
    .pending_o  (pending),
    .written_o  (landed),
    .conflict_o (conflict),
    .request_o,
    .grant_i,
    .write_o    (write)
  );

  assign write_o = '{
    words: write.words,
    strobes: write.strobes & {(2 * WriteWords) {~writing.masked}}
  };

  assign bytes_o = written && !job.fill ? beat.count : '0;

  always_comb begin
    status_o                  = queue_status;
    status_o.moving           = written;
    status_o.conflict         = conflict;
    status_o.faults[FaultAxi] = has_arrived && error;
  end

  logic unused;
  assign unused = ^{job, beat.ends_burst, writing, pending, landed};

endmodule
