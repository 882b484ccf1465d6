// The whole system, but for the clock's source and the pads: the core, the NPU, main memory and
// the serial link to the host.
module soc_system
  import soc_params_pkg::*, soc_pkg::*;
(
  input  logic                    clk_i,
  input  logic                    rst_ni,

  // This is `clk_i` again, for the core and the NPU. A simulator may stop it while they are held in
  // reset, which is while `running_o` is low.
  input  logic                    compute_clk_i,
  output logic                    running_o,

  input  logic                    rx_i,
  output logic                    tx_o,

  output logic [2:0]              sdram_command_no,
  output logic [1:0]              sdram_bank_o,
  output logic [SdramRowBits-1:0] sdram_address_o,
  output logic [1:0]              sdram_mask_o,
  output logic                    sdram_drive_o,
  output logic [15:0]             sdram_data_o,
  input  logic [15:0]             sdram_data_i
);

  request_t requests[Masters], offers[Targets];
  response_t responses[Masters];
  masters_t owners[Targets], lost_q;
  answer_t answers[Targets];
  logic port_ready[Masters], target_ready[Targets], stopped, npu_free, progress, fault;
  logic [3:0] pending, running;

  soc_crossbar u_crossbar (
    .clk_i,
    .rst_ni,
    .running_i  (running_o),
    .stopped_i  (stopped),
    .npu_free_i (npu_free),
    .requests_i (requests),
    .ready_o    (port_ready),
    .responses_o(responses),
    .offers_o   (offers),
    .owners_o   (owners),
    .ready_i    (target_ready),
    .answers_i  (answers)
  );

  soc_link u_link (
    .clk_i,
    .rst_ni,
    .rx_i,
    .tx_o,
    .request_o (requests[Host]),
    .ready_i   (port_ready[Host]),
    .response_i(responses[Host])
  );

  soc_core u_core (
    .clk_i           (compute_clk_i),
    .rst_ni          (running_o),
    .fetch_o         (requests[Fetch]),
    .fetch_ready_i   (port_ready[Fetch]),
    .fetch_response_i(responses[Fetch]),
    .data_o          (requests[Data]),
    .data_ready_i    (port_ready[Data]),
    .data_response_i (responses[Data])
  );

  soc_npu u_npu (
    .clk_i           (compute_clk_i),
    .rst_ni          (running_o),
    .offer_i         (offers[Npu]),
    .owner_i         (owners[Npu]),
    .ready_o         (target_ready[Npu]),
    .answer_o        (answers[Npu]),
    .read_o          (requests[DmaIn]),
    .read_ready_i    (port_ready[DmaIn]),
    .read_response_i (responses[DmaIn]),
    .write_o         (requests[DmaOut]),
    .write_ready_i   (port_ready[DmaOut]),
    .write_response_i(responses[DmaOut]),
    .pending_o       (pending),
    .running_o       (running),
    .progress_o      (progress),
    .fault_o         (fault)
  );

  soc_control u_control (
    .clk_i,
    .rst_ni,
    .offer_i   (offers[Control]),
    .owner_i   (owners[Control]),
    .answer_o  (answers[Control]),
    .fetched_i (requests[Fetch].address),
    .pending_i (pending),
    .running_i (running),
    .progress_i(progress || responses[Data].valid),
    .fault_i   (fault),
    .running_o,
    .stopped_o (stopped),
    .npu_free_o(npu_free)
  );

  soc_ram u_ram (
    .clk_i,
    .offer_i (offers[Ram]),
    .owner_i (owners[Ram]),
    .answer_o(answers[Ram])
  );

  if (SdramBytes != 0) begin : gen_sdram
    soc_sdram u_sdram (
      .clk_i,
      .rst_ni,
      .offer_i   (offers[Sdram]),
      .owner_i   (owners[Sdram]),
      .ready_o   (target_ready[Sdram]),
      .answer_o  (answers[Sdram]),
      .command_no(sdram_command_no),
      .bank_o    (sdram_bank_o),
      .address_o (sdram_address_o),
      .mask_o    (sdram_mask_o),
      .drive_o   (sdram_drive_o),
      .data_o    (sdram_data_o),
      .data_i    (sdram_data_i)
    );
  end else begin : gen_no_sdram
    assign target_ready[Sdram] = 1'b0;
    assign answers[Sdram] = '0;
    assign sdram_command_no = '1;
    assign {sdram_bank_o, sdram_address_o, sdram_mask_o, sdram_drive_o, sdram_data_o} = '0;
  end

  always_ff @(posedge clk_i) lost_q <= owners[Nowhere];

  assign answers[Nowhere] = '{master: lost_q, error: 1'b1, data: '0};
  assign {target_ready[Ram], target_ready[Control], target_ready[Nowhere]} = '1;

endmodule
