# Worker processes on this machine, with Dask's dashboard.
kind: local
# workers: 4             # by default one per core
# memory: 4GB            # per worker; by default no limit
# dashboard_port: 8787
