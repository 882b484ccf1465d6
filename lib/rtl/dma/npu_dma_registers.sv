// The DMA's staging registers. The destination says which queue a transfer is for.
//
// A start hands that queue the transfer's header. Its levels follow, one a cycle, and until they
// have gone a store to these registers stalls.
module npu_dma_registers
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                        clk_i,
  input  logic                        rst_ni,

  input  store_t                      store_i,
  output logic                        stall_o,
  output faults_t                     faults_o,

  output record_t                     record_o,
  output word_t                       pattern_o,
  output logic [UnitDmaOut:UnitDmaIn] starts_o,  // The record is a header for this unit.
  input  logic                        queued_i,
  output logic [UnitDmaOut:UnitDmaIn] levels_o,  // It is a level, and is taken if there is room.
  input  logic [UnitDmaOut:UnitDmaIn] rooms_i
);

  if (DmaLevels != 3) begin : gen_check
    $error("The register map and a header have room for exactly three levels.");
  end

  logic [31:0] destination_q, source_q, pattern_high_q;
  logic [DmaLevels-1:0][31:0] destination_strides_q, source_strides_q;
  bound_t [DmaLevels-1:0] counts_q;
  logic [DmaLevels-1:0] unsent_q, sending, repeating;
  logic urgent_q, fill_q;

  logic [31:0] data, less_one;
  logic [1:0] level;
  logic busy, copy, fill, shuffle, gather, starts, inward, legal_ends, legal_size;

  function automatic logic sets(int unsigned first, int unsigned count);
    return store_i.valid && !busy && hits(store_i.offset, DmaBase + first, count);
  endfunction

  // Whatever is not the NPU's own is main memory.
  function automatic logic in_main_memory(logic [31:0] address);
    return address >> WindowBits != ScratchpadBase >> WindowBits ||
        address[WindowBits-1:OffsetBits] > RegistersBase[WindowBits-1:OffsetBits];
  endfunction

  assign data      = store_i.data;
  assign less_one  = data - 1;
  assign busy      = unsent_q != '0;
  assign sending   = unsent_q & -unsent_q;
  assign inward    = in_scratchpad(destination_q);
  assign pattern_o = {pattern_high_q, source_q};

  always_ff @(posedge clk_i) begin
    if (store_i.valid) begin
      if (sets(DmaDestination, 1)) destination_q <= data;
      if (sets(DmaSource, 1)) source_q <= data;
      if (sets(DmaPatternHigh, 1)) pattern_high_q <= data;
      for (int l = 0; l < DmaLevels; l++) begin
        if (sets(DmaCount + 4 * l, 1)) counts_q[l] <= bound_t'(less_one);
        if (sets(DmaDestinationStride + 4 * l, 1)) destination_strides_q[l] <= data;
        if (sets(DmaSourceStride + 4 * l, 1)) source_strides_q[l] <= data;
      end
    end
    if (queued_i) fill_q <= fill;
  end

  // A level repeats once its count is set above 1, so after reset none does.
  logic [DmaLevels-1:0] several_q;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {urgent_q, unsent_q, several_q} <= '0;
    end else begin
      if (sets(DmaUrgent, 1)) urgent_q <= data != '0;
      if (sets(DmaCount, DmaLevels)) several_q[store_i.offset[3:2]] <= bound_t'(data) != 1;
      if ((levels_o & rooms_i) != '0) unsent_q <= unsent_q & ~sending;
      if (queued_i) {urgent_q, unsent_q} <= {1'b0, repeating};
    end
  end

  always_comb begin
    copy    = sets(DmaCopy, DmaLevels + 1);
    fill    = sets(DmaFill, DmaLevels + 1);
    shuffle = sets(DmaShuffle, DmaLevels + 1) && DmaLanes != 0;
    gather  = sets(DmaGather, 1) && DmaGathers != 0;
    starts  = copy || fill || shuffle || gather;

    level      = gather ? 2'd1 : store_i.offset[3:2];
    repeating  = several_q & ~({DmaLevels{1'b1}} << level);
    legal_size = data != '0 && (!past_scratchpad(data) || data == ScratchpadBytes);
    if (inward) legal_ends = fill || !shuffle && in_main_memory(source_q);
    else legal_ends = (copy || shuffle) && in_main_memory(destination_q) && in_scratchpad(source_q);

    starts_o[UnitDmaIn]  = starts && legal_ends && legal_size && inward;
    starts_o[UnitDmaOut] = starts && legal_ends && legal_size && !inward;
    levels_o[UnitDmaIn]  = busy && inward;
    levels_o[UnitDmaOut] = busy && !inward;

    faults_o = '0;
    faults_o[FaultDmaEnds] = starts && !legal_ends;
    faults_o[FaultRange] = starts && !legal_size || sets(DmaCount, DmaLevels) && !fits_bound(data);
    faults_o[FaultDisabled] = (sets(DmaShuffle, DmaLevels + 1) || sets(DmaGather, 1)) && !starts;
  end

  assign stall_o = busy && store_i.valid && in_block(store_i.offset, DmaBase, EngineBase - DmaBase);

  always_comb begin
    logic [31:0] to, from, count;

    {to, from, count} = busy ? '0 : {destination_q, source_q, less_one};
    for (int l = 0; l < DmaLevels; l++) begin
      if (sending[l]) begin
        {to, from, count} |= {destination_strides_q[l], source_strides_q[l], 32'(counts_q[l])};
      end
    end
    record_o = '{
      manner: '{urgent: urgent_q, fill: busy ? fill_q : fill, shuffle: shuffle, gather: gather},
      levels: 2'($countones(repeating)),
      count_less_one: $bits(record_o.count_less_one)'(count),
      scratch: addr_t'(inward ? to : from),
      main: inward ? from : to
    };
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (queued_i) queued_was_started : assert ($onehot(starts_o));
    end
  end
`endif

endmodule
