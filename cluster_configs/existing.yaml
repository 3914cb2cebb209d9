# A Dask scheduler that is already running. Its workers need megdask, and must see the study and the output.
kind: existing
scheduler_file: ../scheduler.json    # from `dask scheduler --scheduler-file`; paths are relative to this file
# address: tls://node1:8786          # in place of scheduler_file
# tls: {ca_file: ca.pem, cert: client.pem, key: client.key}
