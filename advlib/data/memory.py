"""Refuse data that a run could not hold, before the system kills the run for it."""

# An experiment holds float32 images, a perturbed set, a control made from it, and a working copy.
BYTES_PER_VALUE = 16
# Less than torch itself takes, and not worth the time that importing Dask does.
NEGLIGIBLE_BYTES = 2**27


def require_memory(needed: int, what: str) -> None:
    if needed > NEGLIGIBLE_BYTES and needed > (free := free_memory()):
        raise MemoryError(
            f"Only {free / 1e9:.1f} GB of memory is free, and {needed / 1e9:.1f} GB is needed "
            f"for {what}"
        )


def free_memory() -> int:
    """Return the bytes left under the limits of the machine, the container and the job."""
    import psutil
    from distributed.system import memory_limit

    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available, memory_limit() - used.rss]
    if psutil.LINUX:  # Dask does not look at `ulimit -v`
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        free += [] if address_space == psutil.RLIM_INFINITY else [address_space - used.vms]
    return max(min(free), 0)
