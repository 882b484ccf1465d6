// The DMA's staging registers. The destination says which queue a transfer is for.
module npu_dma_registers
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic      clk_i,
  input  logic      rst_ni,

  input  store_t    store_i,
  output faults_t   faults_o,

  output logic      start_in_o,
  output logic      start_out_o,
  output transfer_t transfer_o,
  input  logic      queued_i
);

  logic [31:0] destination_q, source_q, pattern_high_q;
  logic [DmaLevels-1:0][31:0] destination_strides_q, source_strides_q;
  bound_t [DmaLevels-1:0] counts_q;
  logic urgent_q;

  logic [31:0] data;
  logic [1:0] level;
  logic copy, fill, inward, legal_ends, legal_size;

  function automatic logic sets(int unsigned first, int unsigned count);
    return store_i.valid && hits(store_i.offset, DmaBase + first, count);
  endfunction

  // Whatever is not the NPU's own is main memory.
  function automatic logic in_main_memory(logic [31:0] address);
    return address - ScratchpadBase >= RegistersBase - ScratchpadBase + (1 << OffsetBits);
  endfunction

  assign data  = store_i.data;
  assign level = store_i.offset[3:2];

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {destination_q, source_q, pattern_high_q, urgent_q} <= '0;
      {destination_strides_q, source_strides_q, counts_q} <= '0;
    end else if (store_i.valid) begin
      if (sets(DmaDestination, 1)) destination_q <= data;
      if (sets(DmaSource, 1)) source_q <= data;
      if (sets(DmaPatternHigh, 1)) pattern_high_q <= data;
      if (sets(DmaCount, DmaLevels)) counts_q[level] <= bound_t'(data - 1);
      if (sets(DmaDestinationStride, DmaLevels)) destination_strides_q[level] <= data;
      if (sets(DmaSourceStride, DmaLevels)) source_strides_q[level] <= data;
      if (sets(DmaUrgent, 1)) urgent_q <= data != '0;
      if (queued_i) urgent_q <= 1'b0;
    end
  end

  always_comb begin
    copy       = sets(DmaCopy, DmaLevels + 1);
    fill       = sets(DmaFill, DmaLevels + 1);
    inward     = in_scratchpad(destination_q);
    legal_size = data - 1 < ScratchpadBytes;
    if (inward) legal_ends = fill || in_main_memory(source_q);
    else legal_ends = !fill && in_main_memory(destination_q) && in_scratchpad(source_q);

    start_in_o  = (copy || fill) && legal_ends && legal_size && inward;
    start_out_o = copy && legal_ends && legal_size && !inward;

    faults_o = '0;
    faults_o[FaultDmaEnds] = (copy || fill) && !legal_ends;
    faults_o[FaultRange] = (copy || fill) && !legal_size ||
                           sets(DmaCount, DmaLevels) && !fits_bound(data);
  end

  always_comb begin
    transfer_o.urgent        = urgent_q;
    transfer_o.fill          = fill;
    transfer_o.levels        = level;
    transfer_o.size_less_one = addr_t'(data - 1);
    transfer_o.scratch       = addr_t'(inward ? destination_q : source_q);
    transfer_o.main          = inward ? source_q : destination_q;
    transfer_o.counts        = counts_q;
    transfer_o.main_strides  = inward ? source_strides_q : destination_strides_q;
    for (int l = 0; l < DmaLevels; l++) begin
      transfer_o.scratch_strides[l] = addr_t'(inward ? destination_strides_q[l] :
                                                       source_strides_q[l]);
    end
    if (fill) transfer_o.main_strides[0] = pattern_high_q;
  end

endmodule
