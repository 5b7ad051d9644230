"""Flow meters: the litres of each run, each zone's usual flow, and flow faults."""
