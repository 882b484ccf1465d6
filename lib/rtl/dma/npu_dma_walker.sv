// Turns a ring's records into runs, one a cycle, with no gap between transfers.
//
// Each step reads one record: the header for a transfer's first run, and after that the level that
// advances. Either is added to a base, which is 0 for a header. A walker does not wait for flags,
// so the first run is ready by the time that they are set.
module npu_dma_walker
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned MainBits    = 32,  // It follows so many low bits of each address.
  parameter int unsigned ScratchBits = AddrBits,
  parameter bit          SkipsFills  = 1'b0  // It gives a fill one run, and never sees its levels.
) (
  input  logic     clk_i,
  input  logic     rst_ni,

  output records_t slot_o,
  input  logic     present_i,
  input  record_t  record_i,
  output records_t frees_o,

  output logic     valid_o,
  input  logic     ready_i,
  output run_t     run_o
);

  typedef logic [DmaLevels-1:0] levels_t;

  localparam logic [31:0] MainMask = 32'((64'd1 << MainBits) - 1);
  localparam addr_t ScratchMask = addr_t'((64'd1 << ScratchBits) - 1);

  function automatic records_t after(records_t slot, int unsigned count);
    return slot << count | slot >> DmaRecords - count;
  endfunction

  // Entry l of the addresses is where level l's current step began. Entry 0 is the run's.
  logic [DmaLevels-1:0][31:0] mains_q;
  addr_t [DmaLevels-1:0] scratches_q;
  bound_t [DmaLevels-1:0] next_indices_q;
  logic [RunBits-1:0] size_q;
  manner_t manner_q;

  levels_t used_q, used;  // The transfer has these levels.
  levels_t more_q, more;  // These have steps left.
  levels_t advancing_q;  // This is the lowest of them. With none, the next record is a header.
  records_t header_q, header, read_q;
  logic step, starts;

  assign step    = present_i && (!valid_o || ready_i);
  assign starts  = advancing_q == '0;
  assign frees_o = starts ? read_q | (step ? slot_o : '0) : '0;

  assign run_o = '{
    manner: manner_q,
    ends_job: starts,
    size_less_one: size_q,
    scratch: scratches_q[0],
    main: mains_q[0]
  };

  logic [31:0] main;
  addr_t scratch;
  bound_t index;
  levels_t inner, advancing;
  records_t slot;

  always_comb begin
    {main, scratch, index} = '0;
    for (int l = 0; l < DmaLevels; l++) begin
      if (advancing_q[l]) {main, scratch, index} |= {mains_q[l], scratches_q[l], next_indices_q[l]};
    end

    inner  = advancing_q - 1'b1;  // These levels begin again.
    header = starts ? slot_o : header_q;
    used   = starts ? ~({DmaLevels{1'b1}} << record_i.levels) : used_q;
    more   = more_q | used & inner;
    if (index == bound_t'(record_i.count_less_one)) more &= ~advancing_q;
    if (SkipsFills && starts && record_i.manner.fill) more = '0;
    advancing = more & -more;

    slot = after(header, 1);
    for (int l = 0; l < DmaLevels; l++) if (used[l]) slot = after(header, l + 2);
    for (int l = DmaLevels - 1; l >= 0; l--) if (more[l]) slot = after(header, l + 1);
  end

  always_ff @(posedge clk_i) begin
    if (step) begin
      {header_q, used_q} <= {header, used};
      if (starts) {manner_q, size_q} <= {record_i.manner, RunBits'(record_i.count_less_one)};
      for (int l = 0; l < DmaLevels; l++) begin
        if (inner[l] || advancing_q[l]) begin
          mains_q[l]        <= main + record_i.main & MainMask;
          scratches_q[l]    <= scratch + record_i.scratch & ScratchMask;
          next_indices_q[l] <= inner[l] ? bound_t'(1) : index + 1'b1;
        end
      end
    end
  end

  // Every level repeats, so `read_q` has gathered all their slots when the transfer ends.
  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {valid_o, more_q, advancing_q, read_q} <= '0;
      slot_o <= records_t'(1);
    end else begin
      valid_o <= step || valid_o && !ready_i;
      read_q  <= starts ? '0 : read_q | slot_o & {DmaRecords{step}};
      if (step) {more_q, advancing_q, slot_o} <= {more, advancing, slot};
    end
  end

  npu_handshake #(
    .Width($bits(run_t))
  ) u_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(valid_o),
    .ready_i,
    .data_i (run_o)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (step && !starts) level_has_steps : assert (index <= bound_t'(record_i.count_less_one));
    end
  end
`endif

endmodule
