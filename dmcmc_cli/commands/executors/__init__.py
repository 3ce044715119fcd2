"""Where chains run: in threads, in processes, or on a Dask cluster. The draws are the same."""
