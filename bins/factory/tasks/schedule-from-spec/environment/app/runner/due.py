from .schedule import next_run


def due(jobs, now):
    """The names of the jobs to start. `jobs` maps a name to (schedule, time of the last run)."""
    times = {name: next_run(*job) for name, job in jobs.items()}
    return sorted(name for name, time in times.items() if time is not None and time <= now)
