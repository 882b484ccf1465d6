"""What a compile and a run tell their user.

collect.py fills a `Report` (model.py) from the marks in the IR, and that is `report.json`. After a
run, timeline.py finds the operation behind each job, and layers.py sums the cycles by layer. page/
draws both as `report.html`, and trace.py writes the run for Perfetto.
"""
