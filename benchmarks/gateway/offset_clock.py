"""Run the daemon with a wall clock offset: offset_clock.py SECONDS -m fieldcast_edge ..."""

import runpy
import sys
import time

offset_seconds, get_real_time = float(sys.argv[1]), time.time
time.time = lambda: get_real_time() + offset_seconds
sys.argv = sys.argv[3:]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
