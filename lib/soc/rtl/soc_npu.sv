// The NPU on the system's bus: a target for its control port, and a master for each direction of
// its DMA.
module soc_npu
  import soc_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_ni,

  input  request_t   offer_i,
  input  masters_t   owner_i,
  output logic       ready_o,
  output answer_t    answer_o,

  output request_t   read_o,
  input  logic       read_ready_i,
  input  response_t  read_response_i,

  output request_t   write_o,
  input  logic       write_ready_i,
  input  response_t  write_response_i,

  output logic [3:0] pending_o,
  output logic [3:0] running_o,
  output logic       progress_o,
  output logic       fault_o
);

  localparam int unsigned Words = 16;  // So many can be under way in each direction.

  typedef logic [$clog2(Words)-1:0] slot_t;

  logic ar_valid, ar_ready, aw_valid, aw_ready, r_valid, r_ready, w_valid, w_last, answers;
  logic [31:0] ar_address, aw_address;
  logic [7:0] ar_length, aw_length;
  logic [3:0] moving, done;

  // A read is made only if its word has a slot, since the NPU may not take it at once.
  logic [32:0] words_q[Words];
  logic read_ends_q[Words], reading, reads, read_last;
  slot_t asked_q, arrived_q, taken_q;

  soc_bursts u_reads (
    .clk_i,
    .rst_ni,
    .valid_i  (ar_valid),
    .ready_o  (ar_ready),
    .address_i(ar_address),
    .length_i (ar_length),
    .valid_o  (reading),
    .step_i   (reads),
    .address_o(read_o.address),
    .last_o   (read_last)
  );

  assign {read_o.write, read_o.strobes, read_o.data} = '0;
  assign read_o.valid = reading && asked_q + 1'b1 != taken_q;
  assign reads        = read_o.valid && read_ready_i;
  assign r_valid      = taken_q != arrived_q;

  // The NPU takes a burst's response at once, when its last word has been written.
  logic write_ends_q[Words], writing, writes, failed_q;
  slot_t sent_q, written_q;

  soc_bursts u_writes (
    .clk_i,
    .rst_ni,
    .valid_i  (aw_valid),
    .ready_o  (aw_ready),
    .address_i(aw_address),
    .length_i (aw_length),
    .valid_o  (writing),
    .step_i   (writes),
    .address_o(write_o.address),
    .last_o   ()
  );

  assign write_o.write = 1'b1;
  assign write_o.valid = writing && w_valid;
  assign writes        = write_o.valid && write_ready_i;

  // The NPU is offered an access only when it holds none, so its late grant is not needed.
  masters_t master_q;

  assign ready_o = master_q == '0;

  always_ff @(posedge clk_i) begin
    if (reads) read_ends_q[asked_q] <= read_last;
    if (writes) write_ends_q[sent_q] <= w_last;
    if (read_response_i.valid) words_q[arrived_q] <= {read_response_i.error, read_response_i.data};
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {asked_q, arrived_q, taken_q, sent_q, written_q, failed_q, progress_o, master_q} <= '0;
    end else begin
      if (ready_o || answers) master_q <= ready_o ? owner_i : '0;
      asked_q    <= asked_q + slot_t'(reads);
      arrived_q  <= arrived_q + slot_t'(read_response_i.valid);
      taken_q    <= taken_q + slot_t'(r_valid && r_ready);
      sent_q     <= sent_q + slot_t'(writes);
      written_q  <= written_q + slot_t'(write_response_i.valid);
      failed_q   <= failed_q || write_response_i.error;
      progress_o <= (moving | done) != '0;
    end
  end

  assign answer_o.master = answers ? master_q : '0;

  npu_top u_npu (
    .clk_i,
    .rst_ni,
    .ctrl_req_i     (offer_i.valid && ready_o),
    .ctrl_we_i      (offer_i.write),
    .ctrl_be_i      (offer_i.strobes),
    .ctrl_addr_i    (offer_i.address),
    .ctrl_wdata_i   (offer_i.data),
    .ctrl_gnt_o     (),
    .ctrl_rvalid_o  (answers),
    .ctrl_rdata_o   (answer_o.data),
    .ctrl_err_o     (answer_o.error),
    .m_axi_awvalid_o(aw_valid),
    .m_axi_awready_i(aw_ready),
    .m_axi_awaddr_o (aw_address),
    .m_axi_awlen_o  (aw_length),
    .m_axi_awsize_o (),
    .m_axi_awburst_o(),
    .m_axi_wvalid_o (w_valid),
    .m_axi_wready_i (writing && write_ready_i),
    .m_axi_wdata_o  (write_o.data),
    .m_axi_wstrb_o  (write_o.strobes),
    .m_axi_wlast_o  (w_last),
    .m_axi_bvalid_i (write_response_i.valid && write_ends_q[written_q]),
    .m_axi_bready_o (),
    .m_axi_bresp_i  ({failed_q || write_response_i.error, 1'b0}),
    .m_axi_arvalid_o(ar_valid),
    .m_axi_arready_i(ar_ready),
    .m_axi_araddr_o (ar_address),
    .m_axi_arlen_o  (ar_length),
    .m_axi_arsize_o (),
    .m_axi_arburst_o(),
    .m_axi_rvalid_i (r_valid),
    .m_axi_rready_o (r_ready),
    .m_axi_rdata_i  (words_q[taken_q][31:0]),
    .m_axi_rresp_i  ({words_q[taken_q][32], 1'b0}),
    .m_axi_rlast_i  (read_ends_q[taken_q]),
    .pending_o,
    .running_o,
    .moving_o       (moving),
    .done_o         (done),
    .fault_o,
    .interrupt_o    ()
  );

endmodule
