"""`dask worker`, with isolated TLS connections. `--preload` would replace the user's configured preloads."""

from megdask.tls import isolate_connections

isolate_connections()  # outside the guard, since each worker process imports its nanny's main module

if __name__ == "__main__":
    from distributed.cli.dask_worker import main

    main()
