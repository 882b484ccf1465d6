// A half-duplex serial port, 8N1, that takes its rate from the host.
//
// After `restart_i`, the first byte must be 0x55, whose first and fifth falling edges lie eight
// bits apart. So neither the host nor this RTL needs to know the clock's rate. A bit may last from
// 4 to 8,191 cycles, but should last 12 or more unless the host's clock is ours.
module soc_uart (
  input  logic       clk_i,
  input  logic       rst_ni,
  input  logic       restart_i,

  input  logic       rx_i,
  output logic       tx_o,
  output logic       silent_o,

  output logic       received_o,
  output logic [7:0] byte_o,

  input  logic       send_i,
  output logic       ready_o,
  input  logic [7:0] byte_i
);

  typedef enum logic [2:0] {Hunting, Measuring, Idle, Receiving, Sending} state_e;

  state_e state_q;
  logic [2:0] rx_q;
  logic [15:0] eight_bits_q;
  logic [16:0] phase_q;  // It counts eighths of a cycle, and so a bit lasts `eight_bits_q`.
  logic [3:0] left_q;
  logic [8:0] bits_q;
  logic falls, ticks;

  assign falls    = rx_q[2] && !rx_q[1];
  assign ticks    = phase_q >= 17'(eight_bits_q);
  assign silent_o = rx_q[1];
  assign ready_o  = state_q == Idle;
  assign byte_o   = bits_q[7:0];

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {state_q, rx_q, tx_o, received_o} <= {Hunting, 3'b111, 1'b1, 1'b0};
    end else begin
      rx_q       <= {rx_q[1:0], rx_i};
      received_o <= state_q == Receiving && ticks && left_q == '0;
      unique case (state_q)
        Hunting: if (falls) state_q <= Measuring;
        Measuring: begin
          if (&eight_bits_q) state_q <= Hunting;
          else if (falls && left_q == '0) state_q <= Idle;
        end
        Idle: begin
          if (send_i) {state_q, tx_o} <= {Sending, 1'b0};
          else if (falls) state_q <= Receiving;
        end
        default: begin
          if (ticks && state_q == Sending) tx_o <= bits_q[0];
          if (ticks && left_q == '0) state_q <= Idle;
        end
      endcase
      if (restart_i) state_q <= Hunting;
    end
  end

  always_ff @(posedge clk_i) begin
    phase_q <= phase_q + 17'd8 - (ticks ? 17'(eight_bits_q) : '0);
    unique case (state_q)
      Hunting:   {eight_bits_q, left_q} <= {16'd0, 4'd3};
      Measuring: {eight_bits_q, left_q} <= {eight_bits_q + 1'b1, left_q - 4'(falls)};
      Idle: begin
        phase_q <= 17'd8 + (send_i ? '0 : 17'(eight_bits_q / 2));  // Bits are sampled halfway.
        left_q  <= 4'd9;
        if (send_i) bits_q <= {1'b1, byte_i};
      end
      default: begin
        if (ticks) {bits_q, left_q} <= {rx_q[1] || state_q == Sending, bits_q[8:1], left_q - 1'b1};
      end
    endcase
  end

endmodule
