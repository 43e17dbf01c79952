"""From a job and its lists to a run: engines, period and window, plan and estimate."""
