"""From plans to results: blocks, tasks, executors, the result store and resume."""
