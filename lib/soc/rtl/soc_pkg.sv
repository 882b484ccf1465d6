// The system's bus. A request moves when it is valid and its taker is ready. Each gets one
// response, in order, which cannot be held up.
package soc_pkg;

  // The masters are listed in their order of priority.
  typedef enum logic [2:0] {Host, Data, Fetch, DmaOut, DmaIn} master_e;
  typedef enum logic [2:0] {Ram, Sdram, Npu, Control, Nowhere} target_e;

  localparam int unsigned Masters = 5;
  localparam int unsigned Targets = 5;

  typedef logic [Masters-1:0] masters_t;

  typedef struct packed {
    logic        valid;
    logic        write;
    logic [3:0]  strobes;
    logic [31:0] address;
    logic [31:0] data;
  } request_t;

  typedef struct packed {
    logic        valid;
    logic        error;
    logic [31:0] data;
  } response_t;

  // A target returns the bit of the master that asked, so the crossbar need not remember it.
  typedef struct packed {
    masters_t    master;
    logic        error;
    logic [31:0] data;
  } answer_t;

endpackage
