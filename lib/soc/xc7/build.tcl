# Builds soc.bit:  vivado -mode batch -source build.tcl
cd [file dirname [file normalize [info script]]]
source project.tcl

create_project soc vivado -part $part -force
add_files -norecurse $sources
add_files -fileset constrs_1 -norecurse soc.xdc
set_property top soc_top [current_fileset]
set_property include_dirs [file normalize rtl] [current_fileset]
set_property verilog_define SYNTHESIS [current_fileset]

synth_design -top soc_top -part $part
opt_design
place_design
phys_opt_design
route_design
report_utilization -file vivado/use.txt
report_timing_summary -file vivado/timing.txt

foreach check {setup hold} {
  set slack [get_property SLACK [get_timing_paths -$check -max_paths 1]]
  if {$slack < 0} {
    error "the $check slack is $slack ns, so no bitstream was written: lower clock.highest_mhz"
  }
}
write_bitstream -force soc.bit
