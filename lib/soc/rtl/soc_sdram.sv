// Drives a 16-bit SDRAM. A word is a burst of two, and one row is open at a time.
//
// The chip's clock is ours, inverted. So it samples our outputs in the middle of their cycle, and
// we sample its data at the very edge that ends them. That holds at any clock rate, and so do the
// delays, which are those of the slowest PC100 parts at the highest rate.
module soc_sdram
  import soc_params_pkg::*, soc_pkg::*;
(
  input  logic                    clk_i,
  input  logic                    rst_ni,

  input  request_t                offer_i,
  input  masters_t                owner_i,
  output logic                    ready_o,
  output answer_t                 answer_o,

  output logic [2:0]              command_no,  // These are RAS, CAS and WE.
  output logic [1:0]              bank_o,
  output logic [SdramRowBits-1:0] address_o,
  output logic [1:0]              mask_o,
  output logic                    drive_o,
  output logic [15:0]             data_o,
  input  logic [15:0]             data_i
);

  typedef enum logic [2:0] {
    SetMode = 3'b000, Refresh = 3'b001, Precharge = 3'b010, Activate = 3'b011,
    Write = 3'b100, Read = 3'b101, Nop = 3'b111
  } command_e;

  function automatic int unsigned cycles(int unsigned ns);
    return (ns * HighestMhz + 999) / 1000;
  endfunction

  localparam int unsigned PowerUp = cycles(200_000);
  localparam int unsigned RefreshEvery = 7 * LowestMhz;  // 8,192 rows take at most 64 ms.
  localparam int unsigned ShortestOpen = cycles(50) + 1;  // It covers a write's recovery too.
  localparam int unsigned Latency = 5;  // An access is answered so long after it is decided.
  localparam int unsigned ColumnBits = $clog2(SdramBytes) - 3 - SdramRowBits;
  localparam int unsigned Mode = 'h21;  // Data come after 2 cycles, in bursts of 2.
  localparam int unsigned AllBanks = 1 << 10;

  typedef logic [SdramRowBits-1:0] address_t;
  typedef logic [$clog2(PowerUp+1)-1:0] delay_t;

  request_t held_q;
  masters_t master_q, masters_q[Latency];
  logic [SdramRowBits+1:0] row, row_q;
  logic [Latency-1:0] reads_q;
  logic [$clog2(RefreshEvery)-1:0] refresh_q;
  logic [3:0] steps_q, open_for_q;  // Start-up has `steps_q` commands to go.
  logic open_q, due_q, accesses;
  delay_t delay_q;
  command_e command;

  assign row      = held_q.address[ColumnBits+1+:SdramRowBits+2];
  assign ready_o  = master_q == '0;
  assign accesses = command == Read || command == Write;

  always_comb begin
    if (delay_q != '0) command = Nop;
    else if (steps_q != '0) command = open_q ? Precharge : steps_q == 1 ? SetMode : Refresh;
    else if (!open_q) command = due_q ? Refresh : ready_o ? Nop : Activate;
    else if (due_q || !ready_o && row != row_q) command = open_for_q == '0 ? Precharge : Nop;
    else if (ready_o) command = Nop;
    else command = !held_q.write ? Read : reads_q == '0 ? Write : Nop;
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {master_q, reads_q, refresh_q, open_for_q, due_q, drive_o} <= '0;
      {steps_q, open_q, delay_q, command_no} <= {4'd10, 1'b1, delay_t'(PowerUp), Nop};
    end else begin
      if (ready_o || accesses) master_q <= ready_o ? owner_i : '0;
      if (steps_q != '0 && command != Nop) steps_q <= steps_q - 1'b1;
      if (command == Activate || command == Precharge) open_q <= command == Activate;
      if (command == Activate || accesses) open_for_q <= 4'(ShortestOpen);
      else if (open_for_q != '0) open_for_q <= open_for_q - 1'b1;
      refresh_q  <= 32'(refresh_q) == RefreshEvery - 1 ? '0 : refresh_q + 1'b1;
      due_q      <= refresh_q == '0 || due_q && command != Refresh;
      reads_q    <= {reads_q[Latency-2:0], command == Read};
      drive_o    <= command == Write || command_no == Write;
      command_no <= command;
      unique case (command)
        Nop:                 delay_q <= delay_q - delay_t'(delay_q != '0);
        Refresh:             delay_q <= delay_t'(cycles(80) - 1);
        Activate, Precharge: delay_q <= delay_t'(cycles(20) - 1);
        default:             delay_q <= 1;
      endcase
    end
  end

  logic [15:0] sampled_q;
  logic [31:0] word_q;

  always_ff @(negedge clk_i) sampled_q <= data_i;

  // A write's second half leaves `held_q` at the same edge at which the next request enters.
  always_ff @(posedge clk_i) begin
    if (ready_o) held_q <= offer_i;
    if (command == Activate) row_q <= row;
    word_q       <= {sampled_q, word_q[31:16]};
    masters_q[0] <= accesses ? master_q : '0;
    for (int i = 1; i < Latency; i++) masters_q[i] <= masters_q[i-1];

    bank_o <= steps_q != '0 ? '0 : row[1:0];
    data_o <= command_no == Write ? held_q.data[31:16] : held_q.data[15:0];
    if (steps_q != '0) mask_o <= '1;
    else if (command == Write) mask_o <= ~held_q.strobes[1:0];
    else mask_o <= command_no == Write ? ~held_q.strobes[3:2] : '0;
    unique case (command)
      Activate:  address_o <= row[2+:SdramRowBits];
      Precharge: address_o <= address_t'(AllBanks);
      SetMode:   address_o <= address_t'(Mode);
      default:   address_o <= address_t'({held_q.address[2+:ColumnBits-1], 1'b0});
    endcase
  end

  assign answer_o = '{master: masters_q[Latency-1], error: 1'b0, data: word_q};

endmodule
