"""What an edit asks of the coordinator: baselines, jobs and the report."""
