// Everything but the arrays: control, DMA, the scratchpad, and each engine's streamers and queue.
// The ports of an array that this NPU does not have are unused.
module npu_fabric
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                clk_i,
  input  logic                rst_ni,

  input  logic                ctrl_req_i,
  input  logic                ctrl_we_i,
  input  logic [3:0]          ctrl_be_i,
  input  logic [31:0]         ctrl_addr_i,
  input  logic [31:0]         ctrl_wdata_i,
  output logic                ctrl_gnt_o,
  output logic                ctrl_rvalid_o,
  output logic [31:0]         ctrl_rdata_o,
  output logic                ctrl_err_o,

  output logic                m_axi_awvalid_o,
  input  logic                m_axi_awready_i,
  output logic [31:0]         m_axi_awaddr_o,
  output logic [7:0]          m_axi_awlen_o,
  output logic [2:0]          m_axi_awsize_o,
  output logic [1:0]          m_axi_awburst_o,
  output logic                m_axi_wvalid_o,
  input  logic                m_axi_wready_i,
  output bus_t                m_axi_wdata_o,
  output logic [BusBytes-1:0] m_axi_wstrb_o,
  output logic                m_axi_wlast_o,
  input  logic                m_axi_bvalid_i,
  output logic                m_axi_bready_o,
  input  logic [1:0]          m_axi_bresp_i,
  output logic                m_axi_arvalid_o,
  input  logic                m_axi_arready_i,
  output logic [31:0]         m_axi_araddr_o,
  output logic [7:0]          m_axi_arlen_o,
  output logic [2:0]          m_axi_arsize_o,
  output logic [1:0]          m_axi_arburst_o,
  input  logic                m_axi_rvalid_i,
  output logic                m_axi_rready_o,
  input  bus_t                m_axi_rdata_i,
  input  logic [1:0]          m_axi_rresp_i,
  input  logic                m_axi_rlast_i,

  output logic [Units-1:0]    pending_o,
  output logic [Units-1:0]    running_o,
  output logic [Units-1:0]    moving_o,
  output logic [Units-1:0]    done_o,
  output logic                fault_o,
  output logic                interrupt_o,

  output logic                                             vector_clk_o,
  output logic [VectorEnables-1:0]                         vector_enables_o,
  output logic [32*VectorSettingsWords-1:0]                vector_settings_o,
  output logic [TableBits-1:0]                             vector_table_o,
  output logic [VectorOperandBits-1:0]                     vector_operands_o,
  input  logic [VectorResultBits-1:0]                      vector_results_i,

  output logic                                             matrix_clk_o,
  output logic [32*MatrixSettingsWords-1:0]                matrix_settings_o,
  output step_t                                            matrix_step_o,
  output logic [BlockDepth-1:0]                            matrix_depths_o,
  output logic [BlockRows*BlockDepth*MatrixABits-1:0]      matrix_a_o,
  output logic [BlockDepth*BlockColumns*MatrixBBits-1:0]   matrix_b_o,
  output logic [BlockRows-1:0]                             matrix_load_rows_o,
  output logic [EntryBits-1:0]                             matrix_load_entry_o,
  output logic [BlockColumns*AccumulatorBits-1:0]          matrix_initial_o,
  output logic [BlockRows/LaneRows-1:0]                    matrix_drain_group_o,
  output logic [EntryBits-1:0]                             matrix_drain_entry_o,
  input  logic [LaneRows*BlockColumns*AccumulatorBits-1:0] matrix_group_i
);

  localparam logic [1:0] Incrementing = 2'b01;

  ////////////////////////////
  // Scratchpad and control //
  ////////////////////////////

  request_t requests[Ports];
  banks_t grants[Ports];
  write_t writes[Sources];
  word_t words[Banks];
  logic favour_results, favour_vector, outside;

  npu_scratchpad u_scratchpad (
    .clk_i,
    .rst_ni,
    .favour_results_i(favour_results),
    .favour_vector_i (favour_vector),
    .requests_i      (requests),
    .grants_o        (grants),
    .writes_i        (writes),
    .words_o         (words),
    .outside_o       (outside)
  );

  store_t store;
  poke_t poke;
  flags_t flags;
  status_t status[Units];
  faults_t dma_faults;
  slice_count_t bytes_in, bytes_out;
  logic [31:0] counters[Counters];
  logic enabled, fresh, poked, poking;

  npu_control u_control (
    .clk_i,
    .rst_ni,
    .req_i     (ctrl_req_i),
    .we_i      (ctrl_we_i),
    .be_i      (ctrl_be_i),
    .addr_i    (ctrl_addr_i),
    .wdata_i   (ctrl_wdata_i),
    .gnt_o     (ctrl_gnt_o),
    .rvalid_o  (ctrl_rvalid_o),
    .rdata_o   (ctrl_rdata_o),
    .err_o     (ctrl_err_o),
    .store_o   (store),
    .fresh_o   (fresh),
    .enabled_o (enabled),
    .flags_o   (flags),
    .status_i  (status),
    .faults_i  (dma_faults | faults_t'(outside) << FaultPointer),
    .fault_o,
    .interrupt_o,
    .counters_i(counters),
    .request_o (requests[PortCore]),
    .grant_i   (grants[PortCore]),
    .poke_o    (poke),
    .poked_i   (poked),
    .poking_i  (poking),
    .words_i   (words)
  );

  npu_counters u_counters (
    .clk_i,
    .rst_ni,
    .status_i   (status),
    .bytes_in_i (bytes_in),
    .bytes_out_i(bytes_out),
    .counters_o (counters)
  );

  for (genvar u = 0; u < Units; u++) begin : gen_status
    assign pending_o[u] = status[u].unfinished != '0;
    assign running_o[u] = status[u].running;
    assign moving_o[u]  = status[u].moving;
    assign done_o[u]    = status[u].done;
  end

  /////////
  // DMA //
  /////////

  record_t record;
  word_t pattern;
  status_t dma_in_status;
  logic [UnitDmaOut:UnitDmaIn] starts, levels, rooms;
  logic dma_stall, unused_axi;

  npu_dma_registers u_dma_registers (
    .clk_i,
    .rst_ni,
    .store_i  (store),
    .stall_o  (dma_stall),
    .faults_o (dma_faults),
    .record_o (record),
    .pattern_o(pattern),
    .starts_o (starts),
    .queued_i (dma_in_status.queued || status[UnitDmaOut].queued),
    .levels_o (levels),
    .rooms_i  (rooms)
  );

  assign status[UnitDmaIn] = dma_in_status | status_t'{stall: dma_stall, default: '0};

  request_t index_request;
  banks_t index_grant;

  if (DmaGathers != 0) begin : gen_indices
    assign requests[PortDmaIndices] = index_request;
    assign index_grant              = grants[PortDmaIndices];
  end else begin : gen_no_indices
    logic unused;
    assign index_grant = '0;
    assign unused      = ^index_request;
  end

  npu_dma_in u_dma_in (
    .clk_i,
    .rst_ni,
    .store_i        (store),
    .flags_i        (flags),
    .record_i       (record),
    .pattern_i      (pattern),
    .start_i        (starts[UnitDmaIn]),
    .level_i        (levels[UnitDmaIn]),
    .room_o         (rooms[UnitDmaIn]),
    .status_o       (dma_in_status),
    .bytes_o        (bytes_in),
    .poke_i         (poke),
    .poked_o        (poked),
    .poking_o       (poking),
    .ar_valid_o     (m_axi_arvalid_o),
    .ar_ready_i     (m_axi_arready_i),
    .ar_o           ({m_axi_arlen_o, m_axi_araddr_o}),
    .r_valid_i      (m_axi_rvalid_i),
    .r_ready_o      (m_axi_rready_o),
    .r_data_i       (m_axi_rdata_i),
    .r_error_i      (m_axi_rresp_i[1]),
    .request_o      (requests[PortDmaIn]),
    .grant_i        (grants[PortDmaIn]),
    .write_o        (writes[SourceDma]),
    .index_request_o(index_request),
    .index_grant_i  (index_grant),
    .words_i        (words)
  );

  npu_dma_out u_dma_out (
    .clk_i,
    .rst_ni,
    .store_i    (store),
    .flags_i    (flags),
    .record_i   (record),
    .start_i    (starts[UnitDmaOut]),
    .level_i    (levels[UnitDmaOut]),
    .room_o     (rooms[UnitDmaOut]),
    .status_o   (status[UnitDmaOut]),
    .bytes_o    (bytes_out),
    .aw_valid_o (m_axi_awvalid_o),
    .aw_ready_i (m_axi_awready_i),
    .aw_o       ({m_axi_awlen_o, m_axi_awaddr_o}),
    .w_valid_o  (m_axi_wvalid_o),
    .w_ready_i  (m_axi_wready_i),
    .w_data_o   (m_axi_wdata_o),
    .w_strobes_o(m_axi_wstrb_o),
    .w_last_o   (m_axi_wlast_o),
    .b_valid_i  (m_axi_bvalid_i),
    .b_error_i  (m_axi_bresp_i[1]),
    .request_o  (requests[PortDmaOut]),
    .grant_i    (grants[PortDmaOut]),
    .words_i    (words)
  );

  assign m_axi_arsize_o  = 3'($clog2(BusBytes));
  assign m_axi_awsize_o  = 3'($clog2(BusBytes));
  assign m_axi_arburst_o = Incrementing;
  assign m_axi_awburst_o = Incrementing;
  assign m_axi_bready_o  = 1'b1;
  assign unused_axi      = ^{m_axi_rlast_i, m_axi_rresp_i[0], m_axi_bresp_i[0]};

  /////////////
  // Engines //
  /////////////

  logic handover_valid, handover_ready;
  logic [LaneRows*HandoverColumns*AccumulatorBits-1:0] handover;

  // An engine that is not there can only refuse a job.
  function automatic status_t absent(logic valid, logic [OffsetBits-1:0] offset, int unsigned unit);
    status_t result = '0;
    result.faults[FaultDisabled] = valid &&
        hits(offset, EngineBase + EngineSpacing * unit + EngineStart, 1);
    return result;
  endfunction

  if (HasVector != 0) begin : gen_vector
    request_t engine_requests[VectorPorts];
    banks_t engine_grants[VectorPorts];
    write_t engine_writes[SourceDma-SourceVector];

    for (genvar p = 0; p < VectorPorts; p++) begin : gen_port
      assign requests[PortVector+p] = engine_requests[p];
      assign engine_grants[p]       = grants[PortVector+p];
    end
    for (genvar s = SourceVector; s < SourceDma; s++) begin : gen_source
      assign writes[s] = engine_writes[s-SourceVector];
    end

    logic clock;

    npu_engine_clocks u_clocks (
      .clk_i,
      .rst_ni,
      .wake_i      (fresh),
      .pending_i   (pending_o[UnitVector]),
      .running_i   (running_o[UnitVector]),
      .engine_clk_o(clock),
      .array_clk_o (vector_clk_o)
    );

    npu_vector_engine u_engine (
      .clk_i           (clock),
      .rst_ni,
      .store_i         (store),
      .enabled_i       (enabled),
      .flags_i         (flags),
      .status_o        (status[UnitVector]),
      .handover_valid_i(handover_valid),
      .handover_ready_o(handover_ready),
      .handover_i      (handover),
      .enables_o       (vector_enables_o),
      .settings_o      (vector_settings_o),
      .operands_o      (vector_operands_o),
      .results_i       (vector_results_i),
      .requests_o      (engine_requests),
      .grants_i        (engine_grants),
      .writes_o        (engine_writes),
      .words_i         (words)
    );
  end else begin : gen_no_vector
    logic unused;
    assign status[UnitVector] = absent(store.valid, store.offset, UnitVector);
    assign {vector_enables_o, vector_settings_o, vector_operands_o, vector_clk_o, handover_ready} = '0;
    assign unused = ^{vector_results_i, handover_valid, handover, enabled, fresh};
  end

  if (TableBits > 1) begin : gen_table
    npu_table u_table (
      .clk_i,
      .rst_ni,
      .store_i  (store),
      .pending_i(pending_o[UnitVector]),
      .table_o  (vector_table_o)
    );
  end else begin : gen_no_table
    assign vector_table_o = '0;
  end

  if (HasMatrix != 0) begin : gen_matrix
    request_t engine_requests[PortVector];
    banks_t engine_grants[PortVector];

    for (genvar p = PortA; p < PortVector; p++) begin : gen_port
      assign requests[p]      = engine_requests[p];
      assign engine_grants[p] = grants[p];
    end

    logic clock;

    npu_engine_clocks u_clocks (
      .clk_i,
      .rst_ni,
      .wake_i      (fresh || handover_valid),
      .pending_i   (pending_o[UnitMatrix]),
      .running_i   (running_o[UnitMatrix]),
      .engine_clk_o(clock),
      .array_clk_o (matrix_clk_o)
    );

    npu_matrix_engine u_engine (
      .clk_i           (clock),
      .rst_ni,
      .store_i         (store),
      .enabled_i       (enabled),
      .flags_i         (flags),
      .status_o        (status[UnitMatrix]),
      .handover_valid_o(handover_valid),
      .handover_ready_i(handover_ready),
      .handover_o      (handover),
      .settings_o      (matrix_settings_o),
      .step_o          (matrix_step_o),
      .depths_o        (matrix_depths_o),
      .a_o             (matrix_a_o),
      .b_o             (matrix_b_o),
      .load_rows_o     (matrix_load_rows_o),
      .load_entry_o    (matrix_load_entry_o),
      .initial_o       (matrix_initial_o),
      .drain_group_o   (matrix_drain_group_o),
      .drain_entry_o   (matrix_drain_entry_o),
      .group_i         (matrix_group_i),
      .favour_results_o(favour_results),
      .favour_vector_o (favour_vector),
      .requests_o      (engine_requests),
      .grants_i        (engine_grants),
      .write_o         (writes[SourceResult]),
      .words_i         (words)
    );
  end else begin : gen_no_matrix
    logic unused;
    assign status[UnitMatrix] = absent(store.valid, store.offset, UnitMatrix);
    assign {matrix_settings_o, matrix_step_o, matrix_depths_o, matrix_a_o, matrix_b_o} = '0;
    assign {matrix_load_rows_o, matrix_load_entry_o, matrix_initial_o} = '0;
    assign {matrix_drain_group_o, matrix_drain_entry_o, handover_valid, handover} = '0;
    assign {matrix_clk_o, favour_results, favour_vector} = '0;
    assign unused = ^{matrix_group_i, handover_ready};
  end

  ////////////////
  // Assertions //
  ////////////////

  npu_handshake #(
    .Width(69)
  ) u_control_request (
    .clk_i,
    .rst_ni,
    .valid_i(ctrl_req_i),
    .ready_i(ctrl_gnt_o),
    .data_i ({ctrl_we_i, ctrl_be_i, ctrl_addr_i, ctrl_we_i ? ctrl_wdata_i : '0})
  );

  npu_axi_checks #(
    .Bytes(BusBytes)
  ) u_axi_checks (
    .clk_i,
    .rst_ni,
    .aw_valid_i(m_axi_awvalid_o),
    .aw_ready_i(m_axi_awready_i),
    .aw_i      ({m_axi_awlen_o, m_axi_awaddr_o}),
    .w_valid_i (m_axi_wvalid_o),
    .w_ready_i (m_axi_wready_i),
    .w_i       ({m_axi_wlast_o, m_axi_wstrb_o, m_axi_wdata_o}),
    .ar_valid_i(m_axi_arvalid_o),
    .ar_ready_i(m_axi_arready_i),
    .ar_i      ({m_axi_arlen_o, m_axi_araddr_o}),
    .r_valid_i (m_axi_rvalid_i),
    .r_ready_i (m_axi_rready_o),
    .r_i       ({m_axi_rlast_i, m_axi_rresp_i, m_axi_rdata_i})
  );

endmodule
