"""Running a job's parts on a Ray cluster."""
