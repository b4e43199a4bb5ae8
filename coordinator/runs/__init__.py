"""An agent's run: its steps, the jobs that they leave, its account, and its stop."""
